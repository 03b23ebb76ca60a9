// Sends the driver's sysfs paths to the folder in STANDIN_TOPOLOGY, and its devices to devices.c.
#include "driver.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const TOPOLOGIES[] = {
    "/sys/devices/virtual/kfd/kfd/topology",
    "/sys/class/kfd/kfd/topology",
};

static const char *redirect(const char *path, char moved[PATH_MAX]) {
  const char *folder = getenv("STANDIN_TOPOLOGY");
  if (!path || !folder) return path;
  // To stat and access, a device is a character device that anyone may use.
  if (is_device_path(path)) return "/dev/null";
  for (size_t i = 0; i < sizeof TOPOLOGIES / sizeof *TOPOLOGIES; i++) {
    size_t length = strlen(TOPOLOGIES[i]);
    if (strncmp(path, TOPOLOGIES[i], length) || (path[length] && path[length] != '/')) continue;
    snprintf(moved, PATH_MAX, "%s%s", folder, path + length);
    return moved;
  }
  return path;
}

#define MOVED redirect(path, (char[PATH_MAX]){0})

static int open_file(int folder, const char *path, int flags, mode_t mode) {
  return is_device_path(path) ? open_device() : REAL(openat)(folder, MOVED, flags, mode);
}

#define OPEN(name, folder, ...)                                           \
  EXPORT int name(__VA_ARGS__, int flags, ...) {                          \
    va_list rest;                                                         \
    va_start(rest, flags);                                                \
    bool has_mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;  \
    mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;                    \
    va_end(rest);                                                         \
    return open_file(folder, path, flags, mode);                          \
  }

OPEN(open, AT_FDCWD, const char *path)
OPEN(open64, AT_FDCWD, const char *path)
OPEN(openat, folder, int folder, const char *path)
OPEN(openat64, folder, int folder, const char *path)

// What _FORTIFY_SOURCE makes of an open with two arguments.
EXPORT int __open_2(const char *path, int flags) { return open_file(AT_FDCWD, path, flags, 0); }
EXPORT int __open64_2(const char *path, int flags) { return open_file(AT_FDCWD, path, flags, 0); }

#define FORWARD(result, name, parameters, arguments) \
  EXPORT result name parameters { return REAL(name) arguments; }

FORWARD(FILE *, fopen, (const char *path, const char *mode), (MOVED, mode))
FORWARD(FILE *, fopen64, (const char *path, const char *mode), (MOVED, mode))
FORWARD(DIR *, opendir, (const char *path), (MOVED))
FORWARD(int, access, (const char *path, int mode), (MOVED, mode))
FORWARD(int, euidaccess, (const char *path, int mode), (MOVED, mode))
FORWARD(int, faccessat, (int at, const char *path, int mode, int flags), (at, MOVED, mode, flags))
FORWARD(int, stat, (const char *path, struct stat *out), (MOVED, out))
FORWARD(int, stat64, (const char *path, struct stat64 *out), (MOVED, out))
FORWARD(int, lstat, (const char *path, struct stat *out), (MOVED, out))
FORWARD(int, lstat64, (const char *path, struct stat64 *out), (MOVED, out))
FORWARD(int, fstatat, (int at, const char *path, struct stat *out, int flags),
        (at, MOVED, out, flags))
FORWARD(int, fstatat64, (int at, const char *path, struct stat64 *out, int flags),
        (at, MOVED, out, flags))
FORWARD(int, statx, (int at, const char *path, int flags, unsigned mask, struct statx *out),
        (at, MOVED, flags, mask, out))
