// test: parallel; not arm64 armhf i386: qemu-user does not know the option
// What MSG_ZEROCOPY sends is what was in the buffer, whatever the program sends next, and the kernel says when it is done.
#include "tcp.h"

#include <poll.h>

enum { SIZE = 8192, SENDS = 6 };

static void *idle(void *unused) { return pause(), unused; }

int main(void) {
    static char out[SENDS][SIZE], in[SENDS][SIZE], other[SIZE];
    int ends[2];
    start(idle, NULL);
    tcp_pair(ends, 4096);
    set_option(ends[0], SOL_SOCKET, SO_SNDBUF, 1 << 20);
    set_option(ends[0], SOL_SOCKET, SO_ZEROCOPY, 1);
    for (int i = 0; i < SENDS; i++) {
        struct mmsghdr message = {{.msg_iov = &(struct iovec){memset(out[i], 'a' + i, SIZE), SIZE}, .msg_iovlen = 1}};
        if (i % 3 == 0) CHECK(send(ends[0], out[i], SIZE, MSG_ZEROCOPY) == SIZE);
        if (i % 3 == 1) CHECK(sendmsg(ends[0], &message.msg_hdr, MSG_ZEROCOPY) == SIZE);
        if (i % 3 == 2) CHECK(sendmmsg(ends[0], &message, 1, MSG_ZEROCOPY) == 1 && message.msg_len == SIZE);
    }
    agree(memset(other, '!', SIZE), SIZE);
    CHECK(recv(ends[1], in, sizeof in, MSG_WAITALL) == sizeof in && !memcmp(in, out, sizeof in));
    CHECK(poll(&(struct pollfd){ends[0]}, 1, -1) == 1);
    OK(recvmsg(ends[0], &(struct msghdr){.msg_control = other, .msg_controllen = 256}, MSG_ERRQUEUE));
}
