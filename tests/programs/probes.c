// Questions that tools ask of any descriptor, and runtimes of any processor, are answered without a warning.
#include "check.h"

#include <linux/fs.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

int main(void) {
    int fd = create("file", "text"), owner = getpid(), pair[2];
    unsigned long requests[] = {BLKGETSIZE, BLKIOMIN, BLKIOOPT, BLKALIGNOFF, BLKDISCARDZEROES, FIBMAP};
    for (size_t i = 0; i < COUNT(requests); i++) {
        long answer = 0;
        AGREE(ioctl(fd, requests[i], &answer));
        AGREE(answer);
    }
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    OK(ioctl(pair[0], SIOCSPGRP, &owner));
    int *told = guarded(sizeof *told);
    CHECK(!ioctl(pair[0], SIOCGPGRP, told) && *told == owner);
    RECEIVED(told, sizeof *told);
    struct ifreq *loopback = guarded(sizeof *loopback);
    strcpy(loopback->ifr_name, "lo");
    CHECK(!ioctl(pair[0], SIOCGIFMAP, loopback) && !loopback->ifr_map.mem_end && !loopback->ifr_map.port);
    struct ifmap *device = &loopback->ifr_map;
    RECEIVED_STRUCT(loopback, device->mem_start, device->base_addr, device->irq, device->dma);
    AGREE(pkey_alloc(0, 0));
}
