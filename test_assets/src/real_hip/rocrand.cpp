// Calls of Debian's rocRAND.
#include "api.h"

extern "C" {
int rocrand_create_generator(void **generator, int kind);
int rocrand_generate(void *generator, void *out, size_t count);
int rocrand_generate_normal(void *generator, void *out, size_t count, float mean, float deviation);
}

STEP generate(int kind) {
  constexpr size_t COUNT = 1024;
  void *generator, *out;
  TRY(hipMalloc(&out, COUNT * sizeof(float)));
  TRY(rocrand_create_generator(&generator, kind));
  TRY(rocrand_generate(generator, out, COUNT));
  TRY(rocrand_generate_normal(generator, out, COUNT, 0, 1));
  return hipDeviceSynchronize();
}
