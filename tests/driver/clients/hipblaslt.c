// Multiplies two matrices of halves, with the kernel that hipBLASLt thinks best.
#include "clients.h"

// HIP_R_32F, HIP_R_16F and HIPBLAS_COMPUTE_32F.
enum { F32 = 0, F16 = 2, COMPUTE_F32 = 2 };

// Larger than hipblasLtMatmulHeuristicResult_t, which starts with the algorithm.
struct choice {
  uint64_t words[32];
};

typedef int hipblasLtCreate(void **handle);
typedef int hipblasLtMatmulDescCreate(void **product, int compute_type, int scale_type);
typedef int hipblasLtMatrixLayoutCreate(void **layout, int type, uint64_t rows, uint64_t columns,
                                        int64_t stride);
typedef int hipblasLtMatmulPreferenceCreate(void **preference);
typedef int hipblasLtMatmulAlgoGetHeuristic(void *handle, void *product, void *a, void *b, void *c,
                                            void *d, void *preference, int wanted,
                                            struct choice *choices, int *count);
typedef int hipblasLtMatmul(void *handle, void *product, const void *alpha, void *a, void *a_layout,
                            void *b, void *b_layout, const void *beta, void *c, void *c_layout,
                            void *d, void *d_layout, struct choice *algorithm, void *workspace,
                            size_t workspace_size, void *stream);

void use_hipblaslt(int thread) {
  void *handle, *product, *layout, *preference;
  CALL(hipblasLtCreate, &handle);
  CALL(hipblasLtMatmulDescCreate, &product, COMPUTE_F32, F32);
  CALL(hipblasLtMatrixLayoutCreate, &layout, F16, SIDE >> thread, SIDE >> thread, SIDE);
  CALL(hipblasLtMatmulPreferenceCreate, &preference);
  struct choice choice;
  int count = 0;
  CALL(hipblasLtMatmulAlgoGetHeuristic, handle, product, layout, layout, layout, layout, preference,
       1, &choice, &count);
  check("the search for a kernel", count != 1);
  void *a = new_matrix(), *b = new_matrix(), *c = new_matrix();
  float zero = 0, one = 1;
  CALL(hipblasLtMatmul, handle, product, &one, a, layout, b, layout, &zero, c, layout, c, layout,
       &choice, NULL, 0, NULL);
  CALL(hipDeviceSynchronize);
}
