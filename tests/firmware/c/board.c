/* Starting QEMU's mps2-an386, the four memory routines, and reporting by semihosting. */
#include "board.h"

#define PAINT 0xc0de57acu
#define PAINTED_WORDS 4096

extern uint8_t stack_top[], bss_start[], bss_end[];

__asm__(".section .archives, \"a\"\n"
        ".global flash_start, flash_end\n"
        "flash_start: .incbin \"firmware_default.kpack\"\n"
        "flash_end:\n"
        ".text");

void *memmove(void *to, const void *from, size_t size) {
    uint8_t *out = to;
    const uint8_t *in = from;
    if (out < in)
        while (size--) *out++ = *in++;
    else
        while (size--) out[size] = in[size];
    return to;
}

void *memcpy(void *to, const void *from, size_t size) { return memmove(to, from, size); }

void *memset(void *to, int value, size_t size) {
    while (size--) ((uint8_t *)to)[size] = (uint8_t)value;
    return to;
}

int memcmp(const void *left, const void *right, size_t size) {
    const uint8_t *a = left, *b = right;
    for (; size--; a++, b++)
        if (*a != *b) return *a - *b;
    return 0;
}

enum { SYS_OPEN = 1, SYS_WRITE = 5, SYS_EXIT = 0x18, FINISHED = 0x20026, FAILED = 0x20023 };

static uintptr_t semihost(uintptr_t operation, uintptr_t argument) {
    register uintptr_t r0 __asm__("r0") = operation, r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static uintptr_t console;

static void print(const char *text) {
    uintptr_t request[] = {console, (uintptr_t)text, 0};
    while (text[request[2]]) request[2]++;
    semihost(SYS_WRITE, (uintptr_t)request);
}

static void print_hex(const char *name, const char *separator, const uint8_t *bytes, size_t size) {
    print(name);
    print(separator);
    for (; size--; bytes++) {
        static const char digits[] = "0123456789abcdef";
        print((char[]){digits[*bytes >> 4], digits[*bytes & 15], 0});
    }
    print("\n");
}

void print_bytes(const char *name, const uint8_t *bytes, size_t size) {
    print_hex(name, "=", bytes, size);
}

void print_value(const char *name, uint32_t value) {
    value = __builtin_bswap32(value);
    print_hex(name, "=0x", (const uint8_t *)&value, sizeof value);
}

void reset(void) {
    /* Turns the floating-point unit on, as code for this target may use its registers. */
    *(volatile uint32_t *)0xe000ed88 |= 0xf << 20;
    memset(bss_start, 0, bss_end - bss_start);
    console = semihost(SYS_OPEN, (uintptr_t)(const uintptr_t[]){(uintptr_t)":tt", 4, 3});

    volatile uint32_t *top;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (int depth = 1; depth <= PAINTED_WORDS; depth++) top[-depth] = PAINT;
    int32_t status = launch();
    int depth = PAINTED_WORDS;
    while (top[-depth] == PAINT) depth--;

    print_value("stack", 4 * depth);
    print_value("status", status);
    if (status == 0) {
        report();
        print("done\n");
    }
    semihost(SYS_EXIT, status == 0 ? FINISHED : FAILED);
}

__attribute__((section(".vector_table"), used)) static const struct {
    void *stack;
    void (*reset)(void);
} vectors = {stack_top, reset};
