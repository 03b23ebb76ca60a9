/* SPDX-License-Identifier: MIT */
/* How the library's functions are linked. Define ROCM_KPACK_STATIC for the static library. */
#ifndef ROCM_KPACK_EXPORT_H
#define ROCM_KPACK_EXPORT_H

#if defined(ROCM_KPACK_STATIC)
#define KPACK_API
#elif defined(_WIN32)
#define KPACK_API __declspec(dllimport)
#elif defined(__GNUC__)
#define KPACK_API __attribute__((visibility("default")))
#else
#define KPACK_API
#endif

#endif
