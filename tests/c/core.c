/* Every function of libkpack_core.a, and its errors. It runs in test_assets/archives. */
#include <rocm_kpack/kpack_core.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GPU "gfx1152"
#define KEY "firmware#0"
#define BASE UINT64_C(0x100000000)

static int failures;

#define CHECK(condition) \
    ((condition) ? 0 : (printf("line %d: %s is false\n", __LINE__, #condition), failures++))
#define EXPECT(call, name) expect((call), KPACK_CORE_##name, __LINE__)

static void expect(kpack_core_status_t actual, kpack_core_status_t expected, int line) {
    if (actual == expected) return;
    printf("line %d: %s\n", line, kpack_core_status_text(actual));
    failures++;
}

static int is(kpack_core_text_t text, const char *expected) {
    return text.length == strlen(expected) && memcmp(text.start, expected, text.length) == 0;
}

typedef struct {
    uint8_t bytes[32 << 10];
    size_t size;
    int is_broken;
} Flash;

static Flash flash;
static uint8_t toc[1024], file[16 << 10], image[32 << 10], expected[16 << 10];
static kpack_core_workspace_t workspace;

static size_t read_file(const char *path, uint8_t *to, size_t capacity) {
    FILE *stream = fopen(path, "rb");
    if (!stream) abort();
    size_t size = fread(to, 1, capacity, stream);
    fclose(stream);
    return size;
}

static int read_flash(void *context, uint64_t offset, void *buffer, size_t size) {
    const Flash *chip = context;
    CHECK(offset + size <= chip->size);
    memcpy(buffer, chip->bytes + offset, size);
    return chip->is_broken;
}

static int resolve(void *context, const char *name, size_t length, uint64_t *address) {
    *address = UINT64_C(0x200001000);
    return !is((kpack_core_text_t){name, length}, context);
}

static void decodes(kpack_core_archive_t *archive, size_t expected_size) {
    kpack_core_entry_t entry;
    const void *bytes;
    size_t size;
    EXPECT(kpack_core_pick(archive, "other", GPU, &entry), NO_SUCH_KEY);
    EXPECT(kpack_core_pick(archive, NULL, GPU, &entry), INVALID_ARGUMENT);
    EXPECT(kpack_core_pick(archive, KEY, "gfx900", &entry), NO_CODE_FOR_GPU);
    EXPECT(kpack_core_decode(archive, &entry, file, sizeof file, &workspace, &bytes, &size), INVALID_ARGUMENT);
    EXPECT(kpack_core_pick(archive, KEY, GPU, &entry), OK);
    CHECK(is(entry.target, "gfx11-generic"));
    EXPECT(kpack_core_decode(archive, &entry, file, entry.buffer_size - 1, &workspace, &bytes, &size), BUFFER_TOO_SMALL);
    CHECK(!bytes && !size);
    EXPECT(kpack_core_decode(archive, &entry, file, entry.buffer_size, &workspace, &bytes, &size), OK);
    CHECK(bytes == file && size == expected_size && memcmp(bytes, expected, size) == 0);
}

static void archives(const char *path, size_t expected_size) {
    kpack_core_archive_t archive, copy;
    kpack_core_entry_t entry;
    const void *bytes;
    size_t size, toc_size = 0;
    flash.size = read_file(path, flash.bytes, sizeof flash.bytes);
    EXPECT(kpack_core_open_memory(flash.bytes, flash.size + 1, &archive), DAMAGED_ARCHIVE);
    EXPECT(kpack_core_open_memory(flash.bytes + 1, flash.size, &archive), NOT_AN_ARCHIVE);
    EXPECT(kpack_core_open_memory(NULL, 1, &archive), INVALID_ARGUMENT);
    EXPECT(kpack_core_pick(&archive, KEY, GPU, &entry), INVALID_ARGUMENT);
    EXPECT(kpack_core_open_memory(flash.bytes, flash.size, &archive), OK);
    copy = archive;
    decodes(&copy, expected_size);

    EXPECT(kpack_core_open(read_flash, &flash, flash.size, NULL, &toc_size, &archive), BUFFER_TOO_SMALL);
    CHECK(toc_size > 0 && toc_size <= sizeof toc);
    EXPECT(kpack_core_open(NULL, &flash, flash.size, toc, &toc_size, &archive), INVALID_ARGUMENT);
    EXPECT(kpack_core_open(read_flash, &flash, flash.size, toc, &toc_size, &archive), OK);
    decodes(&archive, expected_size);
    EXPECT(kpack_core_pick(&copy, KEY, GPU, &entry), OK);
    EXPECT(kpack_core_decode(&archive, &entry, file, sizeof file, &workspace, &bytes, &size), INVALID_ARGUMENT);
    EXPECT(kpack_core_pick(&archive, KEY, GPU, &entry), OK);
    expect(kpack_core_decode(&archive, &entry, file, sizeof file, NULL, &bytes, &size),
           strstr(path, "lz4") ? KPACK_CORE_OK : KPACK_CORE_INVALID_ARGUMENT, __LINE__);
    flash.is_broken = 1;
    EXPECT(kpack_core_decode(&archive, &entry, file, sizeof file, &workspace, &bytes, &size), READ_FAILED);
    flash.is_broken = 0;
}

static void placing(const kpack_core_object_t *object) {
    size_t size = object->image_size;
    CHECK(object->version == 6 && object->alignment == 4096 && size <= sizeof image);
    EXPECT(kpack_core_place(object, "gfx1030", BASE, image, size, resolve, "firmware_gain"), NO_CODE_FOR_GPU);
    EXPECT(kpack_core_place(object, GPU, BASE + 256, image, size, resolve, "firmware_gain"), BAD_ADDRESS);
    EXPECT(kpack_core_place(object, GPU, BASE, image, size - 1, resolve, "firmware_gain"), BUFFER_TOO_SMALL);
    EXPECT(kpack_core_place(object, GPU, BASE, image, size, resolve, "other"), UNRESOLVED_SYMBOL);
    EXPECT(kpack_core_place(object, GPU, BASE, image, size, NULL, NULL), UNRESOLVED_SYMBOL);
    EXPECT(kpack_core_place(object, GPU, BASE, image, size, resolve, "firmware_gain"), OK);
}

static uint8_t kernarg[512], packet[64];
static uint32_t detail;

static kpack_core_status_t dispatch(const kpack_core_kernel_t *kernel, kpack_core_launch_t launch,
                                    const kpack_core_argument_t *arguments, size_t count) {
    return kpack_core_dispatch(kernel, BASE, &launch, arguments, count, kernarg, sizeof kernarg, 4096, packet, &detail);
}

static uint64_t field(const uint8_t *bytes, size_t offset, size_t size) {
    uint64_t value = 0;
    while (size--) value = value << 8 | bytes[offset + size];
    return value;
}

static void dispatching(const kpack_core_object_t *object) {
    kpack_core_kernel_t kernel;
    const kpack_core_launch_t grid = {.groups = {4, 3, 1}, .group_size = {64, 1, 1}};
    const uint64_t values = UINT64_C(0x300002000);
    const kpack_core_argument_t right[] = {{&values, 8}, {&(int32_t){7}, 4}};
    EXPECT(kpack_core_find_kernel(object, "scal", &kernel), NO_SUCH_KERNEL);
    EXPECT(kpack_core_kernel_at(object, 1, &kernel), NO_SUCH_KERNEL);
    EXPECT(dispatch(&kernel, grid, right, 2), INVALID_ARGUMENT);
    EXPECT(kpack_core_kernel_at(object, 0, &kernel), OK);
    CHECK(is(kernel.name, "scale") && kernel.kind == KPACK_CORE_KERNEL_NORMAL);
    CHECK(kernel.kernarg_size == 12 && kernel.kernarg_alignment == 16 && kernel.group_size == 256);
    CHECK(kernel.private_size == 0 && kernel.max_workgroup_size == 256);

    EXPECT(dispatch(&kernel, grid, right, 1), ARGUMENT_COUNT);
    CHECK(detail == 2);
    EXPECT(dispatch(&kernel, grid, (kpack_core_argument_t[]){{&values, 8}, {&values, 8}}, 2), ARGUMENT_SIZE);
    CHECK(detail == 1 && packet[0] == 0);
    EXPECT(dispatch(&kernel, grid, (kpack_core_argument_t[]){{&values, 8}, {NULL, 4}}, 2), INVALID_ARGUMENT);
    EXPECT(dispatch(&kernel, (kpack_core_launch_t){0}, right, 2), BAD_GRID);
    EXPECT(kpack_core_dispatch(&kernel, BASE + 64, &grid, right, 2, kernarg, 12, 0, packet, NULL), BAD_ADDRESS);
    kpack_core_launch_t launch = grid;
    launch.group_size[1] = 5;
    EXPECT(dispatch(&kernel, launch, right, 2), GROUP_TOO_LARGE);
    CHECK(detail == 256);
    launch = grid;
    launch.dynamic_lds = 64 << 10;
    EXPECT(dispatch(&kernel, launch, right, 2), LDS_TOO_LARGE);
    launch.lds_limit = 160 << 10;
    launch.dimensions = 2;
    launch.completion_signal = 0x1234;
    EXPECT(dispatch(&kernel, launch, right, 2), OK);
    CHECK(field(packet, 2, 2) == 2 && field(packet, 12, 4) == 256 && field(packet, 16, 4) == 3);
    CHECK(field(packet, 28, 4) == (64 << 10) + 256 && field(packet, 32, 8) == BASE + kernel.descriptor);
    CHECK(field(packet, 40, 8) == 4096 && field(packet, 56, 8) == 0x1234 && detail == 0);
    CHECK(field(kernarg, 0, 8) == values && field(kernarg, 8, 4) == 7);
}

static int holds(uint64_t address) {
    for (size_t at = 0; at < sizeof kernarg; at += 8)
        if (field(kernarg, at, 8) == address) return 1;
    return 0;
}

/* A kernel that was not optimized asks for every service. Each refusal names the next one. */
static void services(const char *path) {
    static const int service_for[] = {
        [KPACK_CORE_NEEDS_PRINTF] = KPACK_CORE_PRINTF,
        [KPACK_CORE_NEEDS_HOSTCALL] = KPACK_CORE_HOSTCALL,
        [KPACK_CORE_NEEDS_HEAP] = KPACK_CORE_HEAP,
        [KPACK_CORE_NEEDS_QUEUE] = KPACK_CORE_QUEUE,
        [KPACK_CORE_NEEDS_DEFAULT_QUEUE] = KPACK_CORE_DEFAULT_QUEUE,
        [KPACK_CORE_NEEDS_COMPLETION_ACTION] = KPACK_CORE_COMPLETION_ACTION,
    };
    static const kpack_core_status_t refusals[] = {
        KPACK_CORE_NEEDS_HOSTCALL,          KPACK_CORE_NEEDS_HEAP, KPACK_CORE_NEEDS_DEFAULT_QUEUE,
        KPACK_CORE_NEEDS_COMPLETION_ACTION, KPACK_CORE_NEEDS_QUEUE,
    };
    kpack_core_object_t object;
    kpack_core_kernel_t kernel;
    kpack_core_launch_t launch = {.groups = {1, 1, 1}, .group_size = {1, 1, 1}};
    EXPECT(kpack_core_parse(file, read_file(path, file, sizeof file), &object), OK);
    EXPECT(kpack_core_find_kernel(&object, "unoptimized", &kernel), OK);
    EXPECT(dispatch(&kernel, launch, NULL, 0), NEEDS_SCRATCH);
    launch.scratch = kernel.private_size;
    for (size_t at = 0; at < sizeof refusals / sizeof *refusals; at++) {
        expect(dispatch(&kernel, launch, NULL, 0), refusals[at], __LINE__);
        launch.services[service_for[refusals[at]]] = 0xabc00 + at;
    }
    launch.services[KPACK_CORE_HEAP] = KPACK_CORE_NULL_SERVICE;
    EXPECT(dispatch(&kernel, launch, NULL, 0), OK);
    CHECK(holds(0xabc00) && holds(0xabc02) && holds(0xabc03) && holds(0xabc04) && !holds(UINT64_MAX));
}

int main(int count, char **arguments) {
    if (count != 2) return 2;
    size_t size = read_file("../hip/firmware_gfx11-generic.hsaco", expected, sizeof expected);
    archives("firmware_default.kpack", size);
    archives("firmware_zstd.kpack", size);
    archives("firmware_lz4.kpack", size);

    kpack_core_object_t object;
    EXPECT(kpack_core_parse(expected, 63, &object), BAD_CODE_OBJECT);
    EXPECT(kpack_core_place(&object, GPU, BASE, image, sizeof image, NULL, NULL), INVALID_ARGUMENT);
    EXPECT(kpack_core_parse(expected, size, &object), OK);
    placing(&object);
    dispatching(&object);
    services(arguments[1]);

    CHECK(strstr(kpack_core_status_text(KPACK_CORE_NEEDS_COMPLETION_ACTION), "completion"));
    CHECK(strstr(kpack_core_status_text(-1), "unknown"));
    return failures != 0;
}
