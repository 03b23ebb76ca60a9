// A stand-in for AMD's kernel driver (KFD), for LD_PRELOAD. The real HSA and HIP runtimes start on
// it, and load code objects into host memory that plays device memory. No GPU code runs.
#pragma once

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/kfd_ioctl.h>
#include <stdbool.h>
#include <stdint.h>

// Everything else is hidden, so that it cannot collide with a name in the program.
#define EXPORT __attribute__((visibility("default")))
// The C library's own version of a function that is replaced here.
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

// The id of a GPU is the number of its node times this. Node 0 is the CPU.
enum { ID_STEP = 1000 };

struct signal {
  int64_t kind;
  _Atomic int64_t value;
};

struct packet {
  _Atomic uint16_t header;
  uint8_t launch[30];
  const void *descriptor;
  char **arguments;
  uint64_t reserved;
  struct signal *completion;
};
_Static_assert(sizeof(struct packet) == 64, "an AQL packet");

// devices.c
bool is_device_path(const char *path);
int open_device(void);

// requests.c. This and each handler return 0 or an errno value.
int handle_request(unsigned long request, void *arguments);

// memory.c
int get_apertures(void *arguments);
int allocate_memory(void *arguments);
int free_memory(void *arguments);
int map_memory(void *arguments);
int unmap_memory(void *arguments);
// Where the allocation of device memory around an address starts, or 0 if there is none.
uintptr_t device_allocation_start(const void *address);

// events.c
int create_event(void *arguments);
int wait_for_events(void *arguments);

// smi.c
int open_event_queue(void *arguments);

// dispatches.c. Each is false if the descriptor is not in a loaded code object.
bool is_held(const void *descriptor);
bool dispatch_loaded_kernel(unsigned gpu, const struct packet *packet);

// queues.c
int create_queue(void *arguments);
int destroy_queue(void *arguments);
