/* Opening an archive and listing what it holds. */
#include "support.h"

static bool count_target(const char *target, void *count) {
    CHECK(strcmp(target, *(int *)count == 0 ? "gfx900" : "gfx906") == 0);
    ++*(int *)count;
    return true;
}

static bool stop_at_once(const char *target, void *count) {
    (void)target;
    if (count) ++*(int *)count;
    return false;
}

/* Also checks that enumeration fails in the same way. */
static int open_code(const char *path) {
    kpack_archive_t archive = UNTOUCHED;
    int code = kpack_open(path, &archive);
    if (code == KPACK_SUCCESS) kpack_close(archive);
    else CHECK(archive == UNTOUCHED);
    EXPECT(kpack_enumerate_architectures(path, stop_at_once, NULL), code);
    return code;
}

static int open_bytes(const void *data, size_t size) {
    write_file("made.kpack", data, size);
    return open_code("made.kpack");
}

#define OPEN(literal) open_bytes(literal, sizeof literal - 1)
#define VERSION(n) n "\0\0\0"
#define OFFSET(n) n "\0\0\0\0\0\0\0"
#define HEADER "KPAK" VERSION("\1") OFFSET("\x10")

static void bad_headers(void) {
    EXPECT(open_code(NULL), KPACK_ERROR_INVALID_ARGUMENT);
    EXPECT(kpack_open("test_noop.kpack", NULL), KPACK_ERROR_INVALID_ARGUMENT);
    EXPECT(open_code("absent.kpack"), KPACK_ERROR_FILE_NOT_FOUND);
    EXPECT(open_code("."), KPACK_ERROR_IO_ERROR);
    EXPECT(OPEN(""), KPACK_ERROR_IO_ERROR);
    EXPECT(OPEN("KPAK" VERSION("\1")), KPACK_ERROR_INVALID_FORMAT);
    /* Each of these is also wrong in every later respect, which pins the order of the checks. */
    EXPECT(OPEN("KPAX" VERSION("\2") OFFSET("\x7f") "\xc1"), KPACK_ERROR_INVALID_FORMAT);
    EXPECT(OPEN("KPAK" VERSION("\2") OFFSET("\x7f") "\xc1"), KPACK_ERROR_UNSUPPORTED_VERSION);
    EXPECT(OPEN("KPAK" VERSION("\1") OFFSET("\x7f") "\xc1"), KPACK_ERROR_INVALID_FORMAT);
    EXPECT(OPEN(HEADER), KPACK_ERROR_INVALID_FORMAT);
    EXPECT(OPEN("KPAK" VERSION("\1") OFFSET("\x20") "KPX1\0\0\0\0checksum\xc1"),
           KPACK_ERROR_INVALID_FORMAT);
}

static void bad_tables(void) {
    EXPECT(OPEN(HEADER "\xc1"), KPACK_ERROR_MSGPACK_PARSE_FAILED);
    EXPECT(OPEN(HEADER "\x90"), KPACK_ERROR_MSGPACK_PARSE_FAILED);
    EXPECT(OPEN(HEADER "\x81\xa3toc"), KPACK_ERROR_MSGPACK_PARSE_FAILED);
    EXPECT(OPEN(HEADER "\x81\xa3toc\x07"), KPACK_ERROR_MSGPACK_PARSE_FAILED);
    EXPECT(OPEN(HEADER "\xdf\xff\xff\xff\xff"), KPACK_ERROR_MSGPACK_PARSE_FAILED);
    write_archive("made.kpack", (Archive){.scheme = "brotli"});
    EXPECT(open_code("made.kpack"), KPACK_ERROR_NOT_IMPLEMENTED);
    write_archive("made.kpack", (Archive){0});
    EXPECT(open_code("made.kpack"), KPACK_SUCCESS);
}

typedef kpack_error_t (*Count)(kpack_archive_t, size_t *);
typedef kpack_error_t (*Item)(kpack_archive_t, size_t, const char **);

static void lists_two(kpack_archive_t archive, Count count, Item item, const char *const *names) {
    size_t length = UNTOUCHED_SIZE;
    const char *first = UNTOUCHED, *second = UNTOUCHED;
    EXPECT(count(NULL, &length), KPACK_ERROR_INVALID_ARGUMENT);
    EXPECT(count(archive, NULL), KPACK_ERROR_INVALID_ARGUMENT);
    EXPECT(item(NULL, 0, &first), KPACK_ERROR_INVALID_ARGUMENT);
    EXPECT(item(archive, 0, NULL), KPACK_ERROR_INVALID_ARGUMENT);
    EXPECT(item(archive, 2, &first), KPACK_ERROR_INVALID_ARGUMENT);
    EXPECT(item(archive, SIZE_MAX, &first), KPACK_ERROR_INVALID_ARGUMENT);
    CHECK(length == UNTOUCHED_SIZE && first == UNTOUCHED);

    EXPECT(count(archive, &length), KPACK_SUCCESS);
    EXPECT((long)length, 2);
    EXPECT(item(archive, 0, &first), KPACK_SUCCESS);
    EXPECT(item(archive, 1, &second), KPACK_SUCCESS);
    CHECK(strcmp(first, names[0]) == 0 && strcmp(second, names[1]) == 0);
}

static void listing(void) {
    kpack_archive_t archive = NULL;
    EXPECT(kpack_open("test_noop.kpack", &archive), KPACK_SUCCESS);
    lists_two(archive, kpack_get_architecture_count, kpack_get_architecture,
              TARGETS("gfx900", "gfx906"));
    lists_two(archive, kpack_get_binary_count, kpack_get_binary,
              PATHS("bin/testapp#0", "lib/libtest.so#0"));
    kpack_close(archive);
}

static void enumeration(void) {
    int all = 0, some = 0;
    EXPECT(kpack_enumerate_architectures("test_noop.kpack", count_target, &all), KPACK_SUCCESS);
    EXPECT(kpack_enumerate_architectures("test_noop.kpack", stop_at_once, &some), KPACK_SUCCESS);
    CHECK(all == 2 && some == 1);
    EXPECT(kpack_enumerate_architectures("test_noop.kpack", NULL, NULL),
           KPACK_ERROR_INVALID_ARGUMENT);
}

void test_open(void) {
    bad_headers();
    bad_tables();
    listing();
    enumeration();
    kpack_close(NULL);
    kpack_free_kernel(NULL);
    kpack_free_code_object(NULL);
    kpack_cache_destroy(NULL);
}
