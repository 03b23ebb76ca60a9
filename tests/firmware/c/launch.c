/* From an archive in flash to a dispatch packet, on libkpack_core.a. The request is request.rs's. */
#include "board.h"

#include <rocm_kpack/kpack_core.h>

#define GPU "gfx1152"
#define BASE UINT64_C(0x100000000)
#define KERNARG_ADDRESS UINT64_C(0x400003000)
#define TRY(call) do { kpack_core_status_t status = (call); if (status) return status; } while (0)

static kpack_core_workspace_t workspace;
static uint8_t toc[1 << 10], file[16 << 10], image[32 << 10], kernarg[64], packet[64];
static kpack_core_archive_t archive;
static kpack_core_entry_t entry;
static kpack_core_object_t object;
static kpack_core_kernel_t kernel;

/* Stands for the driver of a flash chip that is not mapped. */
static int read_flash(void *context, uint64_t offset, void *buffer, size_t size) {
    memcpy(buffer, (const uint8_t *)context + offset, size);
    return 0;
}

static int resolve(void *context, const char *name, size_t length, uint64_t *address) {
    static const char known[] = "firmware_gain";
    (void)context;
    *address = UINT64_C(0x200001000);
    return length != sizeof known - 1 || memcmp(name, known, length) != 0;
}

kpack_core_status_t launch(void) {
    size_t toc_size = sizeof toc, size;
    const void *bytes;
    TRY(kpack_core_open(read_flash, flash_start, flash_end - flash_start, toc, &toc_size, &archive));
    TRY(kpack_core_pick(&archive, "firmware#0", GPU, &entry));
    TRY(kpack_core_decode(&archive, &entry, file, sizeof file, &workspace, &bytes, &size));
    TRY(kpack_core_parse(bytes, size, &object));
    TRY(kpack_core_place(&object, GPU, BASE, image, sizeof image, resolve, NULL));
    TRY(kpack_core_find_kernel(&object, "scale", &kernel));

    static const kpack_core_launch_t grid = {.groups = {4, 3, 1}, .group_size = {64, 1, 1}};
    const uint64_t values = UINT64_C(0x300002000);
    const int32_t count = 256;
    const kpack_core_argument_t arguments[] = {{&values, sizeof values}, {&count, sizeof count}};
    return kpack_core_dispatch(&kernel, BASE, &grid, arguments, 2, kernarg, sizeof kernarg,
                               KERNARG_ADDRESS, packet, NULL);
}

void report(void) {
    print_value("workspace", sizeof workspace);
    print_bytes("image", image, (size_t)object.image_size);
    print_bytes("kernarg", kernarg, kernel.kernarg_size);
    print_bytes("packet", packet, sizeof packet);
}
