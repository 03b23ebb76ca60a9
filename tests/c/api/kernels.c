/* Fetching from an open archive, by AMD's functions and by ours. */
#include "support.h"

#define ZSTD "zstd-per-kernel"

static const struct {
    const char *archive, *key, *target, *text;
    int first, second;
    size_t first_count, second_count;
} FIXTURES[] = {
    {"test_noop.kpack", "lib/libtest.so#0", "gfx900", "KERNEL1_GFX900_DATA", 0, 0, 100, 0},
    {"test_noop.kpack", "lib/libtest.so#0", "gfx906", "KERNEL2_GFX906_DATA", 0, 0, 200, 0},
    {"test_noop.kpack", "bin/testapp#0", "gfx900", "KERNEL3_APP_GFX900", 0xFF, 0, 150, 0},
    {"test_zstd.kpack", "lib/libhip.so#0", "gfx1100", "HIP_KERNEL_GFX1100_", 'A', 'B', 500, 500},
    {"test_zstd.kpack", "lib/libhip.so#0", "gfx1101", "HIP_KERNEL_GFX1101_", 'X', 'Y', 300, 300},
    {"test_zstd.kpack", "bin/hiptest#0", "gfx1100", "TEST_APP_KERNEL___", 0x42, 0, 1000, 0},
};
#define FIXTURE_COUNT (sizeof FIXTURES / sizeof *FIXTURES)

static Bytes fixture_bytes(size_t n) {
    Bytes bytes = {0};
    put(&bytes, FIXTURES[n].text, strlen(FIXTURES[n].text));
    for (size_t i = 0; i < FIXTURES[n].first_count; i++) put_byte(&bytes, FIXTURES[n].first);
    for (size_t i = 0; i < FIXTURES[n].second_count; i++) put_byte(&bytes, FIXTURES[n].second);
    return bytes;
}

static kpack_archive_t opened(const char *path) {
    kpack_archive_t archive = NULL;
    EXPECT(kpack_open(path, &archive), KPACK_SUCCESS);
    return archive;
}

static void buffer_outlives_archive_and_comes_from_malloc(size_t n) {
    kpack_archive_t archive = opened(FIXTURES[n].archive);
    Bytes expected = fixture_bytes(n);
    void *data = NULL;
    size_t size = 0;
    EXPECT(kpack_get_kernel(archive, FIXTURES[n].key, FIXTURES[n].target, &data, &size),
           KPACK_SUCCESS);
    kpack_close(archive);
    CHECK(size == expected.size && memcmp(data, expected.data, size) == 0);
    free(data);
}

static void bad_requests(void) {
    kpack_archive_t archive = opened("test_noop.kpack");
    const char *key = "lib/libtest.so#0";
    void *data = UNTOUCHED;
    size_t size = UNTOUCHED_SIZE;
    EXPECT(fetch(NULL, key, "gfx900", NULL), KPACK_ERROR_INVALID_ARGUMENT);
    EXPECT(fetch(archive, NULL, "gfx900", NULL), KPACK_ERROR_INVALID_ARGUMENT);
    EXPECT(fetch(archive, key, NULL, NULL), KPACK_ERROR_INVALID_ARGUMENT);
    EXPECT(kpack_get_kernel(archive, key, "gfx900", NULL, &size), KPACK_ERROR_INVALID_ARGUMENT);
    EXPECT(kpack_get_kernel(archive, key, "gfx900", &data, NULL), KPACK_ERROR_INVALID_ARGUMENT);
    CHECK(data == UNTOUCHED && size == UNTOUCHED_SIZE);

    EXPECT(fetch(archive, "lib/libtest.so", "gfx900", NULL), KPACK_ERROR_KERNEL_NOT_FOUND);
    EXPECT(fetch(archive, key, "gfx900:xnack-", NULL), KPACK_ERROR_KERNEL_NOT_FOUND);
    EXPECT(fetch(archive, "bin/testapp#0", "gfx906", NULL), KPACK_ERROR_KERNEL_NOT_FOUND);
    EXPECT(fetch(archive, "\xff", "gfx900", NULL), KPACK_ERROR_KERNEL_NOT_FOUND);
    kpack_close(archive);
}

static int fetch_from(Archive made) {
    write_archive("made.kpack", made);
    kpack_archive_t archive = opened("made.kpack");
    int code = fetch(archive, "lib#0", "gfx900", made.content ? made.content : "code");
    kpack_close(archive);
    return code;
}
#define FETCH(...) fetch_from((Archive){__VA_ARGS__})

