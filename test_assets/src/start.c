// Starts a program on aarch64, ppc64le or riscv64 Linux with no C library, and relocates it as
// the dynamic loader would.
#pragma GCC visibility push(hidden)
typedef unsigned long word;
enum { DT_RELA = 7, DT_RELASZ = 8, DT_RELRSZ = 35, DT_RELR = 36, TAGS };

extern char __ehdr_start[];
extern word _DYNAMIC[];
extern void (*__init_array_start[])(void), (*__init_array_end[])(void);
int main(void);

// In place of a C library's notes and tables: something that can make way for a program header.
__attribute__((section(".note.room"), aligned(8), used)) static const unsigned note[128] = {
    4, sizeof note - 16, 1};

#if defined(__aarch64__)
enum { WRITE = 64, EXIT = 93 };
#define TRAP "svc 0"
#define NUMBER "x8"
#define FIRST "x0"
#define SECOND "x1"
#define THIRD "x2"
#define CLOBBERS "memory"
#elif defined(__riscv)
enum { WRITE = 64, EXIT = 93 };
#define TRAP "ecall"
#define NUMBER "a7"
#define FIRST "a0"
#define SECOND "a1"
#define THIRD "a2"
#define CLOBBERS "memory"
#elif defined(__powerpc64__)
enum { WRITE = 4, EXIT = 1 };
#define TRAP "sc"
#define NUMBER "r0"
#define FIRST "r3"
#define SECOND "r4"
#define THIRD "r5"
#define CLOBBERS "memory", "cr0", "ctr", "xer", "r6", "r7", "r8", "r9", "r10", "r11", "r12"
#endif

static long system_call(long n, long a, long b, long c) {
  register long number __asm__(NUMBER) = n, first __asm__(FIRST) = a;
  register long second __asm__(SECOND) = b, third __asm__(THIRD) = c;
  __asm__ volatile(TRAP : "+r"(number), "+r"(first), "+r"(second), "+r"(third) : : CLOBBERS);
  return first;
}

long write(int descriptor, const void *bytes, word size) {
  return system_call(WRITE, descriptor, (long)bytes, (long)size);
}

int atexit(void (*handler)(void)) { return 0; }

#ifdef RELOCATE
static word tags[TAGS];

// A static PIE has relative relocations only.
static void relocate(word base) {
  for (word *entry = _DYNAMIC; entry[0]; entry += 2)
    if (entry[0] < TAGS) tags[entry[0]] = entry[1];

  word *rela = (word *)(base + tags[DT_RELA]);
  for (word i = 0; i < tags[DT_RELASZ] / 8; i += 3) *(word *)(base + rela[i]) = base + rela[i + 2];

  word *relr = (word *)(base + tags[DT_RELR]), *place = 0;
  for (word i = 0; i < tags[DT_RELRSZ] / 8; ++i) {
    if (relr[i] % 2 == 0) {
      place = (word *)(base + relr[i]);
      *place++ += base;
    } else {
      for (int bit = 1; bit < 64; ++bit, ++place)
        if (relr[i] >> bit & 1) *place += base;
    }
  }
}
#endif

void _start(void) {
#ifdef RELOCATE
  relocate((word)__ehdr_start);
#endif
  for (void (**init)(void) = __init_array_start; init < __init_array_end; ++init) (*init)();
  system_call(EXIT, main(), 0, 0);
}
