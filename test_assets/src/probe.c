// A HIP runtime for programs that cannot load a library. For each wrapper it prints a line with
// the magic, the index and the bytes pointed at, up to the first NUL. It needs no C library.
typedef struct { char magic[4]; unsigned version; const char *data; unsigned long index; } wrapper_t;

long write(int descriptor, const void *bytes, unsigned long size);

const void *__hipRegisterFatBinary(const wrapper_t *wrapper) {
  char index[] = {' ', (char)('0' + wrapper->index), ' '};
  write(1, wrapper->magic, sizeof wrapper->magic);
  write(1, index, sizeof index);
  for (const char *byte = wrapper->data; *byte; ++byte) write(1, byte, 1);
  write(1, "\n", 1);
  return wrapper;
}

void __hipUnregisterFatBinary(void) {}
void __hipRegisterFunction(void) {}
int __hipPushCallConfiguration(void) { return 0; }
int __hipPopCallConfiguration(void) { return 0; }
int hipLaunchKernel(void) { return 0; }
