// test: root
// The ioctl requests for interfaces, routes and neighbours, with all that the kernel ignores left unset.
#include "stale.h"

#include <net/if.h>
#include <net/if_arp.h>
#include <net/route.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <linux/ethtool.h>
#include <linux/if_tun.h>
#include <linux/sockios.h>

static int inet;

static struct ifreq *named(const char *name) {
    struct ifreq *request = STALE(struct ifreq);
    strcpy(request->ifr_name, name);
    return request;
}

static void set_host(struct sockaddr *address, uint32_t host) {
    address->sa_family = AF_INET, ((struct sockaddr_in *)address)->sin_addr.s_addr = htonl(host);
}

// A request of `size` bytes that has only its command set.
static void *command(uint32_t number, size_t size) {
    uint32_t *data = make_stale(guarded(size), size);
    *data = number;
    return data;
}

static int ethtool(const char *name, void *data) {
    struct ifreq *request = named(name);
    request->ifr_data = data;
    return ioctl(inet, SIOCETHTOOL, request);
}

static void features(void) {
    struct ethtool_value *link = command(ETHTOOL_GLINK, sizeof *link);
    CHECK(!ethtool("lo", link) && link->data == 1);
    RECEIVED(link, sizeof *link);
    struct ethtool_sset_info *sets = command(ETHTOOL_GSSET_INFO, sizeof *sets + 8);
    sets->sset_mask = 1 << ETH_SS_FEATURES | 1 << ETH_SS_TEST;
    CHECK(!ethtool("lo", sets) && sets->sset_mask == 1 << ETH_SS_FEATURES && is_stale(sets, 20, 24));
    size_t size = sizeof(struct ethtool_gstrings) + sets->data[0] * ETH_GSTRING_LEN;
    for (int is_stated = 0; is_stated < 2; is_stated++) {
        struct ethtool_gstrings *strings = command(ETHTOOL_GSTRINGS, size);
        strings->string_set = ETH_SS_FEATURES, strings->len = is_stated * sets->data[0];
        CHECK(!ethtool("lo", strings) && !strcmp((char *)strings->data, "tx-scatter-gather"));
        RECEIVED(strings, size);
    }
    // It reports more blocks than it has room for.
    struct ethtool_gfeatures *state = command(ETHTOOL_GFEATURES, size = sizeof *state + sizeof *state->features);
    state->size = 1;
    CHECK(!ethtool("lo", state) && state->size > 1);
    RECEIVED(state, size);
    struct ethtool_value *offload = command(ETHTOOL_SGRO, sizeof *offload);
    offload->data = 0;
    OK(ethtool("lo", offload));
    struct ethtool_drvinfo *driver = command(ETHTOOL_GDRVINFO, sizeof *driver);
    FAILS(ethtool("none", driver), ENODEV);
    CHECK(is_stale(driver, 4, sizeof *driver));
    FAILS(ethtool("lo", NULL), EFAULT);
}

static void tap(void) {
    int fd = OK(open("/dev/net/tun", O_RDWR));
    struct ifreq *request = named("tap%d");
    request->ifr_flags = IFF_TAP | IFF_NO_PI;
    CHECK(!ioctl(fd, TUNSETIFF, request) && !strcmp(request->ifr_name, "tap0"));
    strcpy((request = named("tap0"))->ifr_newname, "port");
    OK(ioctl(inet, SIOCSIFNAME, request));
    CHECK(!ioctl(fd, TUNGETIFF, request = STALE(struct ifreq)) && !strcmp(request->ifr_name, "port"));
    (request = named("port"))->ifr_hwaddr.sa_family = ARPHRD_ETHER;
    memcpy(request->ifr_hwaddr.sa_data, "\2abcde", 6);
    OK(ioctl(inet, SIOCSIFHWADDR, request));
    set_host(&(request = named("port"))->ifr_addr, 0xc0000201);
    OK(ioctl(inet, SIOCSIFADDR, request));
    (request = named("port"))->ifr_flags = IFF_UP;
    OK(ioctl(inet, SIOCSIFFLAGS, request));

    struct ethtool_drvinfo *driver = command(ETHTOOL_GDRVINFO, sizeof *driver);
    CHECK(!ethtool("port", driver) && !strcmp(driver->driver, "tun"));
    RECEIVED(driver, sizeof *driver);
    struct ethtool_link_settings *link = command(ETHTOOL_GLINKSETTINGS, sizeof *link + 127 * 12);
    link->link_mode_masks_nwords = 0;
    CHECK(!ethtool("port", link) && (link->link_mode_masks_nwords *= -1) > 0 && !ethtool("port", link));
    size_t size = sizeof *link + link->link_mode_masks_nwords * 12;
    CHECK(is_stale(link, size, sizeof *link + 127 * 12));
    agree(link, size);
}

