/* SPDX-License-Identifier: MIT */
/* libkpack_core.a: from a kpack archive to a dispatch packet, with no heap and no operating system.
 *
 * - The caller lends all memory. Nothing needs to be freed, and the library has no state of its own.
 * - A struct that a function fills points into what it was made from, so that must stay in place
 *   and unchanged. It may be copied. Leave its `opaque` part alone.
 * - Zeros are an empty struct, which is refused, and a failed call leaves its result empty.
 * - A null pointer is KPACK_CORE_INVALID_ARGUMENT, unless a comment allows it or its size is 0.
 * - A buffer that a call writes must not overlap anything else that the call uses.
 * - Two threads may share anything but an archive and a workspace.
 */
#ifndef ROCM_KPACK_CORE_H
#define ROCM_KPACK_CORE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Not an enum type, whose size depends on the compiler's flags. A later release may add values. */
typedef int32_t kpack_core_status_t;
enum {
    KPACK_CORE_OK = 0,
    /* Also for a zstd archive with no workspace. */
    KPACK_CORE_INVALID_ARGUMENT = 1,
    /* Lend more. The entry, the object and the kernel each tell their size beforehand. */
    KPACK_CORE_BUFFER_TOO_SMALL = 2,
    KPACK_CORE_READ_FAILED = 3,
    KPACK_CORE_NOT_AN_ARCHIVE = 4,
    /* Check that you gave the exact length of the archive, and then write the archive again. */
    KPACK_CORE_DAMAGED_ARCHIVE = 5,
    KPACK_CORE_UNSUPPORTED = 6,
    /* A size is past what the CPU can address; nothing wraps around. */
    KPACK_CORE_TOO_LARGE = 7,
    /* Use the key as `kpack list` shows it, with its `#0`. */
    KPACK_CORE_NO_SUCH_KEY = 8,
    /* Name the GPU in lower case and with each feature that it has: code for `gfx90a:xnack-` does
     * not suit a bare `gfx90a`. Otherwise pack code for it, or for its generic target. */
    KPACK_CORE_NO_CODE_FOR_GPU = 9,
    KPACK_CORE_BAD_CODE_OBJECT = 10,
    /* Give the symbol an address. Each one that a relocation names needs one, even if it is weak.
     * */
    KPACK_CORE_UNRESOLVED_SYMBOL = 11,
    /* Align the base to the object's alignment, normally 4 KiB, and the argument buffer to the
     * kernel's, at least 16. */
    KPACK_CORE_BAD_ADDRESS = 12,
    KPACK_CORE_NO_SUCH_KERNEL = 13,
    /* Pass each argument that is not hidden, with its exact size. A pointer has 8 bytes. */
    KPACK_CORE_ARGUMENT_COUNT = 14,
    KPACK_CORE_ARGUMENT_SIZE = 15,
    /* Give 1 for an unused dimension, and fewer than 2^32 work-items in each. gfx12 takes at most
     * 65,536 groups along y and z. */
    KPACK_CORE_BAD_GRID = 16,
    /* Use a group that the kernel was compiled for. */
    KPACK_CORE_GROUP_TOO_LARGE = 17,
    KPACK_CORE_REQUIRED_GROUP_SIZE = 18,
    /* Ask for less dynamic LDS, or raise `lds_limit` if the GPU has more than 64 KiB. */
    KPACK_CORE_LDS_TOO_LARGE = 19,
    /* Put the service's address, or the size of your queue's scratch, in the launch. kpack
     * implements none of them. */
    KPACK_CORE_NEEDS_PRINTF = 20,
    KPACK_CORE_NEEDS_HOSTCALL = 21,
    KPACK_CORE_NEEDS_HEAP = 22,
    KPACK_CORE_NEEDS_SCRATCH = 23,
    KPACK_CORE_NEEDS_DYNAMIC_STACK = 24,
    KPACK_CORE_NEEDS_QUEUE = 25,
    KPACK_CORE_NEEDS_APERTURES = 26,
    KPACK_CORE_NEEDS_DEFAULT_QUEUE = 27,
    KPACK_CORE_NEEDS_COMPLETION_ACTION = 28
};

