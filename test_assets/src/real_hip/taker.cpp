// Host code, with no shim, that launches the kernel of giver.hip.
#include <dlfcn.h>
#include <stdlib.h>

#include "api.h"

static const void *given() { return (const void *)strtoul(getenv("GIVEN_KERNEL"), nullptr, 16); }

STEP launch_given(int) { return launch(given()); }

static decltype(hipLaunchKernel) *found;

STEP find_launch(int) { return !(found = (decltype(found))dlsym(RTLD_DEFAULT, "hipLaunchKernel")); }

STEP launch_given_as_found(int) { return launch(given(), found); }
