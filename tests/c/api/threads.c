/* Many threads on one archive and one cache, with more archives than it keeps descriptors for. */
#include "support.h"

#include <pthread.h>

enum { THREADS = 64, ARCHIVES = 80, ROUNDS = 20, MAX_DESCRIPTORS = 64 };

static kpack_archive_t archive;
static kpack_cache_t cache;
static pthread_barrier_t start;

static void *work(void *argument) {
    int self = (int)(intptr_t)argument;
    char absent[32];
    snprintf(absent, sizeof absent, "absent-in-thread-%02d", self);
    pthread_barrier_wait(&start);
    for (int i = 0; i < ROUNDS; i++) {
        EXPECT(fetch(archive, absent, "gfx2000", NULL), KPACK_ERROR_KERNEL_NOT_FOUND);
        sched_yield();
        CHECK(strstr(kpack_last_error(), absent));
        EXPECT(fetch(archive, "lib#0", "gfx2000", "gfx2000"), KPACK_SUCCESS);
        EXPECT(load_numbered(cache, (i + self / 2 * 13) % ARCHIVES, NULL), KPACK_SUCCESS);
    }
    return NULL;
}

static void changed_file_is_parsed_again(void) {
    for (int n = 0; n < ARCHIVES; n++) EXPECT(load_numbered(cache, n, NULL), KPACK_SUCCESS);
    write_archive("many_gfx2000.kpack", (Archive){.target = "gfx2000", .content = "a new build"});
    EXPECT(load_numbered(cache, 0, "a new build"), KPACK_SUCCESS);
}

void test_threads(void) {
    for (int n = 0; n < ARCHIVES; n++) write_numbered(n);
    int before = descriptor_count();
    EXPECT(kpack_open("many_gfx2000.kpack", &archive), KPACK_SUCCESS);
    cache = new_cache();

    pthread_t threads[THREADS];
    pthread_barrier_init(&start, NULL, THREADS);
    for (intptr_t i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], NULL, work, (void *)i)) abort();
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&start);
    kpack_close(archive);
    CHECK(descriptor_count() - before <= MAX_DESCRIPTORS);

    changed_file_is_parsed_again();
    kpack_cache_destroy(cache);
    EXPECT(descriptor_count(), before);
}
