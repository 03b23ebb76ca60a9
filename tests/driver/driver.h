// A stand-in for AMD's kernel driver (KFD), for LD_PRELOAD. The real HSA runtime starts on it, and
// loads code objects into host memory that plays device memory. No GPU code runs.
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

// devices.c
bool is_device_path(const char *path);
int open_device(void);

// requests.c. This and each handler return 0 or an errno value.
int handle_request(unsigned long request, void *arguments);

// memory.c
int get_apertures(void *arguments);
int allocate_memory(void *arguments);
int map_memory(void *arguments);
int unmap_memory(void *arguments);

// events.c
int create_event(void *arguments);
int wait_for_events(void *arguments);

// smi.c
int open_event_queue(void *arguments);

// queues.c
int create_queue(void *arguments);
int destroy_queue(void *arguments);
