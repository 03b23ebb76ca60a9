#include "hip.h"

extern "C" __global__ void matmul(const double *a, const double *b, double *c, unsigned n) {
  unsigned row = group(), column = lane();
  if (row >= n || column >= n) return;
  double sum = 0;
#pragma unroll 16
  for (unsigned k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
  c[row * n + column] = sum;
}

extern "C" void launch_matmul() { matmul<<<1, BLOCK>>>(nullptr, nullptr, nullptr, 0); }
