// A module that asks HIP for the address of hipLaunchKernel, which HIP 6.2 first allowed.
#include "api.h"

extern "C" int hipGetProcAddress(const char *name, void **call, int version, size_t flags,
                                 int *status);

KERNEL found(int *out) { out[lane()] = 4; }

STEP launch_by_proc_address(int) {
  void *call;
  TRY(hipGetProcAddress("hipLaunchKernel", &call, 603, 0, nullptr));
  return launch((const void *)found, (decltype(hipLaunchKernel) *)call);
}
