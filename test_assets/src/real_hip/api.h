// The calls of a real HIP that the test programs make. They are the same in HIP 5 to 7.
#pragma once

#include "../hip.h"

#define __managed__ __attribute__((managed))

// Clang exports every kernel that is not static, even under -fvisibility=hidden. A module with an
// exported kernel loads at once, so it would not test loading on first use.
#ifdef EXPORT_KERNELS
#define KERNEL extern "C" __global__ void
#else
#define KERNEL static __global__ void
#endif

// What run.c calls. It prints the result, which is HIP's error code unless a comment says otherwise.
#define STEP extern "C" int
// Leaves the step if a call fails.
#define TRY(call) \
  if (int error = (call)) return error

enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2 };

struct KernelNode {
  dim3 block;
  void **extra;
  const void *kernel;
  dim3 grid;
  void **arguments;
  unsigned shared;
};

extern "C" {
int hipDeviceSynchronize();
int hipFuncGetAttributes(void *attributes, const void *kernel);
int hipGetLastError();
int hipGetSymbolAddress(void **address, const void *variable);
int hipGetSymbolSize(size_t *size, const void *variable);
int hipGraphAddKernelNode(void **node, void *graph, void **after, size_t count, KernelNode *launch);
int hipGraphCreate(void **graph, unsigned flags);
int hipGraphInstantiate(void **runnable, void *graph, void **failed, char *log, size_t size);
int hipGraphLaunch(void *runnable, hipStream_t stream);
int hipMalloc(void **address, size_t size);
int hipMemcpyFromSymbol(void *to, const void *variable, size_t size, size_t offset, int kind);
int hipMemcpyToSymbol(const void *variable, const void *from, size_t size, size_t offset, int kind);
int hipOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *kernel, int block_size,
                                                 size_t shared);
int hipSetDevice(int gpu);
int hipStreamAddCallback(hipStream_t stream, void (*callback)(hipStream_t, int, void *), void *data,
                         unsigned flags);
int hipStreamCreate(hipStream_t *stream);
int hipStreamSynchronize(hipStream_t stream);
}

// Every test kernel takes one pointer, which nothing follows, since no GPU code runs.
static inline int launch(const void *kernel, decltype(hipLaunchKernel) *call = hipLaunchKernel) {
  int *out = nullptr;
  void *arguments[] = {&out};
  TRY(call(kernel, 1, BLOCK, arguments, 0, nullptr));
  return hipDeviceSynchronize();
}
