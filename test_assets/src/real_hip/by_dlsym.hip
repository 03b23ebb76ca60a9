// A module that finds hipLaunchKernel in HIP itself, so that its launch cannot pass the shim.
#include <dlfcn.h>

#include "api.h"

KERNEL found(int *out) { out[lane()] = 3; }

STEP launch_by_dlsym(int major) {
  void *hip = dlopen(major == 5 ? "libamdhip64.so.5" : "libamdhip64.so.6", RTLD_NOW | RTLD_NOLOAD);
  if (!hip) return -1;
  return launch((const void *)found, (decltype(hipLaunchKernel) *)dlsym(hip, "hipLaunchKernel"));
}
