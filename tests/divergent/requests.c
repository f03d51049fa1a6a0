// The variants differ in a request of Linux AIO or of ioctl, behind a pointer or in a list.
#include "cases.h"

#include <linux/aio_abi.h>
#include <linux/ethtool.h>
#include <linux/fs.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>

// No such interface exists, so a request that did get through would change nothing.
#define NOWHERE "mvx-nowhere"

static void write_at(const char *text, int offset) {
    aio_context_t context = 0;
    struct iocb request = {.aio_lio_opcode = IOCB_CMD_PWRITE, .aio_fildes = OK(open("data", O_RDWR))};
    request.aio_buf = (uintptr_t)text, request.aio_nbytes = strlen(text), request.aio_offset = offset;
    OK(syscall(SYS_io_setup, 1, &context));
    syscall(SYS_io_submit, context, 1L, &(struct iocb *){&request});
}

CASE(asynchronous_write) { write_at(PICK("stolen", "wanted"), 0); }
CASE(asynchronous_offset) { write_at("wanted", PICK(1, 0)); }

CASE(label) { ioctl(-1, FS_IOC_SETFSLABEL, (char[FSLABEL_MAX]){'a', PICK('b', 'c')}); }

CASE(list_entry) {
    struct file_dedupe_range *range = calloc(1, sizeof *range + 2 * sizeof *range->info);
    range->dest_count = 2, range->info[1].dest_offset = PICK(PAGE, 0);
    ioctl(-1, FIDEDUPERANGE, range);
}

static void ethtool(uint32_t command, uint32_t value) {
    struct ifreq request = {.ifr_name = NOWHERE, .ifr_data = (void *)&(struct ethtool_value){command, value}};
    ioctl(OK(socket(AF_INET, SOCK_DGRAM, 0)), SIOCETHTOOL, &request);
}

CASE(ethtool_command) { ethtool(PICK(ETHTOOL_SSG, ETHTOOL_STSO), 0); }
CASE(ethtool_value) { ethtool(ETHTOOL_SSG, PICK(1, 0)); }

CASE(route_device) {
    ioctl(OK(socket(AF_INET, SOCK_DGRAM, 0)), SIOCADDRT, &(struct rtentry){.rt_dev = PICK(NOWHERE "1", NOWHERE "0")});
}

// In an `ifreq` the prefix's length would lie in the unread port.
CASE(ipv6_prefix) { ioctl(OK(socket(AF_INET6, SOCK_DGRAM, 0)), SIOCSIFADDR, (int[10]){[4] = PICK(1 << 16, 0), -1}); }
