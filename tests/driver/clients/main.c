// clients NAME LIBRARY [THREADS [DESCRIPTORS]]
//
// Uses the library on that many threads at once, with no more than that many descriptors.
#include "clients.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MAX_THREADS = 16, TIME_LIMIT_SECONDS = 300 };

static void *library;
static void (*use)(int);

static void *found(void *result) {
  if (result) return result;
  fprintf(stderr, "%s\n", dlerror());
  exit(2);
}

void *function(const char *name) { return found(dlsym(library, name)); }

void check(const char *name, int status) {
  if (!status) return;
  fprintf(stderr, "%s returned %d\n", name, status);
  _exit(1);
}

void *new_matrix(void) {
  void *matrix;
  CALL(hipMalloc, &matrix, SIDE * SIDE * sizeof(float));
  return matrix;
}

static void *run(void *thread) {
  use((intptr_t)thread);
  return NULL;
}

int main(int count, char **arguments) {
  int threads = count > 3 ? atoi(arguments[3]) : 1;
  if (count < 3 || threads > MAX_THREADS) return 2;
  if (count > 4) {
    struct rlimit limit = {atoi(arguments[4]), atoi(arguments[4])};
    check("setrlimit", setrlimit(RLIMIT_NOFILE, &limit));
  }
  // A deadlock must fail the test, not hang it.
  alarm(TIME_LIMIT_SECONDS);
  const char *name = arguments[1];
  use = !strcmp(name, "rocblas") ? use_rocblas : !strcmp(name, "miopen") ? use_miopen : use_hipblaslt;
  library = found(dlopen(arguments[2], RTLD_NOW));

  pthread_t others[MAX_THREADS];
  for (intptr_t i = 1; i < threads; i++)
    check("pthread_create", pthread_create(&others[i], NULL, run, (void *)i));
  use(0);
  for (int i = 1; i < threads; i++) pthread_join(others[i], NULL);
  return 0;
}