static void damaged_entries(void) {
    EXPECT(FETCH(.scheme = "none"), KPACK_SUCCESS);
    EXPECT(FETCH(.scheme = ZSTD), KPACK_SUCCESS);
    EXPECT(FETCH(.content = ""), KPACK_SUCCESS);
    EXPECT(FETCH(.ordinal = 1), KPACK_ERROR_KERNEL_NOT_FOUND);
    EXPECT(FETCH(.scheme = ZSTD, .ordinal = 1), KPACK_ERROR_KERNEL_NOT_FOUND);
    EXPECT(FETCH(.scheme = ZSTD, .chain_size = 5000), KPACK_ERROR_INVALID_FORMAT);
    EXPECT(FETCH(.scheme = ZSTD, .declared_size = 5ull << 30), KPACK_ERROR_INVALID_FORMAT);
    EXPECT(FETCH(.scheme = ZSTD, .bad_frame = true), KPACK_ERROR_DECOMPRESSION_FAILED);
    EXPECT(FETCH(.scheme = ZSTD, .declared_size = 5), KPACK_ERROR_DECOMPRESSION_FAILED);
    EXPECT(FETCH(.scheme = ZSTD, .checksum = 1), KPACK_ERROR_DECOMPRESSION_FAILED);
    EXPECT(FETCH(.checksum = 1), KPACK_ERROR_DECOMPRESSION_FAILED);
}

static void truncated_while_open(const char *scheme) {
    write_archive("made.kpack", (Archive){.scheme = scheme});
    kpack_archive_t archive = opened("made.kpack");
    EXPECT(truncate("made.kpack", 65), 0);
    EXPECT(fetch(archive, "lib#0", "gfx900", NULL), KPACK_ERROR_IO_ERROR);
    kpack_close(archive);
}

void test_kernels(void) {
    for (size_t n = 0; n < FIXTURE_COUNT; n++) buffer_outlives_archive_and_comes_from_malloc(n);
    bad_requests();
    damaged_entries();
    truncated_while_open("none");
    truncated_while_open(ZSTD);
}

static void reads_into_the_callers_buffer(size_t n) {
    kpack_archive_t archive = opened(FIXTURES[n].archive);
    const char *key = FIXTURES[n].key, *target = FIXTURES[n].target;
    Bytes expected = fixture_bytes(n), roomy = {0};
    size_t size = 0, written = UNTOUCHED_SIZE;
    EXPECT(kpack_get_kernel_size(archive, key, target, &size), KPACK_SUCCESS);
    CHECK(size == expected.size);

    void *exact = malloc(size);
    EXPECT(kpack_read_kernel(archive, key, target, exact, size - 1, &written),
           KPACK_ERROR_INVALID_ARGUMENT);
    CHECK(written == UNTOUCHED_SIZE);
    EXPECT(kpack_read_kernel(archive, key, target, exact, size, &written), KPACK_SUCCESS);
    CHECK(written == size && memcmp(exact, expected.data, size) == 0);
    free(exact);

    EXPECT(kpack_read_kernel(archive, key, target, roomy.data, sizeof roomy.data, &roomy.size),
           KPACK_SUCCESS);
    CHECK(roomy.size == size && memcmp(roomy.data, expected.data, size) == 0);
    kpack_close(archive);
}

static void bad_extension_requests(void) {
    kpack_archive_t archive = opened("test_noop.kpack");
    const char *key = "lib/libtest.so#0", *target = "gfx900";
    const int invalid = KPACK_ERROR_INVALID_ARGUMENT, absent = KPACK_ERROR_KERNEL_NOT_FOUND;
    char buffer[512];
    size_t size = UNTOUCHED_SIZE;
    EXPECT(kpack_get_kernel_size(NULL, key, target, &size), invalid);
    EXPECT(kpack_get_kernel_size(archive, NULL, target, &size), invalid);
    EXPECT(kpack_get_kernel_size(archive, key, NULL, &size), invalid);
    EXPECT(kpack_get_kernel_size(archive, key, target, NULL), invalid);
    EXPECT(kpack_get_kernel_size(archive, key, "gfx803", &size), absent);
    EXPECT(kpack_read_kernel(NULL, key, target, buffer, sizeof buffer, &size), invalid);
    EXPECT(kpack_read_kernel(archive, NULL, target, buffer, sizeof buffer, &size), invalid);
    EXPECT(kpack_read_kernel(archive, key, NULL, buffer, sizeof buffer, &size), invalid);
    EXPECT(kpack_read_kernel(archive, key, target, NULL, sizeof buffer, &size), invalid);
    EXPECT(kpack_read_kernel(archive, key, target, buffer, sizeof buffer, NULL), invalid);
    EXPECT(kpack_read_kernel(archive, key, "gfx803", buffer, sizeof buffer, &size), absent);
    CHECK(size == UNTOUCHED_SIZE);
    CHECK(strstr(kpack_last_error(), "gfx803"));
    kpack_close(archive);
}

void test_extensions(void) {
    for (size_t n = 0; n < FIXTURE_COUNT; n++) reads_into_the_callers_buffer(n);
    bad_extension_requests();

    kpack_archive_t archive;
    write_archive("made.kpack", (Archive){.scheme = "brotli"});
    EXPECT(kpack_open("made.kpack", &archive), KPACK_ERROR_NOT_IMPLEMENTED);
    CHECK(strstr(kpack_last_error(), "made.kpack") && strstr(kpack_last_error(), "brotli"));
}