static struct arpreq *neighbour(int flags) {
    struct arpreq *entry = STALE(struct arpreq);
    set_host(&entry->arp_pa, 0xc0000202);
    entry->arp_flags = flags, strcpy(entry->arp_dev, "port");
    return entry;
}

static void neighbours_and_routes(void) {
    struct arpreq *entry = neighbour(ATF_PERM | ATF_COM);
    entry->arp_ha.sa_family = ARPHRD_ETHER, memcpy(entry->arp_ha.sa_data, "\2fghij", 6);
    OK(ioctl(inet, SIOCSARP, entry));
    CHECK(!ioctl(inet, SIOCGARP, entry = neighbour(0)) && !memcmp(entry->arp_ha.sa_data, "\2fghij", 6));
    OK(ioctl(inet, SIOCDARP, neighbour(0)));

    struct rtentry route = {.rt_flags = RTF_UP, .rt_dev = strdup("port")};
    set_host(make_stale(&route.rt_dst, sizeof route.rt_dst), 0xc6336400);
    set_host(make_stale(&route.rt_genmask, sizeof route.rt_genmask), 0xffffff00);
    OK(ioctl(inet, SIOCADDRT, &route));
    OK(ioctl(inet, SIOCDELRT, &route));
    FAILS(ioctl(inet, SIOCDELRT, &route), ESRCH);

    // These take other structs on an IPv6 socket.
    int inet6 = OK(socket(AF_INET6, SOCK_DGRAM, 0));
    struct { struct in6_addr host; int prefix, index; } address = {{{{0xfd, [15] = 1}}}, 64, 1};
    OK(ioctl(inet6, SIOCSIFADDR, &address));
    FAILS(ioctl(inet6, SIOCSIFADDR, &address), EEXIST);
    struct in6_rtmsg route6 = {{{{0xfd, 1}}}, .rtmsg_dst_len = 16, .rtmsg_flags = RTF_UP, .rtmsg_ifindex = 1};
    OK(ioctl(inet6, SIOCADDRT, &route6));
    FAILS(ioctl(OK(open("/dev/null", O_RDONLY)), SIOCADDRT, &route), ENOTTY);
}

static void sockets(void) {
    int *owner = guarded(sizeof *owner);
    CHECK(!ioctl(inet, FIOSETOWN, &(int){getpid()}) && !ioctl(inet, FIOGETOWN, owner) && *owner == getpid());
    FAILS(ioctl(inet, SIOCGSTAMP_OLD, STALE(struct timeval)), ENOENT);
    OK(close(OK(ioctl(inet, SIOCGSKNS))));
    int coverage = *STALE(int);
    AGREE(getsockopt(inet, IPPROTO_UDP, 10, &coverage, &(socklen_t){sizeof coverage}));
}

int main(void) {
    OK(unshare(CLONE_NEWNET));
    inet = OK(socket(AF_INET, SOCK_DGRAM, 0));
    struct ifreq *loopback = named("lo");
    loopback->ifr_flags = IFF_UP;
    OK(ioctl(inet, SIOCSIFFLAGS, loopback));
    features();
    tap();
    neighbours_and_routes();
    sockets();
}
