/* One load in a process of its own, so that a test can choose its environment and limits.
 *
 *   load MARKER_FILE BINARY TARGET...
 *
 * Prints bundle 0's object, and exits with the kpack_error_t. Standard error is the library's. */
#include <rocm_kpack/kpack.h>

#include <stdio.h>

#define MISUSE 100

int main(int argc, char **argv) {
    static char marker[128 << 10];
    FILE *file = argc > 3 ? fopen(argv[1], "rb") : NULL;
    kpack_cache_t cache;
    if (!file || !fread(marker, 1, sizeof marker, file) || kpack_cache_create(&cache)) return MISUSE;
    fclose(file);

    void *data = NULL;
    size_t size = 0;
    kpack_error_t code = kpack_load_code_object(
        cache, marker, argv[2], 0, (const char *const *)argv + 3, (size_t)argc - 3, &data, &size);
    if (code == KPACK_SUCCESS) fwrite(data, 1, size, stdout);
    kpack_free_code_object(data);
    kpack_cache_destroy(cache);
    return (int)code;
}
