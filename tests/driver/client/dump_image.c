// dump_image OBJECT IMAGE GPU [EXTERNAL=ADDRESS | KERNEL.kd]...
//
// Loads OBJECT with the HSA runtime on the GPU with that index, and writes its memory to IMAGE.
// Prints the GPU's ISA, the base and each kernel object's address, one a line.
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ven_amd_loader.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) check(call, #call)

static void check(hsa_status_t status, const char *call) {
  if (status == HSA_STATUS_SUCCESS || status == HSA_STATUS_INFO_BREAK) return;
  fprintf(stderr, "status %#x from %s\n", status, call);
  exit(1);
}

static void require(int holds, const char *what) {
  if (holds) return;
  fprintf(stderr, "cannot use %s\n", what);
  exit(2);
}

static hsa_agent_t gpu;

static hsa_status_t pick_gpu(hsa_agent_t agent, void *to_skip) {
  hsa_device_type_t type;
  CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  if (type == HSA_DEVICE_TYPE_GPU && (*(int *)to_skip)-- == 0) gpu = agent;
  return HSA_STATUS_SUCCESS;
}

static hsa_status_t print_isa(hsa_isa_t isa, void *unused) {
  char name[256] = {0};
  CHECK(hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, name));
  puts(name);
  return HSA_STATUS_INFO_BREAK;
}

static void define_externals(hsa_executable_t executable, char **names) {
  for (; *names; names++) {
    char name[256];
    uintptr_t address;
    if (sscanf(*names, "%255[^=]=%" SCNuPTR, name, &address) == 2)
      CHECK(hsa_executable_agent_global_variable_define(executable, gpu, name, (void *)address));
  }
}

static void dump(hsa_loaded_code_object_t loaded, const char *path) {
  hsa_ven_amd_loader_1_01_pfn_t loader;
  CHECK(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof loader, &loader));
  uint64_t base, size;
  CHECK(loader.hsa_ven_amd_loader_loaded_code_object_get_info(
      loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE, &base));
  CHECK(loader.hsa_ven_amd_loader_loaded_code_object_get_info(
      loaded, HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE, &size));
  FILE *image = fopen(path, "wb");
  require(image && fwrite((void *)base, 1, size, image) == size && !fclose(image), path);
  printf("%" PRIu64 "\n", base);
}

static void print_kernels(hsa_executable_t executable, char **names) {
  for (; *names; names++) {
    if (strchr(*names, '=')) continue;
    hsa_executable_symbol_t symbol;
    uint64_t address;
    CHECK(hsa_executable_get_symbol_by_name(executable, *names, &gpu, &symbol));
    CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &address));
    printf("%" PRIu64 "\n", address);
  }
}

int main(int argc, char **argv) {
  require(argc >= 4, "these arguments");
  int object = open(argv[1], O_RDONLY), to_skip = atoi(argv[3]);
  require(object >= 0, argv[1]);
  CHECK(hsa_init());
  CHECK(hsa_iterate_agents(pick_gpu, &to_skip));
  require(gpu.handle != 0, "that GPU");
  CHECK(hsa_agent_iterate_isas(gpu, print_isa, NULL));

  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  hsa_loaded_code_object_t loaded;
  CHECK(hsa_code_object_reader_create_from_file(object, &reader));
  CHECK(hsa_executable_create_alt(HSA_PROFILE_FULL, 0, NULL, &executable));
  define_externals(executable, argv + 4);
  CHECK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, &loaded));
  CHECK(hsa_executable_freeze(executable, NULL));
  dump(loaded, argv[2]);
  print_kernels(executable, argv + 4);

  CHECK(hsa_executable_destroy(executable));
  CHECK(hsa_code_object_reader_destroy(reader));
  CHECK(hsa_shut_down());
  return 0;
}