/* What a status means, in words. Never null. */
const char *kpack_core_status_text(kpack_core_status_t status);

/* Text in an archive or a code object. It does NOT end with a NUL. */
typedef struct {
    const char *start;
    size_t length;
} kpack_core_text_t;

/* ---- Archives ---- */

typedef struct {
    uint64_t opaque[48];
} kpack_core_archive_t;

/* Opens an archive in memory or in mapped flash. `size` must be exact, without padding. */
kpack_core_status_t kpack_core_open_memory(const void *bytes, size_t size,
                                           kpack_core_archive_t *archive);

/* Fills all of `buffer` from `offset` in the archive, and returns 0; anything else is a failure.
 * Offsets come in any order, and have no alignment. */
typedef int (*kpack_core_read_t)(void *context, uint64_t offset, void *buffer, size_t size);

/* Opens an archive of exactly `size` bytes that `read` supplies, and keeps its table of contents in
 * `toc`. `*toc_size` is the room there. It becomes the size that is needed, also when the status is
 * KPACK_CORE_BUFFER_TOO_SMALL. `context` may be null. */
kpack_core_status_t kpack_core_open(kpack_core_read_t read, void *context, uint64_t size, void *toc,
                                    size_t *toc_size, kpack_core_archive_t *archive);

typedef struct {
    kpack_core_text_t target; /* What it was built for, such as gfx11-generic. */
    size_t buffer_size;       /* What kpack_core_decode needs. */
    uint64_t opaque[16];
} kpack_core_entry_t;

/* Picks the entry with this key that suits the GPU best. State each feature that the GPU has, as in
 * "gfx90a:sramecc+:xnack-". */
kpack_core_status_t kpack_core_pick(kpack_core_archive_t *archive, const char *key, const char *gpu,
                                    kpack_core_entry_t *entry);

/* Room for the zstd decoder, whatever the object's size. It needs no initial value, and is free for
 * other uses between calls. */
typedef struct {
    uint64_t opaque[1536];
} kpack_core_workspace_t;

/* Decodes an entry of this archive, and verifies its checksum if it has one. `*bytes` is then
 * `buffer`, or for an uncompressed archive in memory a place in the archive. Only zstd needs
 * `workspace`; otherwise it may be null. */
kpack_core_status_t kpack_core_decode(kpack_core_archive_t *archive, const kpack_core_entry_t *entry,
                                      void *buffer, size_t capacity,
                                      kpack_core_workspace_t *workspace, const void **bytes,
                                      size_t *size);

/* ---- Code objects ---- */

typedef struct {
    uint64_t image_size; /* What kpack_core_place needs. */
    uint64_t alignment;  /* The image's base must be a multiple of this. */
    uint32_t version;    /* 4, 5 or 6. */
    uint64_t opaque[24];
} kpack_core_object_t;

/* Checks a code object, from kpack_core_decode or from anywhere else. */
kpack_core_status_t kpack_core_parse(const void *bytes, size_t size, kpack_core_object_t *object);

/* Stores the GPU address of a symbol that the object takes from outside, and returns 0; anything
 * else means that there is none. `name` does not end with a NUL. */
typedef int (*kpack_core_resolve_t)(void *context, const char *name, size_t length,
                                    uint64_t *address);

/* Writes the image that belongs at `base` in the GPU's address space to `image`. It fails unless the
 * GPU can run the object. `resolve` and `context` may be null. */
kpack_core_status_t kpack_core_place(const kpack_core_object_t *object, const char *gpu,
                                     uint64_t base, void *image, size_t capacity,
                                     kpack_core_resolve_t resolve, void *context);

enum { KPACK_CORE_KERNEL_NORMAL = 0, KPACK_CORE_KERNEL_INIT = 1, KPACK_CORE_KERNEL_FINI = 2 };

