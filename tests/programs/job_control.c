// test: not musl: it relies on glibc's daemon
// The wait family, groups, sessions, stopping and continuing, and a daemon.
#include "check.h"

#include <sys/resource.h>

int main(void) {
    int status, ends[2];
    pid_t child = CHILD(for (;;) pause());
    CHECK(!setpgid(child, child) && getpgid(child) == child && !waitpid(child, &status, WNOHANG));
    CHECK(!kill(-child, SIGSTOP) && waitpid(-child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    CHECK(!kill(child, SIGCONT) && waitpid(child, &status, WCONTINUED) == child && WIFCONTINUED(status));
    siginfo_t info;
    CHECK(!killpg(child, SIGTERM) && !waitid(P_PID, child, &info, WEXITED | WNOWAIT));
    CHECK(info.si_pid == child && info.si_code == CLD_KILLED && info.si_status == SIGTERM);
    struct rusage usage;
    CHECK(wait4(-1, &status, 0, &usage) == child && status == SIGTERM);
    AGREE(usage.ru_minflt);
    DIES(CHILD(abort()), SIGABRT);
    child = CHILD(for (;;) __asm__ volatile(""));
    OK(kill(child, SIGKILL));
    DIES(child, SIGKILL);
    OK(pipe(ends));
    EXITS(CHILD(OK(daemon(0, 0)); put(ends[1], getsid(0) == getpid() ? "detached" : "attached")), 0);
    READS(ends[0], "detached");
}
