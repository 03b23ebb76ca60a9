// Eight threads that make the first launches of two modules at the same moment.
#include <pthread.h>
#include <stdint.h>

enum { THREADS = 8 };

int launch_first(int), launch_second(int);

static pthread_barrier_t start;

static void *launch_both(void *is_reversed) {
  pthread_barrier_wait(&start);
  intptr_t error = is_reversed ? launch_second(0) : launch_first(0);
  if (!error) error = is_reversed ? launch_first(0) : launch_second(0);
  return (void *)error;
}

int launch_from_threads(int unused) {
  pthread_t threads[THREADS];
  pthread_barrier_init(&start, NULL, THREADS);
  for (intptr_t i = 0; i < THREADS; i++)
    if (pthread_create(&threads[i], NULL, launch_both, (void *)(i % 2))) return -1;
  int error = 0;
  for (int i = 0; i < THREADS; i++) {
    void *result;
    pthread_join(threads[i], &result);
    if (result) error = (intptr_t)result;
  }
  return error;
}
