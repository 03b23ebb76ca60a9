// Makes a DLL of the kernels, with no C library and no HIP. It keeps each wrapper that registers.

typedef void (*Constructor)(void);
__attribute__((section(".CRT$XCA"))) const Constructor before_constructors = 0;
__attribute__((section(".CRT$XCZ"))) const Constructor after_constructors = 0;

static const void *wrappers[16];
static int count;

int _fltused;
int atexit(void (*function)(void)) { return 0; }
int hipLaunchKernel() { return 0; }
int __hipPushCallConfiguration() { return 0; }
int __hipPopCallConfiguration() { return 0; }
void __hipRegisterFunction() {}
void __hipUnregisterFatBinary() {}

void *__hipRegisterFatBinary(const void *wrapper) {
  wrappers[count] = wrapper;
  return &wrappers[count++];
}

// Starts every translation unit, and returns their wrappers. A null pointer ends the list.
__declspec(dllexport) const void **register_all(void) {
  const Constructor *volatile at = &before_constructors;
  for (; at != &after_constructors; at++)
    if (*at) (*at)();
  return wrappers;
}
