/* kpack_load_code_object: markers, the search order and the cache. */
#include "support.h"

#include <sys/mman.h>
#include <sys/stat.h>

#define GFX900 TARGETS("gfx900")

static int load_once(const char *const *paths, const char *const *targets, const char *expected) {
    kpack_cache_t cache = new_cache();
    int code = load(cache, marker("lib", paths).data, "./lib.so", 0, targets, expected);
    kpack_cache_destroy(cache);
    return code;
}

static void bad_arguments(kpack_cache_t cache) {
    const int invalid = KPACK_ERROR_INVALID_ARGUMENT;
    Bytes good = marker("lib", PATHS("good.kpack"));
    void *data = UNTOUCHED;
    size_t size = UNTOUCHED_SIZE;
    EXPECT(kpack_cache_create(NULL), invalid);
    EXPECT(load(NULL, good.data, "lib.so", 0, GFX900, NULL), invalid);
    EXPECT(load(cache, NULL, "lib.so", 0, GFX900, NULL), invalid);
    EXPECT(load(cache, good.data, NULL, 0, GFX900, NULL), invalid);
    EXPECT(kpack_load_code_object(cache, good.data, "lib.so", 0, NULL, 1, &data, &size), invalid);
    EXPECT(kpack_load_code_object(cache, good.data, "lib.so", 0, GFX900, 0, &data, &size), invalid);
    EXPECT(kpack_load_code_object(cache, good.data, "lib.so", 0, GFX900, 1, NULL, &size), invalid);
    EXPECT(kpack_load_code_object(cache, good.data, "lib.so", 0, GFX900, 1, &data, NULL), invalid);
    CHECK(data == UNTOUCHED && size == UNTOUCHED_SIZE);

    const char *gapped[] = {NULL, "gfx900", NULL};
    EXPECT(kpack_load_code_object(cache, good.data, "lib.so", 0, gapped, 3, &data, &size), 0);
    CHECK(size == 4 && memcmp(data, "good", 4) == 0);
    if (data != UNTOUCHED) kpack_free_code_object(data);
}

/* Loads with a marker whose last byte is the last one before an unreadable page. */
static int load_at_page_end(kpack_cache_t cache, const char *bytes, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(mprotect(pages + page, page, PROT_NONE), 0);
    int code = load(cache, memcpy(pages + page - size, bytes, size), "lib.so", 0, GFX900, "good");
    munmap(pages, 2 * page);
    return code;
}

#define LOAD(literal) load_at_page_end(cache, literal, sizeof literal - 1)
#define NAME "\xabkernel_name"
#define SEARCH "\xb2kpack_search_paths"
#define GOOD "\xaagood.kpack"

static void markers(kpack_cache_t cache) {
    EXPECT(LOAD("\x82" NAME "\xa3lib" SEARCH "\x91" GOOD), KPACK_SUCCESS);
    EXPECT(LOAD("\x82" SEARCH "\x91" GOOD NAME "\xa3lib"), KPACK_SUCCESS);
    EXPECT(LOAD("\x83" SEARCH "\x92\x07" GOOD NAME "\xa3lib\xa1x\x91\x80"), KPACK_SUCCESS);
    EXPECT(LOAD("\xc1"), KPACK_ERROR_INVALID_METADATA);
    EXPECT(LOAD("\x07"), KPACK_ERROR_INVALID_METADATA);
    EXPECT(LOAD("\x80"), KPACK_ERROR_INVALID_METADATA);
    EXPECT(LOAD("\x81" NAME "\xa3lib"), KPACK_ERROR_INVALID_METADATA);
    EXPECT(LOAD("\x81" SEARCH "\x91" GOOD), KPACK_ERROR_INVALID_METADATA);
    EXPECT(LOAD("\x82" NAME "\xa3lib" SEARCH "\x90"), KPACK_ERROR_INVALID_METADATA);
    EXPECT(LOAD("\x82" NAME "\xa3lib" SEARCH "\x91\x07"), KPACK_ERROR_INVALID_METADATA);
    EXPECT(LOAD("\x82" SEARCH "\x91" GOOD NAME "\x07"), KPACK_ERROR_INVALID_METADATA);
    EXPECT(LOAD("\x82" NAME "\xdb\x7f\xff\xff\xff"), KPACK_ERROR_INVALID_METADATA);
}

