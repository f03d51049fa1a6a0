// Sends that the kernel takes only in part arrive whole and in order, though the sender exits at once.
#include "check.h"

#include <netinet/in.h>
#include <poll.h>

enum { TOTAL = 8 << 20 };
static unsigned char bytes[TOTAL], received[1 << 16];

static void send_all(struct sockaddr_in *address) {
    int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
    OK(connect(fd, address, sizeof *address));
    OK(fcntl(fd, F_SETFL, O_NONBLOCK));
    for (long sent = 0; sent < TOTAL;) {
        long taken = send(fd, bytes + sent, TOTAL - sent < 100000 ? TOTAL - sent : 100000, 0);
        if (taken < 0)
            CHECK(errno == EAGAIN && poll(&(struct pollfd){fd, POLLOUT}, 1, -1) == 1);
        else
            sent += taken;
    }
}

int main(void) {
    for (long i = 0; i < TOTAL; i++) bytes[i] = i % 251;
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    int listener = OK(socket(AF_INET, SOCK_STREAM, 0));
    CHECK(!bind(listener, &address, sizeof address) && !listen(listener, 1));
    OK(getsockname(listener, &address, &(socklen_t){sizeof address}));
    pid_t sender = CHILD(send_all(&address));
    long fd = OK(accept(listener, NULL, NULL)), total = 0;
    for (long got; (got = OK(read(fd, received, sizeof received))); total += got)
        CHECK(total + got <= TOTAL && !memcmp(received, bytes + total, got));
    CHECK(total == TOTAL);
    EXITS(sender, 0);
}