typedef struct {
    kpack_core_text_t name;
    uint32_t kind;              /* Run INIT kernels after placing, and FINI ones before unloading. */
    uint32_t kernarg_size;      /* What kpack_core_dispatch needs. */
    uint32_t kernarg_alignment; /* The argument buffer's address must be a multiple of this. */
    uint32_t group_size;        /* Fixed LDS bytes of a group. */
    uint32_t private_size;      /* Fixed scratch bytes of a work-item. */
    uint32_t max_workgroup_size;
    uint64_t descriptor; /* Its offset in the image. The base plus this is the kernel object. */
    uint64_t opaque[24];
} kpack_core_kernel_t;

/* Finds a kernel by its name, as the compiler mangled it. */
kpack_core_status_t kpack_core_find_kernel(const kpack_core_object_t *object, const char *name,
                                           kpack_core_kernel_t *kernel);

/* The kernel at `index`, from 0. Past the last it is KPACK_CORE_NO_SUCH_KERNEL. */
kpack_core_status_t kpack_core_kernel_at(const kpack_core_object_t *object, size_t index,
                                         kpack_core_kernel_t *kernel);

/* ---- Dispatch ---- */

/* The services that a kernel may need: each is an index into `services` below. */
enum {
    KPACK_CORE_PRINTF = 0,
    KPACK_CORE_HOSTCALL = 1,
    KPACK_CORE_HEAP = 2,
    KPACK_CORE_QUEUE = 3,
    KPACK_CORE_DEFAULT_QUEUE = 4,
    KPACK_CORE_COMPLETION_ACTION = 5,
    KPACK_CORE_MULTIGRID_SYNC = 6,
    KPACK_CORE_PRIVATE_APERTURE = 7, /* Only gfx8 needs the apertures. */
    KPACK_CORE_SHARED_APERTURE = 8
};

/* In place of a service's address: launch with a null pointer. A compiler lists a service whenever
 * it cannot prove it unused, as at -O0. */
#define KPACK_CORE_NULL_SERVICE UINT64_MAX

/* Start from zeros, and set at least `groups` and `group_size`. */
typedef struct {
    uint32_t groups[3];     /* HIP's gridDim. An unused dimension is 1. */
    uint32_t group_size[3]; /* HIP's blockDim. An unused dimension is 1. */
    uint32_t dimensions;    /* 0 stands for 3, which HIP states for every grid. */
    uint32_t dynamic_lds;   /* LDS bytes of a group, beyond the kernel's fixed ones. */
    uint32_t lds_limit;     /* What the GPU can give a group. 0 stands for 64 KiB. */
    uint32_t scratch;       /* The scratch bytes that the queue can give each work-item. */
    uint32_t dynamic_stack; /* Those to take for a kernel with a dynamic stack. */
    uint64_t completion_signal;
    uint64_t services[16]; /* GPU addresses. 0 is a service that is not supplied. */
} kpack_core_launch_t;

/* One argument. For a pointer, `value` points to the 8 bytes of its GPU address. */
typedef struct {
    const void *value;
    size_t size;
} kpack_core_argument_t;

/* Fills the kernel's argument buffer, hidden arguments too, and the AQL packet that launches it.
 *
 * `base` is what kpack_core_place was given, and the GPU sees `kernarg` at `kernarg_address`. Copy
 * the packet's last 60 bytes into the queue first, and then store its first four at once.
 *
 * `detail` may be null. It gets the position of the argument for KPACK_CORE_ARGUMENT_SIZE, and what
 * the kernel takes or allows for ARGUMENT_COUNT, GROUP_TOO_LARGE and BUFFER_TOO_SMALL; otherwise 0. */
kpack_core_status_t kpack_core_dispatch(const kpack_core_kernel_t *kernel, uint64_t base,
                                        const kpack_core_launch_t *launch,
                                        const kpack_core_argument_t *arguments, size_t count,
                                        void *kernarg, size_t capacity, uint64_t kernarg_address,
                                        uint8_t packet[64], uint32_t *detail);

#ifdef __cplusplus
}
#endif

#endif
