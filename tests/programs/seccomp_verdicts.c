// test: not musl: its filters expect glibc's calls
// A program's own seccomp filters: each verdict, several filters, threads, fork and exec.
#include "seccomp.h"

#include <sys/resource.h>

#define FAIL_WITH(error) (SECCOMP_RET_ERRNO | (error))

static volatile sig_atomic_t traps;

static void trapped(int signal, siginfo_t *info, void *context) {
    CHECK(info->si_code == 1 && info->si_errno == 42 && info->si_syscall == SYS_getppid && info->si_call_addr);
    traps++;
}

static void errors(void) {
    ONLY(mkdirat, FAIL_WITH(EROFS));
    FAILS(mkdirat(AT_FDCWD, "never", 0755), EROFS);
    CHECK(prctl(PR_GET_SECCOMP) == 2);
    // Of equal actions the newest counts, and otherwise the strictest.
    ONLY(mkdirat, FAIL_WITH(EMLINK)), ONLY(mkdirat, SECCOMP_RET_LOG);
    FAILS(mkdirat(AT_FDCWD, "never", 0755), EMLINK);
    ONLY(unlinkat, FAIL_WITH(0)), ONLY(getsid, SECCOMP_RET_TRACE), ONLY(madvise, FAIL_WITH(EIO));
    CHECK(unlinkat(AT_FDCWD, "missing", 0) == 0);
    FAILS(getsid(0), ENOSYS);
    FAILS(madvise(map(PAGE, MAP_PRIVATE, -1), PAGE, MADV_DONTNEED), EIO);
    FILTER(LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_dup, 0, 7), LOAD(args[0]), BPF_STMT(BPF_ST, 3),
           BPF_STMT(BPF_LDX | BPF_MEM, 3), BPF_STMT(BPF_ALU | BPF_MUL | BPF_X, 0), BPF_JUMP(BPF_JMP | BPF_JGT, 3, 0, 2),
           BPF_STMT(BPF_ALU | BPF_OR, SECCOMP_RET_ERRNO), BPF_STMT(BPF_RET | BPF_A, 0), RETURN(SECCOMP_RET_ALLOW));
    OK(dup(1));
    FAILS(dup(3), 9);
    EXITS(CHILD(FAILS(mkdirat(AT_FDCWD, "never", 0755), EMLINK)), 0);
}

static void invalid(void) {
    FAILS(FILTER_WITH(0, LOAD(nr)), EINVAL);
    FAILS(FILTER_WITH(0, BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 64), RETURN(SECCOMP_RET_ALLOW)), EINVAL);
    FAILS(FILTER_WITH(0, BPF_STMT(BPF_LD | BPF_MEM, 0), RETURN(SECCOMP_RET_ALLOW)), EINVAL);
    FAILS(FILTER_WITH(0, BPF_STMT(BPF_JMP | BPF_JA, 1), RETURN(SECCOMP_RET_ALLOW)), EINVAL);
    FAILS(FILTER_WITH(1 << 20, RETURN(SECCOMP_RET_ALLOW)), EINVAL);
    FAILS(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, NULL), EFAULT);
    FAILS(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL), EINVAL);
    CHECK(prctl(PR_GET_SECCOMP) == 0);
}

static void trap(void) {
    handle_info(SIGSYS, trapped, 0);
    ONLY(getppid, SECCOMP_RET_TRAP | 42);
    getppid(), raw_call(SYS_getppid, 0, 0, 0);
    CHECK(traps == 2);
    DIES(CHILD(mask(SIG_BLOCK, SIGSYS); getppid()), SIGSYS);
}

static pthread_barrier_t barrier;

static void *killed_alone(void *unused) {
    ONLY(getppid, SECCOMP_RET_KILL_THREAD);
    getppid();
    _exit(1);
}

static void *synchronized(void *unused) {
    pthread_barrier_wait(&barrier);
    FAILS(getsid(0), EDOM);
    return NULL;
}

static void threads(void) {
    join(start(killed_alone, NULL));
    CHECK(getppid() > 0 && !pthread_barrier_init(&barrier, NULL, 2));
    pthread_t thread = start(synchronized, NULL);
    OK(FILTER_WITH(SECCOMP_FILTER_FLAG_TSYNC, LOAD(nr), ON(SYS_getsid, FAIL_WITH(EDOM)), RETURN(SECCOMP_RET_ALLOW)));
    pthread_barrier_wait(&barrier);
    join(thread), join(start(killed_alone, NULL));
}

int main(int count, char **arguments) {
    if (count > 1) {
        FAILS(getsid(0), EDOM);
        return getppid();
    }
    OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    EXITS(CHILD(errors()), 0), EXITS(CHILD(invalid()), 0), EXITS(CHILD(trap()), 0), EXITS(CHILD(threads()), 0);
    DIES(CHILD(ONLY(getppid, SECCOMP_RET_KILL_PROCESS); getppid()), SIGSYS);
    DIES(CHILD(ONLY(getppid, SECCOMP_RET_KILL_THREAD); getppid()), SIGSYS);
    DIES(CHILD(OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)); put(1, "strict\n"); getppid()), SIGKILL);
    DIES(CHILD(ONLY(getsid, FAIL_WITH(EDOM)), ONLY(getppid, SECCOMP_RET_KILL_PROCESS);
               execl(arguments[0], arguments[0], "again", NULL)),
         SIGSYS);
}
