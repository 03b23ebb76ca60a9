/* What the suites of the C API test share. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <rocm_kpack/kpack.h>
#include <rocm_kpack/kpack_ext.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* A failed check is reported and counted, and the suite goes on. */
#define CHECK(condition) check_equal(!!(condition), 1, #condition, __FILE__, __LINE__)
#define EXPECT(call, code) check_equal((call), (code), #call, __FILE__, __LINE__)
void check_equal(long actual, long expected, const char *what, const char *file, int line);
int failure_count(void);

/* Outputs start with these values, which a failing call must leave alone. */
#define UNTOUCHED ((void *)0x5EED)
#define UNTOUCHED_SIZE ((size_t)0x5EED)

#define TARGETS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define PATHS TARGETS

typedef struct {
    uint8_t data[2048];
    size_t size;
} Bytes;

void put(Bytes *bytes, const void *data, size_t size);
void put_byte(Bytes *bytes, unsigned value);
void write_file(const char *path, const void *data, size_t size);

/* An archive with one entry. Fields left at zero give a sound one. */
typedef struct {
    const char *key;
    const char *target;
    const char *content;
    const char *scheme;
    uint64_t ordinal;
    uint64_t declared_size;
    uint64_t checksum;
    uint64_t hole;       /* zero bytes that follow the content, under "none" */
    uint32_t chain_size; /* the frame's length as the chain states it */
    bool bad_frame;
} Archive;

void write_archive(const char *path, Archive archive);

/* `paths` ends with NULL. */
Bytes marker(const char *kernel_name, const char *const *paths);

/* Each returns the call's code, having checked the bytes on success and the outputs on failure. */
int fetch(kpack_archive_t archive, const char *key, const char *target, const char *expected);
int load(kpack_cache_t cache, const void *marker, const char *binary, uint32_t index,
         const char *const *targets, const char *expected);

kpack_cache_t new_cache(void);

/* Archive n is many_gfx<2000 + n>.kpack. It holds its target's name, which NULL expects. */
void write_numbered(int n);
int load_numbered(kpack_cache_t cache, int n, const char *expected);

int descriptor_count(void);

/* Returns the limit that was in force. */
rlim_t set_limit(int resource, rlim_t value);

/* The suites. Each starts in a copy of the standard fixtures. */
void test_open(void);
void test_kernels(void);
void test_extensions(void);
void test_loader(void);
void test_environment(void);
void test_discovery(void);
void test_threads(void);
void test_exhaustion(void);
void test_survival(void);

#endif
