// Opens the file in the variable FILE in each way that ROCm's libraries do. A step gives a sum of
// what it read, or -1 if the file did not open.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

#define STEP extern "C" int

extern "C" {
int hipModuleLoad(void **module, const char *path);
int hipModuleUnload(void *module);
int hipModuleGetFunction(void **function, void *module, const char *name);
int hipModuleLaunchKernel(void *function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                          unsigned shared, void *stream, void **arguments, void **extra);
int hipDeviceSynchronize();
}

static const char *path() { return getenv("FILE"); }

template <class Next> static int sum(Next next) {
  unsigned total = 0;
  for (int byte; (byte = next()) >= 0;) total = (31 * total + byte) % 1000003;
  return total;
}

static int sum_of(std::ifstream &in) { return in ? sum([&] { return in.get(); }) : -1; }

STEP by_string(int) {
  std::ifstream in(std::string(path()), std::ios::binary);
  return sum_of(in);
}

STEP by_pointer(int) {
  std::ifstream in(path());
  return sum_of(in);
}

STEP by_open_member(int) {
  std::ifstream in;
  in.open(std::string(path()));
  return sum_of(in);
}

STEP by_buffer(int) {
  std::filebuf buffer;
  return buffer.open(path(), std::ios::in) ? sum([&] { return buffer.sbumpc(); }) : -1;
}

STEP by_fopen(int) {
  FILE *file = fopen(path(), "rb");
  if (!file) return -1;
  int total = sum([&] { return fgetc(file); });
  fclose(file);
  return total;
}

STEP by_descriptor(int) {
  int file = open(path(), O_RDONLY | O_NOFOLLOW);
  if (file < 0) return -1;
  unsigned char byte;
  int total = sum([&] { return read(file, &byte, 1) == 1 ? byte : -1; });
  close(file);
  return total;
}

// The number of the next descriptor, which grows if any is left open.
STEP next_descriptor(int) {
  int file = dup(0);
  close(file);
  return file;
}

// Gives HIP's error.
STEP launch_from_file(int) {
  void *module, *function, *out = nullptr, *arguments[] = {&out};
  if (int error = hipModuleLoad(&module, path())) return error;
  if (int error = hipModuleGetFunction(&function, module, "first")) return error;
  if (int error = hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr))
    return error;
  if (int error = hipDeviceSynchronize()) return error;
  return hipModuleUnload(module);
}

#ifdef UNCAUGHT
STEP by_openat(int) { return openat(AT_FDCWD, path(), O_RDONLY); }
#endif
