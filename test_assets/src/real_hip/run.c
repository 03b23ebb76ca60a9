// Takes the steps on its command line, and prints each function's name and result.
//
//   open=PATH  loads a library, in which later steps are looked up; before that, in the program
//   close      unloads that library
//   cd=PATH    changes the working folder
//   set=NAME=VALUE  sets a variable
//   sh=PATH    runs a script
//   close_all  closes every descriptor but the standard three
//   fork       takes the later steps in a child
//   usage      prints the time since the first step, and the anonymous memory in use
//   NAME[=N]   calls the function NAME with the number N, or 0
//
// It names nothing of HIP, so it does not change how a binary that it is linked into is treated.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { TIME_LIMIT_SECONDS = 120 };

static int fail(void) {
  fprintf(stderr, "%s\n", dlerror());
  return 2;
}

static long microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void print_usage(long start) {
  printf("microseconds %ld\n", microseconds() - start);
  FILE *status = fopen("/proc/self/status", "r");
  char line[256];
  long size;
  while (fgets(line, sizeof line, status))
    if (sscanf(line, "RssAnon: %ld", &size) == 1) printf("anonymous_kib %ld\n", size);
  fclose(status);
}

int main(int count, char **steps) {
  // A deadlock must fail the test, not hang it.
  alarm(TIME_LIMIT_SECONDS);
  void *library = dlopen(NULL, RTLD_NOW);
  long start = microseconds();
  for (int i = 1; i < count; i++) {
    char *value = steps[i];
    const char *name = strsep(&value, "=");
    if (!strcmp(name, "open")) {
      library = dlopen(value, RTLD_LAZY | RTLD_LOCAL);
      if (!library) return fail();
    } else if (!strcmp(name, "close")) {
      if (dlclose(library)) return fail();
    } else if (!strcmp(name, "cd")) {
      if (chdir(value)) return 2;
    } else if (!strcmp(name, "set")) {
      putenv(value);
    } else if (!strcmp(name, "sh")) {
      if (system(value)) return 2;
    } else if (!strcmp(name, "close_all")) {
      for (int descriptor = 3; descriptor < 1024; descriptor++) close(descriptor);
    } else if (!strcmp(name, "fork")) {
      int status;
      pid_t child = fork();
      if (child) return waitpid(child, &status, 0) == child && !status ? 0 : 2;
    } else if (!strcmp(name, "usage")) {
      print_usage(start);
    } else {
      int (*step)(int) = dlsym(library, name);
      if (!step) return fail();
      printf("%s %d\n", name, step(value ? atoi(value) : 0));
      fflush(stdout);
    }
  }
  return 0;
}
