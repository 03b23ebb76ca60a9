// Kernels of loaded code objects. None runs: each dispatch adds a line to the file in
// STANDIN_DISPATCH_LOG, with the GPU's number, the kernel's name and a hash of what would run.
// The file in STANDIN_PACKET_LOG gets the name, and the packet and the arguments in hex.
// While the file in STANDIN_HOLD exists, these kernels stay in their queues.
#include "driver.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PAGE = 4096 };

struct descriptor {
  uint32_t group_size, private_size, kernarg_size, reserved;
  int64_t code_offset;
  uint8_t registers[40];
};
_Static_assert(sizeof(struct descriptor) == 64, "a kernel descriptor");

// The loaded image around a descriptor. Null for the HSA runtime's own kernels, which have none.
static const char *find_image(const void *descriptor) {
  uintptr_t start = device_allocation_start(descriptor);
  if (!start) return NULL;
  for (uintptr_t page = (uintptr_t)descriptor / PAGE * PAGE; page >= start; page -= PAGE)
    if (!memcmp((void *)page, ELFMAG, SELFMAG)) return (void *)page;
  return NULL;
}

static const Elf64_Phdr *find_segment(const char *image, Elf64_Addr address) {
  const Elf64_Ehdr *header = (void *)image;
  const Elf64_Phdr *segments = (void *)(image + header->e_phoff);
  for (const Elf64_Phdr *segment = segments; segment < segments + header->e_phnum; segment++)
    if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz) return segment;
  fputs("stand-in driver: a kernel lies in no segment\n", stderr);
  abort();
}

// The table that a tag of the dynamic section points at.
static const void *find_table(const char *image, Elf64_Sxword tag) {
  const Elf64_Ehdr *header = (void *)image;
  const Elf64_Phdr *segments = (void *)(image + header->e_phoff);
  for (unsigned i = 0; i < header->e_phnum; i++) {
    if (segments[i].p_type != PT_DYNAMIC) continue;
    for (const Elf64_Dyn *entry = (void *)(image + segments[i].p_vaddr); entry->d_tag; entry++)
      if (entry->d_tag == tag) return image + entry->d_un.d_ptr;
  }
  fprintf(stderr, "stand-in driver: a loaded image lacks dynamic tag %" PRId64 "\n", tag);
  abort();
}

static uint32_t count_symbols(const char *image) {
  return ((const uint32_t *)find_table(image, DT_HASH))[1];
}

static const Elf64_Sym *find_function(const char *image, const char *code) {
  const Elf64_Sym *symbols = find_table(image, DT_SYMTAB);
  uint32_t count = count_symbols(image);
  for (const Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++)
    if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && image + symbol->st_value == code)
      return symbol;
  fputs("stand-in driver: a descriptor points at no function\n", stderr);
  abort();
}

// Tensile's kernels are written in assembly and state no size. Such a kernel ends at the next one's
// entry, or with its segment.
static size_t code_size(const char *image, const Elf64_Sym *function) {
  if (function->st_size) return function->st_size;
  const Elf64_Phdr *segment = find_segment(image, function->st_value);
  Elf64_Addr end = segment->p_vaddr + segment->p_memsz;
  const Elf64_Sym *symbols = find_table(image, DT_SYMTAB);
  uint32_t count = count_symbols(image);
  for (const Elf64_Sym *next = symbols; next < symbols + count; next++)
    if (ELF64_ST_TYPE(next->st_info) == STT_FUNC && next->st_value > function->st_value &&
        next->st_value < end)
      end = next->st_value;
  return end - function->st_value;
}

static uint64_t fnv1a(uint64_t hash, const void *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
  return hash;
}

// One write to a file in append mode, so that the lines of several queues do not mix.
__attribute__((format(printf, 2, 3))) static void append(const char *log, const char *format, ...) {
  char *line;
  va_list values;
  va_start(values, format);
  int length = vasprintf(&line, format, values);
  va_end(values);
  int file = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (length < 0 || file < 0 || write(file, line, length) != length) abort();
  close(file);
  free(line);
}

static char *hex(const void *bytes, size_t size) {
  char *text = calloc(2 * size + 1, 1);
  if (!text) abort();
  for (size_t i = 0; i < size; i++) sprintf(text + 2 * i, "%02x", ((const uint8_t *)bytes)[i]);
  return text;
}

static void log_packet(const char *log, const char *name, const struct packet *packet) {
  const struct descriptor *descriptor = packet->descriptor;
  char *bytes = hex(packet, sizeof *packet);
  char *arguments = hex(packet->arguments, descriptor->kernarg_size);
  append(log, "%s %s %s\n", name, bytes, arguments);
  free(bytes);
  free(arguments);
}

bool is_held(const void *descriptor) {
  const char *hold = getenv("STANDIN_HOLD");
  return hold && !access(hold, F_OK) && find_image(descriptor);
}

bool dispatch_loaded_kernel(unsigned gpu, const struct packet *packet) {
  static const char HIPS_OWN[] = "__amd_rocclr_";
  const struct descriptor *descriptor = packet->descriptor;
  const char *image = find_image(descriptor);
  if (!image) return false;
  const char *log = getenv("STANDIN_DISPATCH_LOG"), *packet_log = getenv("STANDIN_PACKET_LOG");
  if (!log && !packet_log) return true;

  const char *code = (const char *)descriptor + descriptor->code_offset;
  const Elf64_Sym *function = find_function(image, code);
  const char *name = (const char *)find_table(image, DT_STRTAB) + function->st_name;
  if (!strncmp(name, HIPS_OWN, sizeof HIPS_OWN - 1)) return true;
  uint64_t hash = fnv1a(0xcbf29ce484222325, descriptor, sizeof *descriptor);
  hash = fnv1a(hash, code, code_size(image, function));
  if (log) append(log, "%u %s %016" PRIx64 "\n", gpu, name, hash);
  if (packet_log) log_packet(packet_log, name, packet);
  return true;
}
