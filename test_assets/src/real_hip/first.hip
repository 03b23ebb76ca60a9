// A module whose kernel is reached in each of the ways that HIP offers.
#include <semaphore.h>

#include "api.h"

// Another value gives another build, with the same names and other code.
#ifndef BUILD
#define BUILD 1
#endif

KERNEL first(int *out) { out[lane()] = 1000 + BUILD; }

STEP use_gpu(int gpu) { return hipSetDevice(gpu); }

STEP last_error(int) { return hipGetLastError(); }

STEP launch_first(int) { return launch((const void *)first); }

// Launches on a stream of the GPU with this number, from the first GPU.
STEP launch_elsewhere(int gpu) {
  hipStream_t stream;
  int *out = nullptr;
  void *arguments[] = {&out};
  TRY(hipSetDevice(gpu));
  TRY(hipStreamCreate(&stream));
  TRY(hipSetDevice(0));
  TRY(hipLaunchKernel((const void *)first, 1, BLOCK, arguments, 0, stream));
  return hipStreamSynchronize(stream);
}

STEP launch_with_chevrons(int) {
  first<<<1, BLOCK>>>(nullptr);
  TRY(hipGetLastError());
  return hipDeviceSynchronize();
}

STEP launch_in_graph(int) {
  int *out = nullptr;
  void *arguments[] = {&out};
  KernelNode launch = {BLOCK, nullptr, (const void *)first, 1, arguments, 0};
  void *graph, *node, *runnable;
  hipStream_t stream;
  TRY(hipStreamCreate(&stream));
  TRY(hipGraphCreate(&graph, 0));
  TRY(hipGraphAddKernelNode(&node, graph, nullptr, 0, &launch));
  TRY(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  TRY(hipGraphLaunch(runnable, stream));
  return hipStreamSynchronize(stream);
}

// The first time that HIP 6.3's callback thread runs, it needs the dynamic linker's lock. If that
// is during a dlclose, which waits for the thread, both hang.
STEP wake_callback_thread(int) {
  sem_t called;
  sem_init(&called, 0, 0);
  // A tail call, so that the thread has left this library by the time that it may be closed.
  auto callback = [](hipStream_t, int, void *called) { sem_post((sem_t *)called); };
  TRY(hipStreamAddCallback(nullptr, callback, &called, 0));
  sem_wait(&called);
  return hipDeviceSynchronize();
}

STEP get_attributes(int) {
  size_t attributes[16];
  return hipFuncGetAttributes(attributes, (const void *)first);
}

STEP get_occupancy(int) {
  int blocks;
  return hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, (const void *)first, BLOCK, 0);
}
