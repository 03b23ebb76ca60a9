// A stand-in for the HIP runtime. It finds code objects as HIP does, and in place of running a
// kernel prints one line: "NAME: fat", "NAME: index N, SIZE bytes" or "NAME: index N, error CODE".
//
//   STANDIN_KPACK   the librocm_kpack to load
//   STANDIN_ISA     the device's ISAs, best first, separated by commas
//   STANDIN_OUTPUT  optional: a folder that gets each launched kernel's code object, as NAME
#define _POSIX_C_SOURCE 200809L
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FAT = 0x48495046, PACKED = 0x4B504948, MOST = 16, PATH_SIZE = 4096 };

typedef struct { uint32_t magic, version; const void *data; uint64_t index; } wrapper_t;
typedef struct { const wrapper_t *wrapper; void *code; size_t size; int error; } module_t;

static struct { const void *handle; const char *name; module_t *module; } kernels[MOST];
static size_t kernel_count;

static void die(const char *what, const char *detail) {
  fprintf(stderr, "stand-in HIP runtime: %s: %s\n", what, detail);
  exit(70);
}

static const char *setting(const char *name) {
  const char *value = getenv(name);
  if (!value) die("not set", name);
  return value;
}

static void *kpack(const char *name) {
  static void *library;
  if (!library) library = dlopen(setting("STANDIN_KPACK"), RTLD_NOW);
  void *function = library ? dlsym(library, name) : NULL;
  if (!function) die(name, dlerror());
  return function;
}

static int load(module_t *module) {
  int (*create)(void **) = kpack("kpack_cache_create");
  int (*discover)(const void *, char *, size_t, size_t *) = kpack("kpack_discover_binary_path");
  int (*fetch)(void *, const void *, const char *, uint32_t, const char *const *, size_t, void **,
               size_t *) = kpack("kpack_load_code_object");
  static void *cache;
  char path[PATH_SIZE];
  int error = cache ? 0 : create(&cache);
  if (!error) error = discover(module->wrapper, path, sizeof path, NULL);
  if (error) return error;

  char *list = strdup(setting("STANDIN_ISA"));
  const char *isas[MOST];
  size_t count = 0;
  for (char *isa = strtok(list, ","); isa && count < MOST; isa = strtok(NULL, ","))
    isas[count++] = isa;
  error = fetch(cache, module->wrapper->data, path, (uint32_t)module->wrapper->index, isas, count,
                &module->code, &module->size);
  free(list);
  return error;
}

static void save(const char *name, const module_t *module) {
  const char *folder = getenv("STANDIN_OUTPUT");
  if (!folder) return;
  char path[PATH_SIZE];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "wb");
  if (!file || fwrite(module->code, 1, module->size, file) != module->size || fclose(file))
    die("cannot write", path);
}

module_t *__hipRegisterFatBinary(const wrapper_t *wrapper) {
  if (wrapper->version != 1 || (wrapper->magic != FAT && wrapper->magic != PACKED))
    die("bad wrapper", "unknown magic or version");
  module_t *module = calloc(1, sizeof *module);
  module->wrapper = wrapper;
  if (wrapper->magic == PACKED) module->error = load(module);
  return module;
}

void __hipUnregisterFatBinary(module_t *module) {
  if (module->code) ((void (*)(void *))kpack("kpack_free_code_object"))(module->code);
  free(module);
}

// Clang passes six more arguments, which HIP ignores too.
void __hipRegisterFunction(module_t *module, const void *handle, const char *name) {
  if (kernel_count == MOST) die("too many kernels", name);
  kernels[kernel_count].handle = handle;
  kernels[kernel_count].name = name;
  kernels[kernel_count++].module = module;
}

int __hipPushCallConfiguration(void) { return 0; }
int __hipPopCallConfiguration(void) { return 0; }

int hipLaunchKernel(const void *handle) {
  size_t i = 0;
  while (i < kernel_count && kernels[i].handle != handle) ++i;
  if (i == kernel_count) die("bad launch", "the kernel is not registered");
  const char *name = kernels[i].name;
  const module_t *module = kernels[i].module;
  unsigned index = (unsigned)module->wrapper->index;
  if (module->wrapper->magic == FAT) {
    printf("%s: fat\n", name);
  } else if (module->error) {
    printf("%s: index %u, error %d\n", name, index, module->error);
  } else {
    printf("%s: index %u, %zu bytes\n", name, index, module->size);
    save(name, module);
  }
  return module->error;
}
