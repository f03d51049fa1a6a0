// Socket options whose answer is not simply `optlen` bytes come back whole in every variant.
#include "stale.h"

#include <linux/filter.h>
#include <netinet/in.h>
#include <sys/socket.h>

#define SO_PEERPIDFD 77
#define IPV6_FLOWLABEL_MGR 32

static void filter(void) {
    struct sock_filter given[] = {BPF_STMT(BPF_LD | BPF_W | BPF_LEN, 0), BPF_STMT(BPF_RET | BPF_K, 1234)};
    int fd = OK(socket(AF_UNIX, SOCK_DGRAM, 0));
    OK(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &(struct sock_fprog){2, given}, sizeof(struct sock_fprog)));
    socklen_t count = 0;
    CHECK(!getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, NULL, &count) && count == 2);
    void *back = guarded(sizeof given);
    CHECK(!getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, back, &count) && !memcmp(back, given, sizeof given));
    RECEIVED(back, sizeof given);
}

static void peer(void) {
    int pair[2], pidfd = -1;
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    socklen_t length = 0;
    AGREE(getsockopt(pair[0], SOL_SOCKET, SO_PEERGROUPS, NULL, &length), length);
    CHECK(length == getgroups(0, NULL) * sizeof(gid_t));
    if (getsockopt(pair[0], SOL_SOCKET, SO_PEERPIDFD, &pidfd, &(socklen_t){sizeof pidfd}))
        CHECK(errno == ENOPROTOOPT);
    else
        OK(close(pidfd));
}

static void source_filter(void) {
    struct in_addr group = {htonl(0xef010203)}, loopback = {htonl(INADDR_LOOPBACK)}, source = {htonl(0x7f000002)};
    int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
    struct ip_mreq_source join = {group, loopback, source};
    OK(setsockopt(fd, IPPROTO_IP, IP_ADD_SOURCE_MEMBERSHIP, &join, sizeof join));
    socklen_t length = IP_MSFILTER_SIZE(4);
    struct ip_msfilter *filter = make_stale(malloc(length), length);
    filter->imsf_multiaddr = group, filter->imsf_interface = loopback, filter->imsf_numsrc = 4;
    CHECK(!getsockopt(fd, IPPROTO_IP, IP_MSFILTER, filter, &length) && length == IP_MSFILTER_SIZE(1));
    CHECK(filter->imsf_numsrc == 1 && filter->imsf_slist[0].s_addr == source.s_addr);
    CHECK(is_stale(filter, length, IP_MSFILTER_SIZE(4)));
}

// `setsockopt` writes the label that the kernel has chosen into the request.
static void flow_label(void) {
    struct {
        struct in6_addr to;
        uint32_t label;
        uint8_t action, share;
        uint16_t flags, expires, linger, unused[2];
    } request = {IN6ADDR_LOOPBACK_INIT, .share = 1, .flags = 1};
    int fd = OK(socket(AF_INET6, SOCK_DGRAM, 0));
    CHECK(!setsockopt(fd, IPPROTO_IPV6, IPV6_FLOWLABEL_MGR, &request, sizeof request) && request.label);
    AGREE(request.label);
}

int main(void) {
    filter();
    peer();
    source_filter();
    flow_label();
}
