// rocblas LIBRARY
//
// Scales a vector, with a kernel of the rocBLAS library itself, and then multiplies two matrices,
// with one of its Tensile database. It needs no header or library of ROCm to build.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SIDE = 512, TIME_LIMIT_SECONDS = 300 };
// rocblas_operation_none, rocblas_datatype_f32_r and rocblas_gemm_algo_standard.
enum { AS_IT_IS = 111, F32 = 151, STANDARD = 0 };

typedef int hipMalloc(void **address, size_t size);
typedef int hipDeviceSynchronize(void);
typedef int rocblas_create_handle(void **handle);
typedef int rocblas_sscal(void *handle, int count, const float *factor, void *vector, int stride);
typedef int rocblas_gemm_ex(void *handle, int transpose_a, int transpose_b, int m, int n, int k,
                            const void *alpha, const void *a, int a_type, int a_stride,
                            const void *b, int b_type, int b_stride, const void *beta,
                            const void *c, int c_type, int c_stride, void *d, int d_type,
                            int d_stride, int compute_type, int algorithm, int32_t solution,
                            uint32_t flags);

static void *library;

static void *found(void *result) {
  if (result) return result;
  fprintf(stderr, "%s\n", dlerror());
  exit(2);
}

static void check(const char *name, int status) {
  if (!status) return;
  fprintf(stderr, "%s returned %d\n", name, status);
  exit(1);
}

// HIP's calls are found through rocBLAS, which needs that library.
#define CALL(name, ...) check(#name, ((name *)found(dlsym(library, #name)))(__VA_ARGS__))

int main(int count, char **arguments) {
  if (count != 2) return 2;
  // A deadlock must fail the test, not hang it.
  alarm(TIME_LIMIT_SECONDS);
  library = found(dlopen(arguments[1], RTLD_NOW));

  void *handle, *a, *b, *c;
  size_t size = SIDE * SIDE * sizeof(float);
  CALL(rocblas_create_handle, &handle);
  CALL(hipMalloc, &a, size);
  CALL(hipMalloc, &b, size);
  CALL(hipMalloc, &c, size);

  float zero = 0, one = 1, two = 2;
  CALL(rocblas_sscal, handle, SIDE * SIDE, &two, a, 1);
  CALL(rocblas_gemm_ex, handle, AS_IT_IS, AS_IT_IS, SIDE, SIDE, SIDE, &one, a, F32, SIDE, b, F32,
       SIDE, &zero, c, F32, SIDE, c, F32, SIDE, F32, STANDARD, 0, 0);
  CALL(hipDeviceSynchronize);
  return 0;
}
