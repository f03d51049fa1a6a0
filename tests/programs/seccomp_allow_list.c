// test: not arm64 armhf i386: it lists the calls of x86-64; not musl: it lists glibc's calls
// A filter that kills for any call but the few that the program makes. The shim's own calls are none of those.
#include "seccomp.h"
#include "tcp.h"

#include <poll.h>
#include <sys/resource.h>

static volatile sig_atomic_t alarms;
static int ends[2];

static void count(int signal) { alarms++; }

static void serve(void) {
    struct rlimit none = {0, 0};
    int maps = OK(open("/proc/self/maps", O_RDONLY));
    handle(SIGALRM, count, 0);
    OK(setrlimit(RLIMIT_FSIZE, &none));
    FILTER(LOAD(nr), ALLOW(read), ALLOW(write), ALLOW(poll), ALLOW(alarm), ALLOW(pause), ALLOW(rt_sigreturn),
           ALLOW(brk), ALLOW(getrandom), ALLOW(mkdir), ALLOW(open), ALLOW(fstat), ALLOW(setsockopt), ALLOW(exit_group),
           RETURN(SECCOMP_RET_KILL_PROCESS));
    set_option(ends[0], IPPROTO_TCP, TCP_QUICKACK, 1);
    put(ends[0], "held"), compute();
    CHECK(poll(&(struct pollfd){ends[1], POLLIN}, 1, -1) == 1 && read(ends[1], malloc(8), 8) == 4);
    CHECK(read(maps, malloc(100), 100) == 100 && !mkdir("directory", 0755));
    OK(syscall(SYS_fstat, OK(syscall(SYS_open, "file", O_WRONLY | O_CREAT, 0644)), &(struct stat){0}));
    // A bare program reads this from the vDSO.
    OK(clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0}));
    CHECK(!alarm(1) && pause() == -1 && alarms == 1);
}

int main(void) {
    OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    tcp_pair(ends, 65536);
    EXITS(CHILD(serve()), 0);
    // What was written before the forbidden call arrives.
    DIES(CHILD(FILTER(LOAD(nr), ALLOW(write), RETURN(SECCOMP_RET_KILL_PROCESS)); put(ends[0], "last")), SIGSYS);
    READS(ends[1], "last");
}
