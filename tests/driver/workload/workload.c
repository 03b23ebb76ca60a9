// Acts out what unified memory does under a program, by having the stand-in driver report it.
//
//   workload events|prefetch|pressure GPU_ID discrete|apu
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PREFETCH, GPU_FAULT, CPU_FAULT, TTM_EVICTION };
enum { BLOCK_PAGES = 0x200 };

static unsigned gpu;
// An APU keeps its pages in system memory, so nothing migrates.
static bool is_apu;

static void report(unsigned event, const char *format, ...) {
  void (*to_driver)(uint32_t, const char *, size_t) = dlsym(RTLD_DEFAULT, "standin_report");
  struct timespec now;
  clock_gettime(CLOCK_BOOTTIME, &now);
  char line[96];
  int size = sprintf(line, "%x %lld -%d ", event, now.tv_sec * 1000000000LL + now.tv_nsec, getpid());
  va_list values;
  va_start(values, format);
  size += vsprintf(line + size, format, values);
  va_end(values);
  line[size++] = '\n';
  to_driver(gpu, line, size);
}

static long page(int block) { return 0x7f0000000 + block * BLOCK_PAGES; }

static void migrate(int block, unsigned from, unsigned to, int trigger) {
  if (is_apu) return;
  report(5, "@%lx(%x) %x->%x ffffffff:ffffffff %d", page(block), BLOCK_PAGES, from, to, trigger);
  report(6, "@%lx(%x) %x->%x %d 0", page(block), BLOCK_PAGES, from, to, trigger);
}

// Two waves fault at once, and the first is served first: their spans overlap in part.
static void touch(int block) {
  report(7, "@%lx(%x) R", page(block), gpu);
  report(7, "@%lx(%x) W", page(block) + 1, gpu);
  migrate(block, 0, gpu, GPU_FAULT);
  report(8, "@%lx(%x) %c", page(block), gpu, is_apu ? 'U' : 'M');
  report(8, "@%lx(%x) U", page(block) + 1, gpu);
}

static void invalidate(int block) {
  report(9, "%x 0", gpu);
  report(0xb, "@%lx(%x) %x 0", page(block), BLOCK_PAGES, gpu);
  report(0xa, "%x R", gpu);
  report(0xa, "%x %c", gpu, block % 2 ? '0' : '\0');
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  gpu = atoi(argv[2]);
  is_apu = !strcmp(argv[3], "apu");
  bool is_prefetch = !strcmp(argv[1], "prefetch"), is_pressure = !strcmp(argv[1], "pressure");
  int blocks = is_pressure ? 500 : 9;
  for (int block = 0; block < blocks; block++) {
    if (is_prefetch) migrate(blocks + block, 0, gpu, PREFETCH);
    touch(block);
    invalidate(block);
    if (!is_prefetch) migrate(block, gpu, 0, is_pressure ? TTM_EVICTION : CPU_FAULT);
  }
  // A child never asked for events, so none of its own may arrive.
  if (fork() == 0) {
    touch(0);
    _exit(0);
  }
  wait(NULL);
  printf("%d tests completed\n", blocks);
  return 0;
}
