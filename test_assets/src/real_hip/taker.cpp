// Host code, with no shim, that launches the kernel of giver.hip.
#include <dlfcn.h>
#include <stdlib.h>

#include "api.h"

static const void *given() { return (const void *)strtoul(getenv("GIVEN_KERNEL"), nullptr, 16); }

STEP launch_given(int) { return launch(given()); }

static decltype(hipLaunchKernel) *found;

STEP find_launch(int) { return !(found = (decltype(found))dlsym(RTLD_DEFAULT, "hipLaunchKernel")); }

STEP launch_given_as_found(int) { return launch(given(), found); }

static decltype(hipLaunchKernel) **on_heap;

STEP move_to_heap(int) {
  *(on_heap = (decltype(on_heap))malloc(sizeof found)) = found;
  found = nullptr;
  return 0;
}

STEP launch_given_from_heap(int) { return launch(given(), *on_heap); }
