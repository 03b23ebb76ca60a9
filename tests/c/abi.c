/* The values and prototypes that programs built against AMD's headers rely on.
 * Compiled, linked and run both as C11 and as C++. */
#include <rocm_kpack/kpack.h>
#include <rocm_kpack/kpack_ext.h>

#include <assert.h>
#include <string.h>

#define IS(name, value) static_assert(KPACK_##name == value, #name)
IS(SUCCESS, 0);
IS(ERROR_INVALID_ARGUMENT, 1);
IS(ERROR_FILE_NOT_FOUND, 2);
IS(ERROR_INVALID_FORMAT, 3);
IS(ERROR_UNSUPPORTED_VERSION, 4);
IS(ERROR_KERNEL_NOT_FOUND, 5);
IS(ERROR_DECOMPRESSION_FAILED, 6);
IS(ERROR_OUT_OF_MEMORY, 7);
IS(ERROR_NOT_IMPLEMENTED, 8);
IS(ERROR_IO_ERROR, 9);
IS(ERROR_MSGPACK_PARSE_FAILED, 10);
IS(ERROR_PATH_DISCOVERY_FAILED, 11);
IS(ERROR_INVALID_METADATA, 12);
IS(ERROR_ARCHIVE_NOT_FOUND, 13);
IS(ERROR_ARCH_NOT_FOUND, 14);
IS(COMPRESSION_NOOP, 0);
IS(COMPRESSION_ZSTD_PER_KERNEL, 1);
IS(MAGIC_SIZE, 4);
IS(CURRENT_VERSION, 1);
static_assert(sizeof(kpack_error_t) == 4 && sizeof(kpack_compression_scheme_t) == 4, "enums");

typedef struct kpack_archive *Archive;
typedef struct kpack_cache *Cache;
typedef const char *Text;

#define HAS(name, result, arguments) result(*has_##name) arguments = kpack_##name
HAS(open, kpack_error_t, (Text, Archive *));
HAS(close, void, (Archive));
HAS(get_architecture_count, kpack_error_t, (Archive, size_t *));
HAS(get_architecture, kpack_error_t, (Archive, size_t, Text *));
HAS(get_binary_count, kpack_error_t, (Archive, size_t *));
HAS(get_binary, kpack_error_t, (Archive, size_t, Text *));
HAS(get_kernel, kpack_error_t, (Archive, Text, Text, void **, size_t *));
HAS(free_kernel, void, (void *));
HAS(cache_create, kpack_error_t, (Cache *));
HAS(cache_destroy, void, (Cache));
HAS(discover_binary_path, kpack_error_t, (const void *, char *, size_t, size_t *));
HAS(load_code_object, kpack_error_t,
    (Cache, const void *, Text, uint32_t, const Text *, size_t, void **, size_t *));
HAS(free_code_object, void, (void *));
HAS(enumerate_architectures, kpack_error_t, (Text, bool (*)(Text, void *), void *));
HAS(last_error, Text, (void));
HAS(get_kernel_size, kpack_error_t, (Archive, Text, Text, size_t *));
HAS(read_kernel, kpack_error_t, (Archive, Text, Text, void *, size_t, size_t *));

int main(void) {
    kpack_archive_t archive;
    return strcmp(KPACK_MAGIC, "KPAK") != 0 || has_open("", &archive) != KPACK_ERROR_FILE_NOT_FOUND;
}
