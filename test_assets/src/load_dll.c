// Loads a DLL made with dll.c, and prints each wrapper's magic and index and what it points at.

#include <stdio.h>
#include <windows.h>

struct Wrapper {
  char magic[4];
  unsigned version;
  const char *marker;
  unsigned long long index;
};

int main(int count, char **arguments) {
  // With its preferred address taken, the DLL must be relocated.
  void *preferred = (void *)0x180000000;
  VirtualAlloc(preferred, 1, MEM_RESERVE, PAGE_NOACCESS);
  HMODULE dll = LoadLibraryA(arguments[1]);
  if (!dll || dll == preferred) return 1;
  const struct Wrapper **wrapper = (const struct Wrapper **)GetProcAddress(dll, "register_all")();
  for (; *wrapper; wrapper++)
    printf("%.4s %u %s\n", (*wrapper)->magic, (unsigned)(*wrapper)->index, (*wrapper)->marker);
  return 0;
}
