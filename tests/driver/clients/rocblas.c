// Scales a vector, with a kernel of the rocBLAS library itself, and then multiplies two matrices,
// with one of its Tensile database. Each of four threads needs another part of that.
#include "clients.h"

// rocblas_operation_none, rocblas_datatype_f32_r and rocblas_gemm_algo_standard.
enum { AS_IT_IS = 111, F32 = 151, STANDARD = 0 };

typedef int rocblas_create_handle(void **handle);
typedef int rocblas_sscal(void *handle, int count, const float *factor, void *vector, int stride);
typedef int rocblas_gemm_ex(void *handle, int transpose_a, int transpose_b, int m, int n, int k,
                            const void *alpha, const void *a, int a_type, int a_stride,
                            const void *b, int b_type, int b_stride, const void *beta,
                            const void *c, int c_type, int c_stride, void *d, int d_type,
                            int d_stride, int compute_type, int algorithm, int32_t solution,
                            uint32_t flags);

void use_rocblas(int thread) {
  void *handle;
  CALL(rocblas_create_handle, &handle);
  void *a = new_matrix(), *b = new_matrix(), *c = new_matrix();
  float zero = 0, one = 1, two = 2;
  CALL(rocblas_sscal, handle, SIDE * SIDE, &two, a, 1);
  // The next value of the operation transposes.
  CALL(rocblas_gemm_ex, handle, AS_IT_IS + thread % 2, AS_IT_IS + thread / 2 % 2, SIDE, SIDE, SIDE,
       &one, a, F32, SIDE, b, F32, SIDE, &zero, c, F32, SIDE, c, F32, SIDE, F32, STANDARD, 0, 0);
  CALL(hipDeviceSynchronize);
}
