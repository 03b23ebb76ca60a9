// Which function answers which ioctl. To answer another, add a row to HANDLERS.
#include "driver.h"

#include <time.h>

static int get_version(void *arguments) {
  struct kfd_ioctl_get_version_args *version = arguments;
  version->major_version = 1;
  version->minor_version = 11;
  return 0;
}

static int get_clocks(void *arguments) {
  struct kfd_ioctl_get_clock_counters_args *clocks = arguments;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  clocks->system_clock_freq = 1000000000;
  clocks->system_clock_counter = now.tv_sec * clocks->system_clock_freq + now.tv_nsec;
  clocks->gpu_clock_counter = clocks->cpu_clock_counter = clocks->system_clock_counter;
  return 0;
}

static int set_xnack(void *arguments) {
  struct kfd_ioctl_set_xnack_mode_args *mode = arguments;
  static int32_t enabled;
  // A negative mode is a question.
  if (mode->xnack_enabled >= 0) enabled = mode->xnack_enabled;
  mode->xnack_enabled = enabled;
  return 0;
}

static const struct {
  unsigned long request;
  int (*handle)(void *arguments);
} HANDLERS[] = {
    {AMDKFD_IOC_GET_VERSION, get_version},
    {AMDKFD_IOC_GET_CLOCK_COUNTERS, get_clocks},
    {AMDKFD_IOC_SET_XNACK_MODE, set_xnack},
    {AMDKFD_IOC_GET_PROCESS_APERTURES_NEW, get_apertures},
    {AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, allocate_memory},
    {AMDKFD_IOC_FREE_MEMORY_OF_GPU, free_memory},
    {AMDKFD_IOC_MAP_MEMORY_TO_GPU, map_memory},
    {AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU, unmap_memory},
    {AMDKFD_IOC_CREATE_EVENT, create_event},
    {AMDKFD_IOC_WAIT_EVENTS, wait_for_events},
    {AMDKFD_IOC_SMI_EVENTS, open_event_queue},
    {AMDKFD_IOC_CREATE_QUEUE, create_queue},
    {AMDKFD_IOC_DESTROY_QUEUE, destroy_queue},
};

int handle_request(unsigned long request, void *arguments) {
  if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE) return 0;
  // Arguments grow from release to release, so a request is known by its number alone.
  for (unsigned i = 0; i < sizeof HANDLERS / sizeof *HANDLERS; i++)
    if (_IOC_NR(HANDLERS[i].request) == _IOC_NR(request)) return HANDLERS[i].handle(arguments);
  return 0;
}
