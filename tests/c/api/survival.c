/* What host processes do around a loader: fork, exec, upgrade packages, and run short of descriptors. */
#include "support.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

enum { ARCHIVES = 1000, BUSY_ARCHIVES = 100, BUSY_THREADS = 4, FORKS = 100, HUNG_SECONDS = 60 };

static atomic_bool stop;

static void *keep_loading(void *cache) {
    for (int n = 0; !stop; n++) EXPECT(load_numbered(cache, n % BUSY_ARCHIVES, NULL), KPACK_SUCCESS);
    return NULL;
}

/* The other threads do not exist in the child, so any lock that they held would stay locked. */
static void forks_among_busy_threads(kpack_cache_t cache) {
    pthread_t threads[BUSY_THREADS];
    for (int i = 0; i < BUSY_THREADS; i++) {
        if (pthread_create(&threads[i], NULL, keep_loading, cache)) abort();
    }
    for (int i = 0; i < FORKS && failure_count() == 0; i++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(HUNG_SECONDS);
            for (int n = i; n < i + 3; n++) EXPECT(load_numbered(cache, n, NULL), KPACK_SUCCESS);
            EXPECT(load_numbered(new_cache(), i, NULL), KPACK_SUCCESS);
            _exit(failure_count() != 0);
        }
        int status = -1;
        EXPECT(waitpid(child, &status, 0), child);
        EXPECT(status, 0);
    }
    stop = true;
    for (int i = 0; i < BUSY_THREADS; i++) pthread_join(threads[i], NULL);
}

static void a_thousand_archives_under_256_descriptors(kpack_cache_t cache) {
    rlim_t old = set_limit(RLIMIT_NOFILE, 256);
    for (int n = 0; n < 2 * ARCHIVES; n++) EXPECT(load_numbered(cache, n % ARCHIVES, NULL), KPACK_SUCCESS);
    /* One search of the folder opens them all. */
    kpack_cache_t fresh = new_cache();
    EXPECT(load(fresh, marker("lib", PATHS("./")).data, "lib.so", 0, TARGETS("gfx2000"), "gfx2000"), KPACK_SUCCESS);
    kpack_cache_destroy(fresh);
    set_limit(RLIMIT_NOFILE, old);
}

static void descriptors_close_on_exec(void) {
    enum { HIGHEST = 512 };
    bool was_open[HIGHEST];
    for (int fd = 0; fd < HIGHEST; fd++) was_open[fd] = fcntl(fd, F_GETFD) >= 0;
    kpack_archive_t archive = NULL;
    kpack_cache_t cache = new_cache();
    EXPECT(kpack_open("many_gfx2001.kpack", &archive), KPACK_SUCCESS);
    EXPECT(load_numbered(cache, 2, NULL), KPACK_SUCCESS);
    int ours = 0;
    for (int fd = 0; fd < HIGHEST; fd++) {
        int flags = fcntl(fd, F_GETFD);
        if (flags < 0 || was_open[fd]) continue;
        CHECK(flags & FD_CLOEXEC);
        ours++;
    }
    EXPECT(ours, 2);
    kpack_close(archive);
    kpack_cache_destroy(cache);
}

/* An open file keeps serving what it held. Once it is closed, the name decides. */
static void replaced_and_deleted(kpack_cache_t cache) {
    kpack_archive_t archive = NULL;
    EXPECT(kpack_open("many_gfx2000.kpack", &archive), KPACK_SUCCESS);
    EXPECT(load_numbered(cache, 0, NULL), KPACK_SUCCESS);
    EXPECT(load_numbered(cache, 1, NULL), KPACK_SUCCESS);
    write_archive("upgrade", (Archive){.target = "gfx2000", .content = "the next release"});
    EXPECT(rename("upgrade", "many_gfx2000.kpack"), 0);
    EXPECT(unlink("many_gfx2001.kpack"), 0);
    EXPECT(load_numbered(cache, 0, NULL), KPACK_SUCCESS);
    EXPECT(load_numbered(cache, 1, NULL), KPACK_SUCCESS);

    for (int n = 2; n < BUSY_ARCHIVES; n++) EXPECT(load_numbered(cache, n, NULL), KPACK_SUCCESS);
    EXPECT(load_numbered(cache, 0, "the next release"), KPACK_SUCCESS);
    EXPECT(load_numbered(cache, 1, NULL), KPACK_ERROR_ARCHIVE_NOT_FOUND);
    EXPECT(unlink("many_gfx2000.kpack"), 0);
    EXPECT(fetch(archive, "lib#0", "gfx2000", "gfx2000"), KPACK_SUCCESS);
    kpack_close(archive);
}

void test_survival(void) {
    for (int n = 0; n < ARCHIVES; n++) write_numbered(n);
    descriptors_close_on_exec();
    kpack_cache_t cache = new_cache();
    forks_among_busy_threads(cache);
    a_thousand_archives_under_256_descriptors(cache);
    replaced_and_deleted(cache);
    kpack_cache_destroy(cache);
}
