/* Makes a local folder answer like a network file system. For LD_PRELOAD with glibc.
 *
 * After latency_set, each open of a file or a folder below `folder` sleeps first, and so does the first
 * read of each descriptor. With `lookups`, so does each stat of a path.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define DESCRIPTORS 65536
/* Declares `real`, the function that this one stands in front of. */
#define REAL(name)                           \
    static __typeof__(name) *_Atomic real;   \
    if (!real) real = dlsym(RTLD_NEXT, #name)

static char slow_folder[PATH_MAX];
static long delay_micros;
static int delays_lookups;
static atomic_bool unread[DESCRIPTORS];
static atomic_int opens, waiting, most_waiting;

/* Also sets the counts back to 0. Call it while no other thread uses the folder. */
void latency_set(const char *folder, long micros, int lookups) {
    snprintf(slow_folder, sizeof slow_folder, "%s", folder);
    delay_micros = micros;
    delays_lookups = lookups;
    opens = most_waiting = 0;
}

int latency_opens(void) { return opens; }

/* The most calls that slept at one time. */
int latency_most_waiting(void) { return most_waiting; }

static int is_slow(const char *path) {
    return slow_folder[0] && strncmp(path, slow_folder, strlen(slow_folder)) == 0;
}

static void wait_for_server(void) {
    if (delay_micros == 0) return;
    int now = ++waiting, most = most_waiting;
    while (now > most && !atomic_compare_exchange_weak(&most_waiting, &most, now)) {}
    nanosleep(&(struct timespec){delay_micros / 1000000, delay_micros % 1000000 * 1000}, NULL);
    waiting--;
}

static int before_open(const char *path) {
    if (!is_slow(path)) return 0;
    opens++;
    wait_for_server();
    return 1;
}

static int set_unread(int descriptor, int is_unread) {
    return descriptor >= 0 && descriptor < DESCRIPTORS && atomic_exchange(&unread[descriptor], is_unread);
}

static void before_read(int descriptor) {
    if (set_unread(descriptor, 0)) wait_for_server();
}

int open64(const char *path, int flags, ...) {
    REAL(open64);
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    int slow = before_open(path), descriptor = real(path, flags, mode);
    set_unread(descriptor, slow);
    return descriptor;
}

int close(int descriptor) {
    REAL(close);
    set_unread(descriptor, 0);
    return real(descriptor);
}

ssize_t read(int descriptor, void *buffer, size_t count) {
    REAL(read);
    before_read(descriptor);
    return real(descriptor, buffer, count);
}

ssize_t pread64(int descriptor, void *buffer, size_t count, off64_t offset) {
    REAL(pread64);
    before_read(descriptor);
    return real(descriptor, buffer, count, offset);
}

DIR *opendir(const char *path) {
    REAL(opendir);
    int slow = before_open(path);
    DIR *folder = real(path);
    if (folder) set_unread(dirfd(folder), slow);
    return folder;
}

struct dirent64 *readdir64(DIR *folder) {
    REAL(readdir64);
    before_read(dirfd(folder));
    return real(folder);
}

int statx(int at, const char *path, int flags, unsigned mask, struct statx *out) {
    REAL(statx);
    /* Rust passes a null path to learn whether the call exists, though the header forbids it. */
    const char *volatile given = path;
    if (delays_lookups && given && is_slow(given)) wait_for_server();
    return real(at, path, flags, mask, out);
}
