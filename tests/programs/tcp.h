// A connection on loopback, on which output is held.
#pragma once

#include "check.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

static inline void set_option(int fd, int level, int name, int value) {
    OK(setsockopt(fd, level, name, &value, sizeof value));
}

// `ends[0]` sends without delay. `ends[1]` gets a receive buffer of `room` bytes.
static inline void tcp_pair(int ends[2], int room) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    int listener = OK(socket(AF_INET, SOCK_STREAM, 0));
    set_option(listener, SOL_SOCKET, SO_RCVBUF, room);
    CHECK(!bind(listener, &address, sizeof address) && !listen(listener, 1));
    OK(getsockname(listener, &address, &(socklen_t){sizeof address}));
    OK(connect(ends[0] = OK(socket(AF_INET, SOCK_STREAM, 0)), &address, sizeof address));
    set_option(ends[0], IPPROTO_TCP, TCP_NODELAY, 1);
    ends[1] = OK(accept(listener, NULL, NULL));
    close(listener);
}

// Takes a few milliseconds, and makes no call.
static inline void compute(void) {
    for (volatile int count = 0; count < 3000000; count++) {}
}
