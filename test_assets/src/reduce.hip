#include "hip.h"

extern "C" __global__ void reduce(const int *values, int *sums, unsigned n) {
  __shared__ int partial[BLOCK];
  unsigned i = group() * BLOCK + lane();
  partial[lane()] = i < n ? values[i] : 0;
  for (unsigned step = BLOCK / 2; step > 0; step /= 2) {
    barrier();
    if (lane() < step) partial[lane()] += partial[lane() + step];
  }
  if (lane() == 0) sums[group()] = partial[0];
}

extern "C" void launch_reduce() { reduce<<<1, BLOCK>>>(nullptr, nullptr, 0); }
