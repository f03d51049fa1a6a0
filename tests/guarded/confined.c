// Gives up what a daemon gives up, says its id on standard error, and waits for the end of its input.
#include "seccomp.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/resource.h>

static void *idle(void *unused) { return pause(), unused; }

static pid_t tid_of(pthread_t thread) {
    clockid_t clock;
    CHECK(!pthread_getcpuclockid(thread, &clock));
    return ~(clock >> 3);
}

int main(void) {
    cpu_set_t processors;
    pthread_t thread = start(idle, NULL);
    OK(sched_getaffinity(0, sizeof processors, &processors));
    for (int processor = CPU_SETSIZE - 1; CPU_COUNT(&processors) > 1; processor--) CPU_CLR(processor, &processors);
    CHECK(!pthread_setaffinity_np(thread, sizeof processors, &processors) && !setpriority(PRIO_PROCESS, tid_of(thread), 7));
    CHECK(nice(3) != -1 && !sched_setscheduler(getpid(), SCHED_BATCH, &(struct sched_param){0}));
    OK(mlock(map(4 * PAGE, MAP_PRIVATE, -1), 4 * PAGE));
    CHECK(!mkdir("jail", 0755) && !chroot("jail") && !chdir("/"));

    CHECK(!prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN) && !prctl(PR_SET_KEEPCAPS, 1));
    CHECK(!setgroups(2, (gid_t[]){12, 34}) && !setresgid(5, 6, 7) && !setresuid(8, 9, 10));
    setfsuid(10);
    struct __user_cap_data_struct kept[2] = {{1 << CAP_NET_BIND_SERVICE, 1 << CAP_NET_BIND_SERVICE}};
    OK(syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, gettid()}, kept));
    CHECK(!prctl(PR_SET_DUMPABLE, 1) && !prctl(PR_SET_DUMPABLE, 0));
    ONLY(mkdirat, SECCOMP_RET_KILL_PROCESS);
    dprintf(2, "%d\n", getpid());
    CHECK(read(0, &(char){0}, 1) == 0);
}
