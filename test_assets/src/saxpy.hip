#include "hip.h"

extern "C" __global__ void saxpy(float a, const float *x, float *y, unsigned n) {
  unsigned i = group() * BLOCK + lane();
  if (i < n) y[i] += a * x[i];
}

extern "C" void launch_saxpy() { saxpy<<<1, BLOCK>>>(2.0f, nullptr, nullptr, 0); }
