/* What board.c and launch.c give each other. There is no C library. */
#include <stddef.h>
#include <stdint.h>

extern uint8_t flash_start[], flash_end[];

void *memcpy(void *to, const void *from, size_t size);
int memcmp(const void *left, const void *right, size_t size);
void print_value(const char *name, uint32_t value);
void print_bytes(const char *name, const uint8_t *bytes, size_t size);

int32_t launch(void);
void report(void);
