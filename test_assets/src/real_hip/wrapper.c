// A profiler's stand-in, which is preloaded and says when it sees a launch.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

typedef struct { unsigned x, y, z; } dim3;

int hipLaunchKernel(void *kernel, dim3 grid, dim3 block, void *arguments, size_t shared, void *stream) {
  fputs("the wrapper sees a launch\n", stderr);
  __typeof__(hipLaunchKernel) *next = dlsym(RTLD_NEXT, "hipLaunchKernel");
  return next(kernel, grid, block, arguments, shared, stream);
}
