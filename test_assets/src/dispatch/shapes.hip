// Kernels whose arguments and needs differ, for comparing launches with HIP's.
#include "../hip.h"

#define KERNEL extern "C" __global__ void

struct Odd { char bytes[3]; };
struct Mixed { char tag; double weight; short counts[5]; };
struct alignas(32) Wide { int values[24]; };

// A kernel has hidden arguments only if it reads some.
static __device__ unsigned hidden(unsigned index) {
  return ((const unsigned *)__builtin_amdgcn_implicitarg_ptr())[index];
}

KERNEL nothing() {}

KERNEL scalars(char a, long *out, short b, double c, int d) { *out = a + b + c + d + hidden(0); }

KERNEL structures(Odd odd, Mixed mixed, char between, Wide wide, int *out) {
  *out = odd.bytes[2] + mixed.weight + between + wide.values[23] + hidden(1);
}

KERNEL tiles(int *out) {
  __shared__ int fixed[25];
  extern __shared__ int dynamic[];
  fixed[lane()] = dynamic[lane()] = *out;
  barrier();
  *out = fixed[*out] + dynamic[*out] + hidden(2);
}

KERNEL spills(int *out) {
  volatile int values[100];
  values[*out] = 1;
  *out = values[lane()];
}

static __device__ int depth(volatile int *at) { return *at ? depth(at + 1) ^ *at : 0; }

KERNEL recurses(int *out) { *out = depth(out); }

// Reads where versions 4 and 5 have the hostcall buffer.
KERNEL calls_host(unsigned *out) { *out = hidden(6) + hidden(20); }

// The compiler cannot tell which hidden arguments this reads, so it lists every service.
KERNEL serviced(unsigned *out) { *out = hidden(*out); }
