/* SPDX-License-Identifier: MIT */
/* The constants, codes and handles of librocm_kpack. */
#ifndef ROCM_KPACK_TYPES_H
#define ROCM_KPACK_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An archive starts with these bytes, and then its version. */
#define KPACK_MAGIC "KPAK"
#define KPACK_MAGIC_SIZE 4
#define KPACK_CURRENT_VERSION 1

typedef enum kpack_error {
    KPACK_SUCCESS = 0,
    /* A required pointer is null, an index is out of range, or a buffer is too small. */
    KPACK_ERROR_INVALID_ARGUMENT = 1,
    /* Nothing exists at the path. */
    KPACK_ERROR_FILE_NOT_FOUND = 2,
    /* The file is no archive, is damaged, or is past a limit. */
    KPACK_ERROR_INVALID_FORMAT = 3,
    /* The archive's version is not KPACK_CURRENT_VERSION. */
    KPACK_ERROR_UNSUPPORTED_VERSION = 4,
    /* No entry has that key and target. */
    KPACK_ERROR_KERNEL_NOT_FOUND = 5,
    /* An object does not decode to its stated size and checksum. */
    KPACK_ERROR_DECOMPRESSION_FAILED = 6,
    KPACK_ERROR_OUT_OF_MEMORY = 7,
    /* The compression scheme is unknown, or ROCM_KPACK_DISABLE is on. */
    KPACK_ERROR_NOT_IMPLEMENTED = 8,
    /* A file could not be opened or read in full, or the library met a bug of its own. */
    KPACK_ERROR_IO_ERROR = 9,
    /* The archive's table of contents is malformed. */
    KPACK_ERROR_MSGPACK_PARSE_FAILED = 10,
    /* No file maps the address. */
    KPACK_ERROR_PATH_DISCOVERY_FAILED = 11,
    /* The split binary's marker is malformed. */
    KPACK_ERROR_INVALID_METADATA = 12,
    /* The search opened no archive. */
    KPACK_ERROR_ARCHIVE_NOT_FOUND = 13,
    /* The search opened archives, but none for the requested targets. */
    KPACK_ERROR_ARCH_NOT_FOUND = 14
} kpack_error_t;

typedef enum kpack_compression_scheme {
    KPACK_COMPRESSION_NOOP = 0,
    KPACK_COMPRESSION_ZSTD_PER_KERNEL = 1
} kpack_compression_scheme_t;

/* One open archive. */
typedef struct kpack_archive *kpack_archive_t;

/* The loader's settings, and the archives that it has found. */
typedef struct kpack_cache *kpack_cache_t;

/* Gets one target, which lives until the callback returns. Returns false to stop. */
typedef bool (*kpack_arch_callback_t)(const char *target, void *context);

#ifdef __cplusplus
}
#endif

#endif
