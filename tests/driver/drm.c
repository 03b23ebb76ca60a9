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

EXPORT int amdgpu_query_gpu_info(void *device, uint32_t *info) {
  // HIP 6.3 crashes if the family is unknown. The target does not come from it.
  enum { FAMILY_FIELD = 3, FAMILY_VEGA = 141 };
  info[FAMILY_FIELD] = FAMILY_VEGA;
  return 0;
}

EXPORT const char *amdgpu_get_marketing_name(void *device) { return "Stand-in GPU"; }
