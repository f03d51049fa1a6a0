// TCP and UDP: addresses, options, short buffers and batches of messages.
#include "check.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

static struct sockaddr_in address;

static int bound(int type) {
    int fd = OK(socket(AF_INET, type, 0));
    address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    OK(bind(fd, &address, sizeof address));
    OK(getsockname(fd, &address, &(socklen_t){sizeof address}));
    return fd;
}

int main(void) {
    int client = bound(SOCK_STREAM), listener = bound(SOCK_STREAM), value;
    OK(listen(listener, 1));
    OK(connect(client, &address, sizeof address));
    char *buffer = guarded(64);
    socklen_t length = 4;
    int server = OK(accept4(listener, (struct sockaddr *)buffer, &length, SOCK_CLOEXEC));
    CHECK(length == sizeof address);
    RECEIVED(buffer, 4);
    OK(setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    CHECK(!getsockopt(client, IPPROTO_TCP, TCP_NODELAY, &value, &length) && value == 1);
    put(client, "hello");
    OK(shutdown(client, SHUT_WR));
    CHECK(recv(server, buffer, 5, MSG_PEEK | MSG_WAITALL) == 5 && !ioctl(server, FIONREAD, &value) && value == 5);
    READS(server, "hello");
    READS(server, "");

    CHECK(!close(server) && !close(listener));
    FAILS(send(client, "x", 1, MSG_NOSIGNAL), EPIPE);

    int udp = bound(SOCK_DGRAM);
    struct mmsghdr message = {{&address, sizeof address, &(struct iovec){"datagram", 8}, 1}};
    struct mmsghdr batch[] = {message, message};
    CHECK(sendmmsg(udp, batch, 2, 0) == 2 && batch[1].msg_len == 8);
    buffer = guarded(3);
    CHECK(recv(udp, buffer, 3, MSG_TRUNC) == 8);
    RECEIVED(buffer, 3);
    message.msg_hdr.msg_iov = &(struct iovec){buffer, 3};
    CHECK(recvmmsg(udp, &message, 1, 0, NULL) == 1 && message.msg_len == 3 && message.msg_hdr.msg_flags == MSG_TRUNC);
    RECEIVED(buffer, 3);
}
