/* Running out of memory and descriptors. Valgrind cannot run under these limits. */
#include "support.h"

static int load_from(kpack_cache_t cache, const char *path) {
    return load(cache, marker("lib", PATHS(path)).data, "lib.so", 0, TARGETS("gfx900"), "code");
}

static void out_of_memory(kpack_cache_t cache) {
    write_archive("huge.kpack", (Archive){.hole = 2ull << 30});
    write_archive("boast.kpack", (Archive){.scheme = "zstd-per-kernel", .declared_size = 2u << 30});
    kpack_archive_t archive = NULL;
    EXPECT(kpack_open("huge.kpack", &archive), KPACK_SUCCESS);
    rlim_t old = set_limit(RLIMIT_AS, 1u << 30);
    EXPECT(fetch(archive, "lib#0", "gfx900", NULL), KPACK_ERROR_OUT_OF_MEMORY);
    EXPECT(load_from(cache, "huge.kpack"), KPACK_ERROR_OUT_OF_MEMORY);
    /* A false size is caught before a buffer of that size is asked for. */
    EXPECT(load_from(cache, "boast.kpack"), KPACK_ERROR_DECOMPRESSION_FAILED);
    set_limit(RLIMIT_AS, old);
    kpack_close(archive);
}

static void out_of_descriptors(kpack_cache_t cache) {
    write_archive("small.kpack", (Archive){0});
    rlim_t old = set_limit(RLIMIT_NOFILE, 0);
    EXPECT(load_from(cache, "small.kpack"), KPACK_ERROR_IO_ERROR);
    set_limit(RLIMIT_NOFILE, old);
    EXPECT(load_from(cache, "small.kpack"), KPACK_SUCCESS);
}

void test_exhaustion(void) {
    kpack_cache_t cache = new_cache();
    out_of_memory(cache);
    out_of_descriptors(cache);
    kpack_cache_destroy(cache);
}
