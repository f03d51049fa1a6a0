// test: root
// What the kernel does not write of a buffer stays each variant's own.
#include "stale.h"
#include "tcp.h"

#include <net/if.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/klog.h>
#include <sys/resource.h>

enum { SYS_statmount_ = 457, SYS_listmount_ = 458, LOG_SIZE_BUFFER = 10 };

static void children(void) {
    int ends[2], *status = STALE(int);
    OK(pipe(ends));
    pid_t child = CHILD(close(ends[1]); read(ends[0], ends, 1); _exit(7));
    CHECK(!wait4(child, status, WNOHANG, NULL) && is_stale(status, 0, sizeof *status));
    close(ends[1]);
    siginfo_t *info = STALE(siginfo_t);
    CHECK(!waitid(P_PID, child, info, WEXITED) && info->si_pid == child && info->si_status == 7);
    CHECK(is_stale(info, offsetof(siginfo_t, si_status) + sizeof(int), sizeof *info));
    // A failure clears the fields.
    FAILS(waitid(P_PID, child, info, WEXITED), ECHILD);
    CHECK(!info->si_pid && !info->si_signo);
}

static void interface(void) {
    struct ifreq *request = STALE(struct ifreq);
    strcpy(request->ifr_name, "lo");
    CHECK(!ioctl(OK(socket(AF_INET, SOCK_DGRAM, 0)), SIOCGIFFLAGS, request) && request->ifr_flags & IFF_LOOPBACK);
    CHECK(is_stale(request, 3, IFNAMSIZ - 1) && is_stale(request, IFNAMSIZ + sizeof(short), sizeof *request));
}

// libnuma asks for one bit more than its mask has.
static void nodes(void) {
    char *mask = make_stale(malloc(256), 256);
    CHECK(!syscall(SYS_get_mempolicy, NULL, mask, 1025L, NULL, 0L) || errno == ENOSYS);
    CHECK(is_stale(mask, 128, 256));
}

static void mounts(void) {
    struct { uint32_t size, spare; uint64_t id, mask, space; } request = {sizeof request, 0, -1ULL};
    uint64_t id;
    long found = syscall(SYS_listmount_, &request, &id, 1L, 0);
    if (found < 0) return CHECK(errno == ENOSYS || errno == E2BIG);
    request.id = id, request.mask = 1;
    uint32_t *answer = make_stale(malloc(PAGE), PAGE);
    CHECK(!syscall(SYS_statmount_, &request, answer, PAGE, 0) && is_stale(answer, answer[0], PAGE));
    agree(answer, answer[0]);
}

static void *idle(void *unused) { return (void *)(long)pause(); }

// With a second thread, the kernel gets copies of the buffers.
static void discarded(void) {
    int ends[2];
    char buffer[] = "untouched";
    tcp_pair(ends, 65536);
    start(idle, NULL);
    put(ends[0], "discarded");
    CHECK(recv(ends[1], buffer, 9, MSG_TRUNC | MSG_WAITALL) == 9 && !strcmp(buffer, "untouched"));
    put(ends[0], "discarded");
    CHECK(recv(ends[1], make_stale(buffer, 9), 9, MSG_TRUNC | MSG_WAITALL) == 9 && is_stale(buffer, 0, 9));
}

int main(void) {
    children();
    interface();
    nodes();
    mounts();
    char *log = make_stale(malloc(64), 64);
    CHECK(klogctl(LOG_SIZE_BUFFER, log, 64) > 64 && is_stale(log, 0, 64));
    discarded();
}
