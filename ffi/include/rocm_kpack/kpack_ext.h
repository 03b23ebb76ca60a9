/* SPDX-License-Identifier: MIT */
/* Functions that AMD's librocm_kpack does not have. The rules at the top of kpack.h hold. */
#ifndef ROCM_KPACK_EXT_H
#define ROCM_KPACK_EXT_H

#include "kpack.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Explains the calling thread's latest failure, perhaps in several lines. Never null; empty if
 * nothing has failed. The text lives until the thread fails again or ends. */
KPACK_API const char *kpack_last_error(void);

/* The decoded size of an object, without decoding it. */
KPACK_API kpack_error_t kpack_get_kernel_size(kpack_archive_t archive, const char *key,
                                              const char *target, size_t *size);

/* Decodes an object into `buffer`, which has room for `capacity` bytes. Too little room gives
 * KPACK_ERROR_INVALID_ARGUMENT. After a failure the buffer's contents are unspecified. */
KPACK_API kpack_error_t kpack_read_kernel(kpack_archive_t archive, const char *key,
                                          const char *target, void *buffer, size_t capacity,
                                          size_t *size);

/* Appends the timed steps of later loads to the existing log of a trace, in place of the one that
 * ROCM_KPACK_TRACE_LOG names. Null stops that. A log that does not open is no error. */
KPACK_API void kpack_set_trace_log(const char *path);

#ifdef __cplusplus
}
#endif

#endif
