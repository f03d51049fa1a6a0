// test: not musl: it fills the padding of a cmsghdr, which musl reads
// A descriptor crosses a Unix socket, with addresses in the bytes that the kernel ignores.
#include "check.h"

#include <sys/socket.h>
#include <sys/un.h>

static void litter(void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) ((char *)bytes)[i] = (uint64_t)(uintptr_t)litter >> (i % 4 * 8 + 12);
}

int main(void) {
    struct sockaddr_un address;
    litter(&address, sizeof address);
    address.sun_family = AF_UNIX;
    strcpy(address.sun_path, "socket");
    int receiver = OK(socket(AF_UNIX, SOCK_DGRAM, 0)), fd;
    OK(bind(receiver, &address, sizeof address));
    union { struct cmsghdr header; char space[CMSG_SPACE(sizeof fd)]; } control;
    struct msghdr message = {&address, sizeof address, &(struct iovec){(char[]){'x'}, 1}, 1, &control, sizeof control};
    EXITS(CHILD({
        litter(&control, sizeof control);
        control.header = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), &(int){create("file", "passed")}, sizeof fd);
        OK(sendmsg(OK(socket(AF_UNIX, SOCK_DGRAM, 0)), &message, 0));
    }), 0);
    CHECK(recvmsg(receiver, &message, 0) == 1 && control.header.cmsg_type == SCM_RIGHTS);
    memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    READS(fd, "passed");
    printf("%d %.6s\n", fd, (char *)map(PAGE, MAP_PRIVATE, fd));
}
