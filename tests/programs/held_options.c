// Options that are held take effect in their place among the sends, and a bad value fails at its own call.
#include "tcp.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

static int option(int fd, int level, int name) {
    int value;
    OK(getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}));
    return value;
}

int main(void) {
    int ends[2], unsent;
    tcp_pair(ends, 65536);
    set_option(ends[0], IPPROTO_TCP, TCP_KEEPIDLE, 77);
    set_option(ends[0], SOL_SOCKET, SO_KEEPALIVE, 1);
    CHECK(option(OK(dup(ends[0])), IPPROTO_TCP, TCP_KEEPIDLE) == 77 && option(ends[0], SOL_SOCKET, SO_KEEPALIVE) == 1);
    FAILS(setsockopt(ends[0], IPPROTO_TCP, TCP_KEEPIDLE, &(int){0}, sizeof(int)), EINVAL);
    FAILS(setsockopt(ends[0], IPPROTO_TCP, TCP_KEEPCNT, &(int){128}, sizeof(int)), EINVAL);
    FAILS(setsockopt(ends[0], IPPROTO_TCP, TCP_NODELAY, &(int){1}, 2), EINVAL);
    CHECK(setsockopt(OK(socket(AF_UNIX, SOCK_STREAM, 0)), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == -1);

    put(ends[0], "sent");
    set_option(ends[0], IPPROTO_TCP, TCP_CORK, 1);
    put(ends[0], "corked");
    CHECK(!ioctl(ends[0], SIOCOUTQNSD, &unsent) && unsent <= 6);
    set_option(ends[0], IPPROTO_TCP, TCP_CORK, 0);
    CHECK(!ioctl(ends[0], SIOCOUTQNSD, &unsent) && unsent == 0);
    READS(ends[1], "sentcorked");
}
