// test: not arm64 armhf i386: an emulator has no such clone
// A child that is no thread may share its parent's memory, descriptors or signal handlers.
#include "check.h"

#include <poll.h>

static char stack[1 << 16] __attribute__((aligned(16)));
static volatile int value;
static int ends[2];

static int run(int (*body)(void *), int flags, int *pidfd) {
    return OK(clone(body, stack + sizeof stack, flags | SIGCHLD, NULL, pidfd));
}

static int nothing(void *unused) { return 0; }

static int answer(void *unused) {
    while (value != 1) sched_yield();
    value = 2;
    return 0;
}

static int replace_pipe(void *unused) { return dup2(open("file", O_RDONLY), ends[0]) < 0; }
static int close_own(void *unused) { return unshare(CLONE_FILES) || close(ends[1]); }

static int exec_true(void *unused) { return execlp("true", "true", NULL); }
static int ignore(void *unused) { return signal(SIGUSR1, SIG_IGN) == SIG_ERR; }

static int lowest_free(void) {
    int fd = OK(dup(1));
    close(fd);
    return fd;
}

int main(void) {
    int pidfd, lowest = lowest_free();
    EXITS(run(nothing, CLONE_PIDFD, &pidfd), 0);
    CHECK(pidfd == lowest && poll(&(struct pollfd){pidfd, POLLIN}, 1, 0) == 1);

    for (int round = 0; round < 3; round++) {
        value = 0;
        pid_t child = run(answer, CLONE_VM, NULL);
        value = 1;
        EXITS(child, 0);
        CHECK(value == 2);
    }

    close(create("file", "text"));
    OK(pipe(ends));
    EXITS(run(replace_pipe, CLONE_FILES, NULL), 0);
    READS(ends[0], "text");
    EXITS(run(close_own, CLONE_FILES, NULL), 0);
    OK(fcntl(ends[1], F_GETFD));
    lowest = lowest_free();
    EXITS(run(exec_true, CLONE_FILES, NULL), 0);
    CHECK(lowest_free() == lowest);

    EXITS(run(ignore, CLONE_VM | CLONE_SIGHAND | CLONE_FILES | CLONE_FS, NULL), 0);
    CHECK(signal(SIGUSR1, SIG_DFL) == SIG_IGN);
}
