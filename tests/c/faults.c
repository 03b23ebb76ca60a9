/* Preloaded, this counts the calls that change a file system, and lets one of them go wrong.
 *
 *   FAULT_STEP=N      the call, counting from 0
 *   FAULT_KIND=kill   the process is killed there; a write gets halfway first
 *   FAULT_KIND=full   the disk fills there; a write gets halfway, and no later call finds room
 *   FAULT_KIND=stop   the process stops there until it is continued, and nothing fails
 *
 * A run that has reached the step says so on standard error. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

typedef enum { BEFORE, AT, AFTER } Moment;

static atomic_long steps;

static Moment step(void) {
    long now = steps++, chosen = atol(getenv("FAULT_STEP"));
    if (now == chosen) fputs("fault injected\n", stderr);
    if (strcmp(getenv("FAULT_KIND"), "stop") == 0) {
        if (now == chosen) raise(SIGSTOP);
        return BEFORE;
    }
    return now < chosen ? BEFORE : now == chosen ? AT : AFTER;
}

static void kill_if_asked(void) {
    if (strcmp(getenv("FAULT_KIND"), "kill") == 0) raise(SIGKILL);
}

/* Counts a call, and tells whether it fails. */
static bool fails(bool needs_room) {
    if (step() == BEFORE) return false;
    kill_if_asked();
    if (needs_room) errno = ENOSPC;
    return needs_room;
}

#define TRANSFER(fd, size, call)                       \
    Moment moment = fd > 2 ? step() : BEFORE;          \
    if (moment == AT) size -= size / 2;                \
    ssize_t done = moment == AFTER ? -1 : (call);      \
    if (moment != BEFORE) kill_if_asked();             \
    if (moment == AFTER) errno = ENOSPC;               \
    return done

ssize_t write(int fd, const void *data, size_t size) { TRANSFER(fd, size, REAL(write)(fd, data, size)); }

ssize_t copy_file_range(int from, off64_t *from_at, int to, off64_t *to_at, size_t size, unsigned flags) {
    TRANSFER(to, size, REAL(copy_file_range)(from, from_at, to, to_at, size, flags));
}

int open64(const char *path, int flags, ...) {
    if (!(flags & O_CREAT)) return REAL(open64)(path, flags);
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    return fails(true) ? -1 : REAL(open64)(path, flags, mode);
}

int mkdir(const char *path, mode_t mode) { return access(path, F_OK) && fails(true) ? -1 : REAL(mkdir)(path, mode); }

int symlink(const char *text, const char *path) { return fails(true) ? -1 : REAL(symlink)(text, path); }

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    return fails(true) ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int fsync(int fd) { return fails(true) ? -1 : REAL(fsync)(fd); }

int rename(const char *from, const char *to) { return fails(true) ? -1 : REAL(rename)(from, to); }

int flock(int fd, int operation) { return fails(false) ? -1 : REAL(flock)(fd, operation); }

int fchmod(int fd, mode_t mode) { return fails(false) ? -1 : REAL(fchmod)(fd, mode); }

int unlinkat(int folder, const char *path, int flags) { return fails(false) ? -1 : REAL(unlinkat)(folder, path, flags); }
