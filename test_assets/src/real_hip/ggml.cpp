// A call of llama.cpp's HIP backend, which squares a vector.
#include "api.h"

struct Parameters {
  size_t size;
  void *buffer;
  bool only_describes_tensors;
};

extern "C" {
void *ggml_backend_cuda_init(int device);
void *ggml_init(Parameters parameters);
void *ggml_new_tensor_1d(void *context, int type, long long count);
void *ggml_sqr(void *context, void *tensor);
void *ggml_new_graph(void *context);
void ggml_build_forward_expand(void *graph, void *tensor);
void *ggml_backend_alloc_ctx_tensors(void *context, void *backend);
int ggml_backend_graph_compute(void *backend, void *graph);
}

STEP square(int) {
  constexpr int F32 = 0;
  void *backend = ggml_backend_cuda_init(0);
  if (!backend) return -1;
  void *context = ggml_init({1 << 20, nullptr, true});
  void *graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, ggml_sqr(context, ggml_new_tensor_1d(context, F32, 1024)));
  if (!ggml_backend_alloc_ctx_tensors(context, backend)) return -1;
  return ggml_backend_graph_compute(backend, graph);
}
