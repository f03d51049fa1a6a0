// test: root
// What the kernel does not read of an argument may differ between variants.
#include "stale.h"

#include <linux/capability.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/timex.h>

static void set_host(void *address, uint32_t host) {
    ((struct sockaddr_in *)address)->sin_family = AF_INET;
    ((struct sockaddr_in *)address)->sin_addr.s_addr = htonl(host);
}

static void multicast(int loopback) {
    int fd = OK(socket(AF_INET, SOCK_DGRAM, 0)), fd6 = OK(socket(AF_INET6, SOCK_DGRAM, 0));
    struct group_req *group = STALE(struct group_req);
    group->gr_interface = loopback, set_host(&group->gr_group, 0xef010203);
    OK(setsockopt(fd, IPPROTO_IP, MCAST_JOIN_GROUP, group, sizeof *group));

    struct group_source_req *source = STALE(struct group_source_req);
    source->gsr_interface = loopback;
    set_host(&source->gsr_group, 0xef010203), set_host(&source->gsr_source, 0x7f000002);
    OK(setsockopt(fd, IPPROTO_IP, MCAST_BLOCK_SOURCE, source, sizeof *source));

    struct group_filter *filter = STALE(struct group_filter);
    filter->gf_interface = loopback, filter->gf_fmode = MCAST_INCLUDE, filter->gf_numsrc = 1;
    set_host(&filter->gf_group, 0xef010203), set_host(filter->gf_slist, 0x7f000003);
    OK(setsockopt(fd, IPPROTO_IP, MCAST_MSFILTER, filter, sizeof *filter));
    // The answer is in the leader's layout.
    if (NARROWEST == 64) {
        set_host(filter->gf_slist, 0);
        OK(getsockopt(fd, IPPROTO_IP, MCAST_MSFILTER, filter, &(socklen_t){sizeof *filter}));
        CHECK(((struct sockaddr_in *)filter->gf_slist)->sin_addr.s_addr == htonl(0x7f000003));
    }

    struct sockaddr_in6 *group6 = (struct sockaddr_in6 *)&group->gr_group;
    group6->sin6_family = AF_INET6, group6->sin6_addr = (struct in6_addr){{{0xff, 0x01, [15] = 0x99}}};
    OK(setsockopt(fd6, IPPROTO_IPV6, MCAST_JOIN_GROUP, group, sizeof *group));

    struct ip_mreqn *interface = STALE(struct ip_mreqn);
    interface->imr_address.s_addr = 0, interface->imr_ifindex = loopback;
    OK(setsockopt(fd, IPPROTO_IP, IP_MULTICAST_IF, interface, sizeof *interface));

    struct packet_mreq *member = STALE(struct packet_mreq);
    member->mr_ifindex = loopback, member->mr_type = PACKET_MR_ALLMULTI, member->mr_alen = 0;
    int packets = OK(socket(AF_PACKET, SOCK_RAW, 0));
    OK(setsockopt(packets, SOL_PACKET, PACKET_ADD_MEMBERSHIP, member, sizeof *member));
}

static void names_and_keys(void) {
    int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
    char name[IFNAMSIZ];
    OK(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, strcpy(make_stale(name, sizeof name), "lo"), sizeof name));
    OK(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, strcpy(make_stale(name, sizeof name), "reno"), sizeof name));
    CHECK(!getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){sizeof name}) && !strcmp(name, "reno"));
    struct tcp_md5sig *key = STALE(struct tcp_md5sig);
    set_host(&key->tcpm_addr, INADDR_LOOPBACK), key->tcpm_flags = 0, key->tcpm_keylen = 3;
    memcpy(key->tcpm_key, "key", 3);
    CHECK(!setsockopt(fd, IPPROTO_TCP, TCP_MD5SIG, key, sizeof *key) || errno == ENOPROTOOPT);
}

static void packet_info(void) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
    CHECK(!bind(fd, &address, sizeof address) && !getsockname(fd, &address, &(socklen_t){sizeof address}));
    struct { struct cmsghdr header; struct in_pktinfo info; } control;
    make_stale(&control, sizeof control);
    control.header = (struct cmsghdr){CMSG_LEN(sizeof control.info), IPPROTO_IP, IP_PKTINFO};
    control.info.ipi_ifindex = 0, control.info.ipi_spec_dst = address.sin_addr;
    struct iovec data = {"x", 1};
    OK(sendmsg(fd, &(struct msghdr){&address, sizeof address, &data, 1, &control, sizeof control}, 0));
    READS(fd, "x");
}

static void mount_options(void) {
    char *options = strcpy(make_stale(malloc(PAGE), PAGE), "mode=0712");
    struct stat status;
    CHECK(!mkdir("place", 0755) && !unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    OK(mount("none", "place", "tmpfs", 0, options));
    CHECK(!stat("place", &status) && (status.st_mode & 0777) == 0712);
}

int main(void) {
    multicast(if_nametoindex("lo"));
    names_and_keys();
    packet_info();
    mount_options();

    struct timex *clock = STALE(struct timex);
    clock->modes = 0;
    CHECK(adjtimex(clock) >= 0 && clock->tick > 0);
    AGREE(clock->tick, clock->status, clock->time.tv_sec);

    cap_user_header_t header = STALE(struct __user_cap_header_struct);
    header->version = 0;
    CHECK(!syscall(SYS_capget, header, NULL) && header->version == _LINUX_CAPABILITY_VERSION_3);
    CHECK(is_stale(header, sizeof header->version, sizeof *header));
}
