// The variants differ in a part of an argument that is easy to overlook, and that the kernel reads.
#include "cases.h"

#include <linux/if_packet.h>
#include <linux/filter.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/timex.h>

// The bit above those of an `int`.
#define HIGH_BIT ((long)(1ULL << 32))

static int udp(void) { return OK(socket(AF_INET, SOCK_DGRAM, 0)); }

CASE(lock_owner) { fcntl(OK(open("data", O_RDWR)), F_OFD_SETLK, &(struct flock){F_WRLCK, .l_pid = PICK(1, 0)}); }
CASE(long_setting) { prctl(PR_SET_NO_NEW_PRIVS, PICK(HIGH_BIT, 0) | 1, 0L, 0L, 0L); }
CASE(long_request) { ioctl(OK(open("data", O_RDWR)), TCSBRK, PICK(HIGH_BIT, 0)); }
CASE(huge_page_size) { shmget(IPC_PRIVATE, 0, SHM_HUGETLB | PICK(30, 21) << 26); }
CASE(binary_mount_option) { syscall(SYS_fsconfig, -1, 2, "key", PICK("\0stolen", "\0wanted"), 7); }
CASE(restart_command) { syscall(SYS_reboot, 0, 0, 0xa1b2c3d4, PICK("stolen", "wanted")); }
CASE(clock_field) { clock_adjtime(-1, &(struct timex){.modes = ADJ_ESTERROR, .esterror = PICK(1, 0)}); }
CASE(mount_namespace) { syscall(458, (uint64_t[]){32, -1, 0, PICK(1, 0)}, (uint64_t[1]){0}, 1L, 0); }
CASE(module_id) { syscall(459, 100, (uint64_t[4]){PICK(101, 104)}, &(uint32_t){32}, 1); }
CASE(utilization_limit) { syscall(SYS_sched_setattr, 0, (uint32_t[14]){56, [13] = PICK(1, 0)}, 0); }
CASE(unknown_advice) { madvise(map(PAGE, MAP_PRIVATE, -1), PAGE, PICK(1001, 1000)); }

CASE(end_of_record) {
    int pair[2];
    OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
    struct mmsghdr message = {{.msg_iov = &(struct iovec){"x", 1}, .msg_iovlen = 1, .msg_flags = PICK(MSG_EOR, 0)}};
    sendmmsg(pair[0], &message, 1, 0);
}

CASE(data_after_bad_control) {
    struct cmsghdr control = {.cmsg_len = 1};
    struct iovec data = {PICK("stolen", "wanted"), 6};
    sendmsg(udp(), &(struct msghdr){NULL, 0, &data, 1, &control, sizeof control}, 0);
}

CASE(unknown_getter) { getsockopt(udp(), SOL_SOCKET, 1000, &(int){PICK(1, 0)}, &(socklen_t){sizeof(int)}); }

CASE(filter_request) {
    struct ip_msfilter filter = {.imsf_multiaddr = {PICK(1, 0)}};
    getsockopt(udp(), IPPROTO_IP, IP_MSFILTER, &filter, &(socklen_t){sizeof filter});
}

CASE(group_address) {
    struct group_req request = {0};
    *(struct sockaddr_in *)&request.gr_group = (struct sockaddr_in){AF_INET, 0, {PICK(1, 0)}};
    setsockopt(udp(), IPPROTO_IP, MCAST_JOIN_GROUP, &request, sizeof request);
}

CASE(filter_source) {
    struct group_filter filter = {.gf_numsrc = 1};
    *(struct sockaddr_in *)filter.gf_slist = (struct sockaddr_in){AF_INET, 0, {PICK(1, 0)}};
    setsockopt(udp(), IPPROTO_IP, MCAST_MSFILTER, &filter, sizeof filter);
}

CASE(signature_key) {
    struct tcp_md5sig key = {{AF_INET}, .tcpm_keylen = 3, .tcpm_key = {[2] = PICK(1, 0)}};
    setsockopt(OK(socket(AF_INET, SOCK_STREAM, 0)), IPPROTO_TCP, TCP_MD5SIG, &key, sizeof key);
}

CASE(fanout_program) {
    struct sock_fprog program = {1, &(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, PICK(1, 0))};
    setsockopt(udp(), SOL_PACKET, PACKET_FANOUT_DATA, &program, sizeof program);
}
