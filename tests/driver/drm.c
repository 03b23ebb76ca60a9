// The little of libdrm_amdgpu that the runtime calls.
#include "driver.h"

#include <fcntl.h>

EXPORT int amdgpu_device_initialize(int file, uint32_t *major, uint32_t *minor, void **device) {
  *major = 3;
  *minor = 0;
  // The caller may close its file. The handle is the number of a copy, kept from being null.
  *device = (void *)(intptr_t)(fcntl(file, F_DUPFD_CLOEXEC, 0) + 1);
  return 0;
}

EXPORT int amdgpu_device_get_fd(void *device) { return (intptr_t)device - 1; }

EXPORT int amdgpu_device_deinitialize(void *device) { return 0; }

EXPORT int amdgpu_query_gpu_info(void *device, void *info) { return 0; }

EXPORT const char *amdgpu_get_marketing_name(void *device) { return "Stand-in GPU"; }
