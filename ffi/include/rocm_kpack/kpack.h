/* SPDX-License-Identifier: MIT */
/* Reads GPU code objects from .kpack archives.
 *
 * Pointers are required unless a comment says otherwise; a null one gives
 * KPACK_ERROR_INVALID_ARGUMENT. The void functions accept null. A failure leaves the outputs as
 * they were. Any number of threads may share a handle until one of them closes or destroys it. */
#ifndef ROCM_KPACK_H
#define ROCM_KPACK_H

#include "kpack_export.h"
#include "kpack_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Opens an archive and checks its table of contents. No object is read yet. */
KPACK_API kpack_error_t kpack_open(const char *path, kpack_archive_t *archive);
KPACK_API void kpack_close(kpack_archive_t archive);

/* The targets that the archive declares, in file order. A name lives until kpack_close. */
KPACK_API kpack_error_t kpack_get_architecture_count(kpack_archive_t archive, size_t *count);
KPACK_API kpack_error_t kpack_get_architecture(kpack_archive_t archive, size_t index,
                                               const char **name);

/* The archive's keys, such as "lib/libfoo.so#0", in byte order. A name lives until kpack_close. */
KPACK_API kpack_error_t kpack_get_binary_count(kpack_archive_t archive, size_t *count);
KPACK_API kpack_error_t kpack_get_binary(kpack_archive_t archive, size_t index, const char **name);

/* Decodes the object with exactly this key and target. The buffer comes from malloc, may outlive
 * the archive, and is released with kpack_free_kernel. */
KPACK_API kpack_error_t kpack_get_kernel(kpack_archive_t archive, const char *key,
                                         const char *target, void **data, size_t *size);
KPACK_API void kpack_free_kernel(void *data);

/* Calls back with each target of the archive at `path`, until the callback returns false, which
 * is still a success. `context` may be null. */
KPACK_API kpack_error_t kpack_enumerate_architectures(const char *path,
                                                      kpack_arch_callback_t callback,
                                                      void *context);

/* Makes a cache. It reads ROCM_KPACK_PATH, ROCM_KPACK_PATH_PREFIX, ROCM_KPACK_DISABLE and
 * ROCM_KPACK_DEBUG now, and never again. */
KPACK_API kpack_error_t kpack_cache_create(kpack_cache_t *cache);
KPACK_API void kpack_cache_destroy(kpack_cache_t cache);

/* Names the file that maps `address`, code or data. `capacity` counts the closing NUL. `offset`,
 * which may be null, gets the address's place in that file. */
KPACK_API kpack_error_t kpack_discover_binary_path(const void *address, char *buffer,
                                                   size_t capacity, size_t *offset);

/* Loads bundle `index` of the split binary at `binary`, for the first target that has code.
 *
 * `marker` is the MessagePack map that the binary carries; no byte past its end is read. `targets`
 * has `count` items, at least one, best first; null items are skipped. A target also matches code
 * built for a subset of its features. Generic targets match only if they are listed.
 *
 * The buffer comes from malloc, may outlive the cache, and is released with
 * kpack_free_code_object. */
KPACK_API kpack_error_t kpack_load_code_object(kpack_cache_t cache, const void *marker,
                                               const char *binary, uint32_t index,
                                               const char *const *targets, size_t count,
                                               void **data, size_t *size);
KPACK_API void kpack_free_code_object(void *data);

#ifdef __cplusplus
}
#endif

#endif
