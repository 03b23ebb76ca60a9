/* kpack_discover_binary_path. */
#include "support.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>

static const char CONSTANT[] = "a constant that is found in the file";
static char variable[] = "a variable that is found in the file";

/* The address is in `file`, and the offset leads to the same bytes there. */
static void is_found(const void *address, const char *file) {
    char path[PATH_MAX] = "", bytes[16] = "";
    size_t offset = 0;
    EXPECT(kpack_discover_binary_path(address, path, sizeof path, &offset), KPACK_SUCCESS);
    char *expected = realpath(file, NULL);
    CHECK(strcmp(path, expected) == 0);
    free(expected);

    int descriptor = open(path, O_RDONLY);
    CHECK(pread(descriptor, bytes, sizeof bytes, (off_t)offset) == sizeof bytes);
    CHECK(memcmp(bytes, address, sizeof bytes) == 0);
    close(descriptor);
}

static void mapped_file(const char *name) {
    write_file(name, CONSTANT, sizeof CONSTANT);
    int descriptor = open(name, O_RDONLY);
    char *mapped = mmap(NULL, sizeof CONSTANT, PROT_READ, MAP_PRIVATE, descriptor, 0);
    is_found(mapped + 5, name);
    munmap(mapped, sizeof CONSTANT);
    close(descriptor);
}

static void failures(void) {
    char path[PATH_MAX] = "";
    EXPECT(kpack_discover_binary_path(CONSTANT, path, sizeof path, NULL), KPACK_SUCCESS);
    size_t length = strlen(path), offset = UNTOUCHED_SIZE;
    EXPECT(kpack_discover_binary_path(CONSTANT, path, length + 1, NULL), KPACK_SUCCESS);

    const int invalid = KPACK_ERROR_INVALID_ARGUMENT, unknown = KPACK_ERROR_PATH_DISCOVERY_FAILED;
    strcpy(path, "untouched");
    EXPECT(kpack_discover_binary_path(CONSTANT, path, length, &offset), invalid);
    EXPECT(kpack_discover_binary_path(CONSTANT, path, 0, &offset), invalid);
    EXPECT(kpack_discover_binary_path(CONSTANT, NULL, sizeof path, &offset), invalid);
    EXPECT(kpack_discover_binary_path(NULL, path, sizeof path, &offset), invalid);
    EXPECT(kpack_discover_binary_path(&offset, path, sizeof path, &offset), unknown);
    EXPECT(kpack_discover_binary_path((void *)16, path, sizeof path, &offset), unknown);
    CHECK(strcmp(path, "untouched") == 0 && offset == UNTOUCHED_SIZE);
}

void test_discovery(void) {
    is_found(CONSTANT, "/proc/self/exe");
    is_found(variable, "/proc/self/exe");
    is_found((const void *)(uintptr_t)test_discovery, "/proc/self/exe");
    mapped_file("a name with spaces");
    mapped_file("two\nlines");
    mapped_file("no\\012escape");
    failures();
}
