/* Preloaded into a container and its runner, so that their syncs can fail and their clock can be set.
   The test changes the file that $MISHAPS names, which every such process has mapped. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static struct mishaps {
    int64_t clock_ahead;
    int64_t failed_syncs;
    int64_t fatal; /* The sync is done, and then the process is killed. */
    char failing[1024]; /* A pattern of paths. */
} none, *mishaps = &none;

static int (*real_clock)(clockid_t, struct timespec *);

__attribute__((constructor)) static void attach(void) {
    int file = open(getenv("MISHAPS"), O_RDWR);
    mishaps = mmap(NULL, sizeof none, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    real_clock = dlsym(RTLD_NEXT, "clock_gettime");
}

static int sync_unless_failing(long call, int descriptor) {
    char link[32], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (readlink(link, path, sizeof path - 1) < 0 || fnmatch(mishaps->failing, path, 0))
        return syscall(call, descriptor);
    __atomic_add_fetch(&mishaps->failed_syncs, 1, __ATOMIC_SEQ_CST);
    if (mishaps->fatal && !syscall(call, descriptor))
        raise(SIGKILL);
    errno = EIO;
    return -1;
}

int fsync(int descriptor) { return sync_unless_failing(SYS_fsync, descriptor); }

int fdatasync(int descriptor) { return sync_unless_failing(SYS_fdatasync, descriptor); }

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = real_clock ? real_clock(clock, now) : syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)
        now->tv_sec += mishaps->clock_ahead;
    return result;
}

time_t time(time_t *result) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return result ? (*result = now.tv_sec) : now.tv_sec;
}
