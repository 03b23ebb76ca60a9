/* The ROCM_KPACK_* variables. */
#include "support.h"

#include <fcntl.h>
#include <sys/stat.h>

/* The variable is gone again before the load: the cache must have read it when it was made. */
static int load_with(const char *name, const char *value, const char *expected) {
    setenv(name, value, 1);
    kpack_cache_t cache = new_cache();
    unsetenv(name);
    Bytes own = marker("lib", PATHS("own.kpack"));
    int code = load(cache, own.data, "app/lib.so", 0, TARGETS("gfx90a:xnack-"), expected);
    kpack_cache_destroy(cache);
    return code;
}

static void path_lists(const char *name) {
    EXPECT(load_with(name, "packs/b_gfx90a.kpack", "b"), KPACK_SUCCESS);
    EXPECT(load_with(name, ":absent::packs/b_gfx90a.kpack:packs/a.kpack", "b"), KPACK_SUCCESS);
    EXPECT(load_with(name, "packs", "a"), KPACK_SUCCESS);
    EXPECT(load_with(name, "packs/b_@GFXARCH@.kpack", "b"), KPACK_SUCCESS);
    EXPECT(load_with(name, "absent:c_gfx90a:xnack-.kpack:packs", "c"), KPACK_SUCCESS);
    EXPECT(load_with(name, "", "own"), KPACK_SUCCESS);
    EXPECT(load_with(name, "::", "own"), KPACK_SUCCESS);
}

/* What a load writes to standard error. */
static Bytes log_with(const char *debug) {
    int saved = dup(STDERR_FILENO), file = open("log", O_RDWR | O_CREAT | O_TRUNC, 0666);
    dup2(file, STDERR_FILENO);
    EXPECT(load_with("ROCM_KPACK_DEBUG", debug, "own"), KPACK_SUCCESS);
    dup2(saved, STDERR_FILENO);
    Bytes log = {0};
    log.size = (size_t)pread(file, log.data, sizeof log.data - 1, 0);
    close(file);
    close(saved);
    return log;
}

void test_environment(void) {
    CHECK(mkdir("app", 0777) == 0 && mkdir("packs", 0777) == 0);
    write_archive("app/own.kpack", (Archive){.target = "gfx90a", .content = "own"});
    write_archive("packs/b_gfx90a.kpack", (Archive){.target = "gfx90a", .content = "b"});
    write_archive("packs/a.kpack", (Archive){.target = "gfx90a", .content = "a"});
    write_archive("c_gfx90a:xnack-.kpack", (Archive){.target = "gfx90a:xnack-", .content = "c"});

    path_lists("ROCM_KPACK_PATH");
    path_lists("ROCM_KPACK_PATH_PREFIX");
    EXPECT(load_with("ROCM_KPACK_PATH", "absent", NULL), KPACK_ERROR_ARCHIVE_NOT_FOUND);
    EXPECT(load_with("ROCM_KPACK_PATH_PREFIX", "absent", "own"), KPACK_SUCCESS);
    setenv("ROCM_KPACK_PATH_PREFIX", "packs", 1);
    EXPECT(load_with("ROCM_KPACK_PATH", "absent", NULL), KPACK_ERROR_ARCHIVE_NOT_FOUND);
    unsetenv("ROCM_KPACK_PATH_PREFIX");

    EXPECT(load_with("ROCM_KPACK_DISABLE", "1", NULL), KPACK_ERROR_NOT_IMPLEMENTED);
    EXPECT(load_with("ROCM_KPACK_DISABLE", "false", NULL), KPACK_ERROR_NOT_IMPLEMENTED);
    EXPECT(load_with("ROCM_KPACK_DISABLE", "01", "own"), KPACK_SUCCESS);
    EXPECT(load_with("ROCM_KPACK_DISABLE", "", "own"), KPACK_SUCCESS);

    Bytes log = log_with("1");
    CHECK(memcmp(log.data, "kpack: ", 7) == 0 && strstr((char *)log.data, "own.kpack"));
    CHECK(log_with("0").size == 0);
}
