// A fat program around any bundle section, for layouts that clang does not produce.
//
//   BUNDLES  the file that holds the section's bytes, in quotes
//   ALIGN    the section's alignment
//   STARTS   the offset in the section that each wrapper points at, as AT(0) AT(4096)
//   STRAY    if defined, one more pointer leads into the section
//
// Wrapper N is registered with one kernel, named by the digit N.
#define TEXT(value) #value
#define QUOTED(macro) TEXT(macro)

__asm__(".pushsection .hip_fatbin, \"a\"\n"
        ".balign " QUOTED(ALIGN) "\n"
        ".globl bundles\n"
        ".type bundles, @object\n"
        "bundles: .incbin \"" BUNDLES "\"\n"
        ".size bundles, . - bundles\n"
        ".popsection");
extern const char bundles[];

#define AT(offset) {0x48495046, 1, bundles + (offset), 0},
__attribute__((section(".hipFatBinSegment"), aligned(8))) static struct {
  unsigned magic, version;
  const char *data;
  unsigned long index;
} wrappers[] = {STARTS};

#ifdef STRAY
const char *stray = bundles + 8;
#endif

void *__hipRegisterFatBinary(const void *wrapper);
void __hipRegisterFunction(void *module, const void *handle, const char *name);
int hipLaunchKernel(const void *handle);

int main(void) {
  static const char names[][2] = {"0", "1", "2", "3", "4", "5", "6", "7"};
  for (unsigned n = 0; n < sizeof wrappers / sizeof *wrappers; ++n) {
    __hipRegisterFunction(__hipRegisterFatBinary(&wrappers[n]), names[n], names[n]);
    if (hipLaunchKernel(names[n])) return 1;
  }
  return 0;
}
