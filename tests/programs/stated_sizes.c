// Calls whose length is not the one that their arguments seem to give.
#include "stale.h"

#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>

static void scheduling(void) {
    struct { uint32_t size, policy; uint64_t flags; int32_t nice; uint32_t priority; uint64_t times[3]; char rest[80]; }
    attributes = {sizeof attributes, SCHED_OTHER, .nice = 19};
    CHECK(!syscall(SYS_sched_setattr, 0, &attributes, 0) && getpriority(PRIO_PROCESS, 0) == 19);
    attributes.rest[79] = 1;
    FAILS(syscall(SYS_sched_setattr, 0, &attributes, 0), E2BIG);
    CHECK(attributes.size >= 48 && attributes.size < sizeof attributes);
    attributes.size = 0;
    make_stale(attributes.rest, sizeof attributes.rest);
    OK(syscall(SYS_sched_setattr, 0, &attributes, 0));
}

// More messages than any other call takes.
static void many_messages(void) {
    enum { MANY = 1100 };
    static struct mmsghdr messages[MANY];
    static struct iovec parts[MANY];
    static char bytes[MANY], sent[MANY];
    for (int i = 0; i < MANY; i++) {
        parts[i] = (struct iovec){bytes + i, 1}, sent[i] = 1 + i % 100;
        messages[i].msg_hdr = (struct msghdr){.msg_iov = parts + i, .msg_iovlen = 1};
    }
    int pair[2];
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    CHECK(write(pair[0], sent, MANY) == MANY);
    for (int got = 0; got < MANY;) got += OK(recvmmsg(pair[1], messages + got, MANY - got, MSG_DONTWAIT, NULL));
    CHECK(!memcmp(bytes, sent, MANY));
}

// The kernel reads no more of a set than its table of descriptors has places.
static void large_select(void) {
    enum { LIMIT = 4096, HIGH = 1500 };
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}));
    int ends[2];
    OK(pipe(ends));
    unsigned char *set = make_stale(malloc(LIMIT / 8), LIMIT / 8);
    FD_ZERO((fd_set *)set);
    FD_SET(ends[1], (fd_set *)set);
    CHECK(select(LIMIT, NULL, (fd_set *)set, NULL, NULL) == 1 && is_stale(set, sizeof(fd_set), LIMIT / 8));
    OK(dup2(ends[1], HIGH));
    for (int count = HIGH + 1; count <= LIMIT; count += LIMIT - HIGH - 1) {
        memset(set, 0, LIMIT / 8);
        set[HIGH / 8] = 1 << HIGH % 8;
        CHECK(select(count, NULL, (fd_set *)set, NULL, &(struct timeval){0}) == 1 && set[HIGH / 8]);
    }
}

int main(void) {
    many_messages();
    large_select();
    scheduling();
}
