// /dev/kfd and the render nodes: opening, mapping and controlling them.
#include "driver.h"

#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// A device is a memfd with this unlikely size, so it stays one through dup and needs no table.
static const off_t DEVICE_SIZE = 0x6b6664;

bool is_device_path(const char *path) {
  static const char RENDER_NODE[] = "/dev/dri/renderD";
  return !strcmp(path, "/dev/kfd") || !strncmp(path, RENDER_NODE, sizeof RENDER_NODE - 1);
}

int open_device(void) {
  int device = memfd_create("stand-in-device", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (device < 0 || ftruncate(device, DEVICE_SIZE)) return -1;
  return fcntl(device, F_ADD_SEALS, F_SEAL_GROW) ? -1 : device;
}

static bool is_device(int file) {
  struct stat status;
  return file >= 0 && !fstat(file, &status) && status.st_size == DEVICE_SIZE &&
         fcntl(file, F_GET_SEALS) == F_SEAL_GROW;
}

EXPORT void *mmap(void *address, size_t size, int access, int flags, int file, off_t offset) {
  if (!is_device(file)) return REAL(mmap)(address, size, access, flags, file, offset);
  flags = (flags & MAP_FIXED) | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  return REAL(mmap)(address, size, PROT_READ | PROT_WRITE, flags, -1, 0);
}

EXPORT void *mmap64(void *address, size_t size, int access, int flags, int file, off64_t offset) {
  return mmap(address, size, access, flags, file, offset);
}

EXPORT int ioctl(int file, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void *arguments = va_arg(rest, void *);
  va_end(rest);
  if (!is_device(file)) return REAL(ioctl)(file, request, arguments);
  int error = handle_request(request, arguments);
  if (error) errno = error;
  return error ? -1 : 0;
}