/* Each archive that is added outranks all those before it. */
static void feature_subsets(void) {
    const char *const *ranks = TARGETS("gfx9-4-generic", "gfx942", "gfx942:xnack-",
                                       "gfx942:sramecc+", "gfx942:sramecc+:xnack-");
    const char *const *device = TARGETS("amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-",
                                        "amdgcn-amd-amdhsa--gfx9-4-generic:sramecc+:xnack-");
    for (; *ranks; ranks++) {
        char path[64];
        snprintf(path, sizeof path, "rank_%s.kpack", *ranks);
        write_archive(path, (Archive){.target = *ranks, .content = *ranks});
        EXPECT(load_once(PATHS("rank_@GFXARCH@.kpack"), device, *ranks), KPACK_SUCCESS);
    }
}

static void failures_move_on_and_rank(void) {
    write_archive("other.kpack", (Archive){.key = "other#0"});
    write_archive("gfx906.kpack", (Archive){.target = "gfx906", .content = "906"});
    write_archive("damaged.kpack", (Archive){.scheme = "zstd-per-kernel", .bad_frame = true});
    write_file("junk.kpack", "junk", 4);
    EXPECT(load_once(PATHS("absent", "junk.kpack"), GFX900, NULL), KPACK_ERROR_ARCHIVE_NOT_FOUND);
    CHECK(strstr(kpack_last_error(), "junk.kpack") && strstr(kpack_last_error(), "lib.so"));
    EXPECT(load_once(PATHS("absent", "gfx906.kpack"), GFX900, NULL), KPACK_ERROR_ARCH_NOT_FOUND);
    EXPECT(load_once(PATHS("gfx906.kpack", "other.kpack"), GFX900, NULL),
           KPACK_ERROR_KERNEL_NOT_FOUND);
    EXPECT(load_once(PATHS("other.kpack", "damaged.kpack"), GFX900, NULL),
           KPACK_ERROR_DECOMPRESSION_FAILED);
    EXPECT(load_once(PATHS("junk.kpack", "other.kpack", "damaged.kpack", "good.kpack"), GFX900,
                     "good"),
           KPACK_SUCCESS);
    EXPECT(load_once(PATHS("good.kpack", "gfx906.kpack"), TARGETS("gfx906", "gfx900"), "906"), 0);
}

static void places(kpack_cache_t cache) {
    EXPECT(mkdir("real", 0777), 0);
    write_file("real/lib.so", "", 0);
    write_archive("real/beside.kpack", (Archive){.key = "lib#7", .content = "real"});
    EXPECT(symlink("real/lib.so", "link.so"), 0);
    Bytes beside = marker("lib", PATHS("beside.kpack"));
    EXPECT(load(cache, beside.data, "real/absent.so", 7, GFX900, "real"), KPACK_SUCCESS);
    EXPECT(load(cache, beside.data, "real/lib.so", 0, GFX900, NULL), KPACK_ERROR_KERNEL_NOT_FOUND);
    EXPECT(load(cache, beside.data, "link.so", 7, GFX900, "real"), KPACK_SUCCESS);

    char *absolute = realpath("good.kpack", NULL);
    EXPECT(load(cache, marker("lib", PATHS(absolute)).data, "/no/lib.so", 0, GFX900, "good"), 0);
    free(absolute);

    Bytes partial = marker("lib/libtest.so", PATHS("../test_partial.kpm"));
    Bytes whole = marker("lib/libtest.so", PATHS("../test_noop.kpm"));
    EXPECT(load(cache, partial.data, "real/lib.so", 0, GFX900, NULL), KPACK_SUCCESS);
    EXPECT(load(cache, whole.data, "real/lib.so", 0, TARGETS("gfx906"), NULL), KPACK_SUCCESS);
}

static void cache_follows_content(kpack_cache_t cache) {
    Bytes reused = marker("lib", PATHS("good.kpack"));
    EXPECT(load(cache, reused.data, "lib.so", 0, GFX900, "good"), KPACK_SUCCESS);
    reused = marker("lib", PATHS("late.kpack"));
    EXPECT(load(cache, reused.data, "lib.so", 0, GFX900, NULL), KPACK_ERROR_ARCHIVE_NOT_FOUND);
    write_archive("late.kpack", (Archive){.content = "late"});
    EXPECT(load(cache, reused.data, "lib.so", 0, GFX900, "late"), KPACK_SUCCESS);
}

void test_loader(void) {
    write_archive("good.kpack", (Archive){.content = "good"});
    kpack_cache_t cache = new_cache();
    bad_arguments(cache);
    markers(cache);
    places(cache);
    cache_follows_content(cache);
    kpack_cache_destroy(cache);
    feature_subsets();
    failures_move_on_and_rank();
}
