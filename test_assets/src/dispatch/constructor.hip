// A constructor and a destructor, for which the compiler makes an init and a fini kernel.
#include "../hip.h"

__device__ volatile int state;

__attribute__((constructor)) __device__ void set_up() { state = 1; }
__attribute__((destructor)) __device__ void tear_down() { state = 2; }
