// Calls of Debian's rocSPARSE. No kernel runs, so one buffer serves as every array.
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "api.h"

extern "C" {
int rocsparse_create_handle(void **handle);
int rocsparse_create_identity_permutation(void *handle, int count, void *out);
int rocsparse_saxpyi(void *handle, int count, const float *alpha, void *x, void *indices, void *y,
                     int base);
int rocsparse_set_stream(void *handle, hipStream_t stream);
int rocsparse_sgthr(void *handle, int count, void *y, void *x, void *indices, int base);
}

constexpr int COUNT = 256, BATCHES = 101, LAUNCHES = 100, MAX_THREADS = 8;

static void *handle, *buffer;

// This launches rocSPARSE's first kernel.
STEP create_handle(int) {
  TRY(rocsparse_create_handle(&handle));
  return hipDeviceSynchronize();
}

STEP use_three_modules(int) {
  const float alpha = 2;
  TRY(hipMalloc(&buffer, COUNT * sizeof(float)));
  TRY(rocsparse_saxpyi(handle, COUNT, &alpha, buffer, buffer, buffer, 0));
  TRY(rocsparse_sgthr(handle, COUNT, buffer, buffer, buffer, 0));
  TRY(rocsparse_create_identity_permutation(handle, COUNT, buffer));
  return hipDeviceSynchronize();
}

static long nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

struct Timer {
  pthread_t thread;
  pthread_barrier_t *start;
  void *handle;
  hipStream_t stream;
  long batches[BATCHES];
  int error;
};

// The queue is emptied between batches, so that no launch waits for room in it.
static void *time_batches(void *argument) {
  Timer *timer = (Timer *)argument;
  for (long &batch : timer->batches) {
    pthread_barrier_wait(timer->start);
    long start = nanoseconds();
    for (int i = 0; i < LAUNCHES; i++)
      timer->error |= rocsparse_sgthr(timer->handle, COUNT, buffer, buffer, buffer, 0);
    batch = nanoseconds() - start;
    timer->error |= hipGetLastError() | hipStreamSynchronize(timer->stream);
  }
  return nullptr;
}

static int by_length(const void *a, const void *b) {
  return (*(long *)a > *(long *)b) - (*(long *)a < *(long *)b);
}

// Returns the nanoseconds of a launch in the median batch while so many threads launch, or else a
// negative number. It follows use_three_modules.
STEP time_warm_launch(int threads) {
  static Timer timers[MAX_THREADS];
  pthread_barrier_t start;
  if (threads > MAX_THREADS || pthread_barrier_init(&start, nullptr, threads)) return -1;
  for (Timer *timer = timers; timer < timers + threads; timer++) {
    timer->start = &start;
    TRY(-rocsparse_create_handle(&timer->handle));
    TRY(-hipStreamCreate(&timer->stream));
    TRY(-rocsparse_set_stream(timer->handle, timer->stream));
    TRY(-pthread_create(&timer->thread, nullptr, time_batches, timer));
  }
  for (Timer *timer = timers; timer < timers + threads; timer++) {
    pthread_join(timer->thread, nullptr);
    TRY(-timer->error);
  }
  qsort(timers[0].batches, BATCHES, sizeof(long), by_length);
  return timers[0].batches[BATCHES / 2] / LAUNCHES;
}
