// Device memory, which is host memory at the same address.
#include "driver.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

enum { MAX_ALLOCATIONS = 1 << 16 };

// By handle. The size is 0 for host memory, and once the allocation is freed.
static struct {
  uintptr_t start;
  _Atomic uint64_t size;
} allocations[MAX_ALLOCATIONS];
static atomic_ulong last_handle;

// Reads a node's GPU id, which is 0 for a CPU. False past the last node.
static bool read_gpu_id(unsigned node, uint32_t *id) {
  char path[64];
  snprintf(path, sizeof path, "/sys/class/kfd/kfd/topology/nodes/%u/gpu_id", node);
  FILE *file = fopen(path, "r");
  if (!file) return false;
  bool was_read = fscanf(file, "%u", id) == 1;
  fclose(file);
  return was_read;
}

int get_apertures(void *arguments) {
  struct kfd_ioctl_get_process_apertures_new_args *request = arguments;
  struct kfd_process_device_apertures *out = (void *)request->kfd_process_device_apertures_ptr;
  uint32_t room = request->num_of_nodes, count = 0, id;
  for (unsigned node = 0; read_gpu_id(node, &id); node++) {
    if (!id) continue;
    if (count < room)
      out[count] = (struct kfd_process_device_apertures){
          .lds_base = 1ull << 48,
          .lds_limit = 1ull << 48 | UINT32_MAX,
          .scratch_base = 2ull << 48,
          .scratch_limit = 2ull << 48 | UINT32_MAX,
          .gpuvm_base = 0x10000,
          .gpuvm_limit = (1ull << 47) - 1,
          .gpu_id = id,
      };
    count++;
  }
  // With no room, the request asks how many there are.
  if (!room || count < room) request->num_of_nodes = count;
  return 0;
}

int allocate_memory(void *arguments) {
  struct kfd_ioctl_alloc_memory_of_gpu_args *request = arguments;
  request->handle = ++last_handle;
  if (request->handle >= MAX_ALLOCATIONS) return ENOMEM;
  if (!(request->flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM) || !request->va_addr) return 0;
  allocations[request->handle].start = request->va_addr;
  allocations[request->handle].size = request->size;
  // The runtime has only reserved the range.
  return mprotect((void *)request->va_addr, request->size, PROT_READ | PROT_WRITE) ? errno : 0;
}

int free_memory(void *arguments) {
  uint64_t handle = ((struct kfd_ioctl_free_memory_of_gpu_args *)arguments)->handle;
  if (handle >= MAX_ALLOCATIONS) return EINVAL;
  allocations[handle].size = 0;
  return 0;
}

uintptr_t device_allocation_start(const void *address) {
  for (uint64_t handle = 1; handle <= last_handle && handle < MAX_ALLOCATIONS; handle++) {
    uint64_t size = allocations[handle].size;
    if (size && (uintptr_t)address - allocations[handle].start < size)
      return allocations[handle].start;
  }
  return 0;
}

int map_memory(void *arguments) {
  struct kfd_ioctl_map_memory_to_gpu_args *request = arguments;
  request->n_success = request->n_devices;
  return 0;
}

int unmap_memory(void *arguments) {
  struct kfd_ioctl_unmap_memory_from_gpu_args *request = arguments;
  request->n_success = request->n_devices;
  return 0;
}
