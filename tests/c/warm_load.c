/* warm_load COUNT BINARY: repeats one load between two writes, which delimit it in a trace. */
#include "api/support.h"

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    kpack_cache_t cache = new_cache();
    Bytes bytes = marker("lib/libhip.so", PATHS("absent_@GFXARCH@.kpack", "test_zstd.kpack"));
    const char *const *device = TARGETS("amdgcn-amd-amdhsa--gfx1100:xnack-", "gfx11-generic");
    EXPECT(load(cache, bytes.data, argv[2], 0, device, NULL), KPACK_SUCCESS);

    EXPECT(write(STDOUT_FILENO, "warm", 4), 4);
    for (int left = atoi(argv[1]); left > 0; left--) {
        EXPECT(load(cache, bytes.data, argv[2], 0, device, NULL), KPACK_SUCCESS);
    }
    EXPECT(write(STDOUT_FILENO, "done", 4), 4);
    kpack_cache_destroy(cache);
    return failure_count() != 0;
}
