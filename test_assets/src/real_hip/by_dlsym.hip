// A module that finds hipLaunchKernel in HIP itself, so that its launch cannot pass the shim.
#include <dlfcn.h>

#include "api.h"

KERNEL found(int *out) { out[lane()] = 3; }

STEP launch_by_dlsym(int major) {
  char soname[] = "libamdhip64.so.N";
  soname[sizeof soname - 2] = '0' + major;
  void *hip = dlopen(soname, RTLD_NOW | RTLD_NOLOAD);
  if (!hip) return -1;
  return launch((const void *)found, (decltype(hipLaunchKernel) *)dlsym(hip, "hipLaunchKernel"));
}
