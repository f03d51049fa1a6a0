//! What to take from the headers: the architectures, the constants and the structs.

pub struct Target {
    pub triplet: &'static str,
    /// Every call of a recent kernel, for those that are newer than the headers.
    pub calls: fn() -> Vec<(&'static str, i64)>,
}

macro_rules! target {
    ($triplet:literal, $module:ident) => {
        Target {
            triplet: $triplet,
            calls: || (0..1024).filter_map(syscalls::$module::Sysno::new).map(|c| (c.name(), c.id().into())).collect(),
        }
    };
}

/// In the order of `abi::Arch`.
pub const TARGETS: &[Target] = &[
    target!("x86_64-linux-gnu", x86_64),
    target!("aarch64-linux-gnu", aarch64),
    target!("arm-linux-gnueabihf", arm),
    target!("i686-linux-gnu", x86),
];

pub const NOT_CALLS: &[&str] = &[
    "__NR_syscalls",
    "__NR_arch_specific_syscall",
    "__NR_SYSCALL_BASE",
    "__NR_SYSCALL_MASK",
    "__NR_OABI_SYSCALL_BASE",
    "__NR_break",
];

/// The 64-bit architectures' name for what a 32-bit one calls `call`, if that is a wider form of an older call. The
/// older one then gets the suffix `_narrow`.
pub fn widened(call: &str) -> Option<&str> {
    match call {
        "mmap2" => Some("mmap"),
        "_llseek" => Some("lseek"),
        "_newselect" => Some("select"),
        "ugetrlimit" => Some("getrlimit"),
        "fstatat64" => Some("newfstatat"),
        "fadvise64_64" => Some("fadvise64"),
        "arm_fadvise64_64" => None,
        _ => ["_time64", "64", "32"].iter().find_map(|suffix| call.strip_suffix(suffix)),
    }
}

/// The only new calls that were numbered below older ones.
pub fn is_probe(call: &str) -> bool {
    matches!(call, "uprobe" | "uretprobe")
}

pub struct Headers {
    pub includes: &'static str,
    /// C that follows the includes.
    pub additions: &'static str,
    /// A set's name, or none for constants that are used one by one, and its patterns. `~FLAG` is never compared.
    pub constants: &'static [(&'static str, &'static str)],
    /// The name in Rust, the type in C and the fields that count. Padding and unused fields are left out.
    pub structs: &'static [(&'static str, &'static str, &'static str)],
}

/// Splits a field from its mark: `*pointer`, `#bytes`, `$text` or, with none, an integer.
pub fn field(text: &str) -> (&str, Option<&'static str>) {
    match text.split_at(1) {
        ("*", name) => (name, Some("Pointer")),
        ("#", name) => (name, Some("Bytes")),
        ("$", name) => (name, Some("Text")),
        _ => (text, None),
    }
}

const STATFS: &str = "f_type f_bsize f_blocks f_bfree f_bavail f_files f_ffree #f_fsid f_namelen f_frsize f_flags";
const ITIMERSPEC: &str = "it_interval.tv_sec it_interval.tv_nsec it_value.tv_sec it_value.tv_nsec";
const SYSINFO: &str = "uptime loads[0] loads[1] loads[2] totalram freeram sharedram bufferram totalswap freeswap procs \
    totalhigh freehigh mem_unit";

pub const KERNEL: Headers = Headers {
    includes: "asm/unistd.h linux/errno.h linux/fcntl.h linux/mman.h linux/sched.h linux/signal.h asm/stat.h \
        asm/statfs.h asm/termios.h linux/time.h linux/times.h linux/timex.h linux/utime.h linux/resource.h \
        linux/sysinfo.h linux/poll.h linux/eventpoll.h linux/uio.h linux/futex.h linux/prctl.h linux/fs.h \
        linux/sockios.h linux/filter.h linux/ipc.h linux/shm.h linux/sem.h linux/msg.h linux/mqueue.h \
        linux/random.h linux/openat2.h linux/capability.h linux/wait.h linux/stat.h linux/net.h linux/seccomp.h \
        linux/fadvise.h linux/mempolicy.h linux/reboot.h",
    additions: include_str!("kernel.h"),
    constants: &[
        ("ERRORS", "E* !EPOLL* !EP_* !ECHO* !EXTA !EXTB !EXTPROC !EXEC_* !EMT_* !EWOULDBLOCK !EDEADLOCK"),
        (
            "OPEN_FLAGS",
            "O_WRONLY O_RDWR O_CREAT O_EXCL O_NOCTTY O_TRUNC O_APPEND O_NONBLOCK O_DSYNC FASYNC O_DIRECT ~O_LARGEFILE \
            O_DIRECTORY O_NOFOLLOW O_NOATIME O_CLOEXEC __O_SYNC O_PATH __O_TMPFILE",
        ),
        ("AT_FLAGS", "AT_SYMLINK_NOFOLLOW AT_REMOVEDIR AT_SYMLINK_FOLLOW AT_NO_AUTOMOUNT AT_EMPTY_PATH"),
        ("PROTECTIONS", "PROT_READ PROT_WRITE PROT_EXEC PROT_GROWSDOWN"),
        (
            "MAP_FLAGS",
            "MAP_SHARED MAP_PRIVATE MAP_FIXED MAP_ANONYMOUS MAP_GROWSDOWN MAP_DENYWRITE MAP_LOCKED MAP_NORESERVE \
            MAP_POPULATE MAP_STACK MAP_HUGETLB MAP_FIXED_NOREPLACE",
        ),
        ("CLONE_FLAGS", "CLONE_* !CLONE_ARGS_* !CLONE_CLEAR_SIGHAND !CLONE_INTO_CGROUP !CLONE_NEWTIME"),
        ("SIGNALS", "SIG* !SIG_* !SIGEV_* !SIGRT* !SIGSTKSZ !SIGIOT !SIGPOLL !SIGUNUSED"),
        ("CLOCKS", "CLOCK_*"),
        ("TIMER_FLAGS", "TIMER_ABSTIME"),
        ("LIMITS", "RLIMIT_*"),
        // Advice that changes only the caller's own view of its memory.
        (
            "OWN_MEMORY_ADVICE",
            "MADV_DONTNEED MADV_FREE MADV_NORMAL MADV_RANDOM MADV_SEQUENTIAL MADV_WILLNEED MADV_DONTFORK MADV_DOFORK \
            MADV_MERGEABLE MADV_UNMERGEABLE MADV_HUGEPAGE MADV_NOHUGEPAGE MADV_DONTDUMP MADV_DODUMP MADV_WIPEONFORK \
            MADV_KEEPONFORK MADV_COLD MADV_PAGEOUT MADV_POPULATE_READ MADV_POPULATE_WRITE MADV_DONTNEED_LOCKED \
            MADV_COLLAPSE MADV_GUARD_INSTALL MADV_GUARD_REMOVE",
        ),
        ("FILE_ADVICE", "POSIX_FADV_*"),
        ("NODE_FLAGS", "MPOL_MF_STRICT MPOL_MF_MOVE MPOL_MF_MOVE_ALL"),
        ("LOG_READS", "SYSLOG_ACTION_READ*"),
        ("WHENCE", "SEEK_* !SEEK_MAX"),
        ("", "AT_FDCWD F_* EPOLL_CTL_* PR_SET_* PR_GET_* PR_CAPBSET_* PR_CAP_AMBIENT PR_MCE_KILL PR_MCE_KILL_GET"),
        ("", "FUTEX_WAIT* FUTEX_WAKE* FUTEX_LOCK_* FUTEX_UNLOCK_PI FUTEX_TRYLOCK_PI FUTEX_CMP_* FUTEX_REQUEUE"),
        ("", "TCGETS* TCSETS* TCSBRK* TCXONC TCFLSH TIOC* !TIOCM_* !TIOCPKT_* !TIOCSER* !TIOCGISO* !TIOCSISO* FIO*"),
        ("", "FICLONE* FIGETBSZ FS_IOC_GETFLAGS FS_IOC_SETFLAGS FS_IOC_GETVERSION FS_IOC_FSGETXATTR RNDGETENTCNT"),
        ("", "BLKGETSIZE64 BLKSSZGET BLKPBSZGET BLKROGET SIOCGIF* SIOCSIF* SIOCATMARK SIOCOUTQNSD"),
        ("", "BLKGETSIZE BLKIOMIN BLKIOOPT BLKALIGNOFF BLKDISCARDZEROES FIBMAP SIOCGPGRP SIOCSPGRP"),
        ("", "IPC_RMID IPC_SET IPC_STAT SHM_LOCK SHM_UNLOCK GETPID GETVAL GETNCNT GETZCNT SETVAL GETALL SETALL"),
        ("", "IPC_INFO SHM_INFO SHM_STAT* SEM_INFO SEM_STAT* MSG_INFO MSG_STAT*"),
        ("", "MADV_REMOVE MADV_HWPOISON MADV_SOFT_OFFLINE ADJ_* FSCONFIG_SET_BINARY LSM_FLAG_*"),
        ("", "LINUX_REBOOT_CMD_RESTART2 STATX_BASIC_STATS ITIMER_REAL SYS_* !SYS_SECCOMP !SYS_USER_DISPATCH"),
        ("", "SECCOMP_SET_MODE_* SECCOMP_GET_* SECCOMP_MODE_FILTER SECCOMP_MODE_STRICT LANDLOCK_RULE_*"),
        ("", "IPC_64 SEMOP SEMGET SEMCTL SEMTIMEDOP MSGSND MSGRCV MSGGET MSGCTL SHMAT SHMDT SHMGET SHMCTL"),
    ],
    structs: &[
        (
            "STAT",
            "struct wide_stat",
            "st_dev st_rdev st_ino st_mode st_nlink st_uid st_gid st_size st_blksize st_blocks st_atime st_atime_nsec \
            st_mtime st_mtime_nsec st_ctime st_ctime_nsec",
        ),
        (
            "STATX",
            "struct statx",
            "stx_dev_major stx_rdev_major stx_ino stx_mode stx_nlink stx_uid stx_gid stx_size stx_blksize stx_blocks \
            stx_atime.tv_sec stx_atime.tv_nsec stx_mtime.tv_sec stx_mtime.tv_nsec stx_ctime.tv_sec stx_ctime.tv_nsec \
            stx_dev_minor stx_rdev_minor",
        ),
        ("STATFS", "struct wide_statfs", STATFS),
        ("OLD_STATFS", "struct statfs", STATFS),
        ("LONG", "struct one_long", "value"),
        ("LONG_LONG", "struct one_long_long", "value"),
        ("TIMESPEC", "struct wide_timespec", "tv_sec tv_nsec"),
        ("OLD_TIMESPEC", "struct timespec", "tv_sec tv_nsec"),
        ("TIMEVAL", "struct timeval", "tv_sec tv_usec"),
        ("ITIMERSPEC", "struct wide_itimerspec", ITIMERSPEC),
        ("OLD_ITIMERSPEC", "struct itimerspec", ITIMERSPEC),
        ("ITIMERVAL", "struct itimerval", "it_interval.tv_sec it_interval.tv_usec it_value.tv_sec it_value.tv_usec"),
        ("TMS", "struct tms", "tms_utime tms_stime tms_cutime tms_cstime"),
        (
            "TIMEX",
            "struct __kernel_timex",
            "modes offset freq maxerror esterror status constant precision tolerance time.tv_sec time.tv_usec tick \
            ppsfreq jitter shift stabil jitcnt calcnt errcnt stbcnt tai",
        ),
        (
            "TIMEX_REQUEST",
            "struct __kernel_timex",
            "modes offset freq maxerror esterror status constant time.tv_sec time.tv_usec tick",
        ),
        ("RLIMIT", "struct rlimit64", "rlim_cur rlim_max"),
        ("OLD_RLIMIT", "struct rlimit", "rlim_cur rlim_max"),
        (
            "RUSAGE",
            "struct rusage",
            "ru_utime.tv_sec ru_utime.tv_usec ru_stime.tv_sec ru_stime.tv_usec ru_maxrss ru_minflt ru_majflt ru_nswap \
            ru_inblock ru_oublock ru_msgsnd ru_msgrcv ru_nsignals ru_nvcsw ru_nivcsw",
        ),
        ("SYSINFO", "struct wide_sysinfo", SYSINFO),
        ("OLD_SYSINFO", "struct sysinfo", SYSINFO),
        ("FLOCK", "struct wide_flock", "l_type l_whence l_start l_len l_pid"),
        ("OLD_FLOCK", "struct flock", "l_type l_whence l_start l_len l_pid"),
        ("FLOCK_REQUEST", "struct wide_flock", "l_type l_whence l_start l_len"),
        ("POLL_REQUEST", "struct pollfd", "fd events"),
        ("POLL_ANSWER", "struct pollfd", "revents"),
        ("EPOLL_EVENT", "struct epoll_event", "events data"),
        ("EPOLL_REQUEST", "struct epoll_event", "events"),
        ("IOVEC", "struct iovec", "*iov_base iov_len"),
        ("SIGACTION", "struct rt_sigaction", "*handler flags #mask"),
        ("SIGEVENT_VALUE", "struct sigevent", "*sigev_value.sival_ptr"),
        ("SIGINFO_SENT", "siginfo_t", "si_signo si_errno si_code si_pid si_uid *si_ptr"),
        ("SIGINFO_CHILD", "siginfo_t", "si_signo si_errno si_code si_pid si_uid si_status si_utime si_stime"),
        ("SIGINFO_WAITED", "siginfo_t", "si_signo si_errno si_code si_pid si_uid si_status"),
        ("SIGINFO_FAULT", "siginfo_t", "si_signo si_errno si_code *si_addr"),
        ("SIGINFO_POLL", "siginfo_t", "si_signo si_errno si_code si_band si_fd"),
        ("SIGINFO_SYS", "siginfo_t", "si_signo si_errno si_code *si_call_addr si_syscall si_arch"),
        ("SIGEVENT", "struct sigevent", "sigev_notify sigev_signo _sigev_un._tid"),
        ("WINDOW_SIZE", "struct winsize", "ws_row ws_col ws_xpixel ws_ypixel"),
        ("TERMIOS", "struct termios", "c_iflag c_oflag c_cflag c_lflag c_line #c_cc"),
        ("TERMIOS2", "struct termios2", "c_iflag c_oflag c_cflag c_lflag c_line #c_cc c_ispeed c_ospeed"),
        ("FILTER_PROGRAM", "struct sock_fprog", "*filter len"),
        ("SEMBUF", "struct sembuf", "sem_num sem_op sem_flg"),
        ("IPC_OWNER", "struct ipc64_perm", "uid gid mode"),
        (
            "SHMID_DS",
            "struct shmid64_ds",
            "shm_perm.key shm_perm.uid shm_perm.gid shm_perm.cuid shm_perm.cgid shm_perm.mode shm_perm.seq shm_segsz \
            shm_atime shm_dtime shm_ctime shm_cpid shm_lpid shm_nattch",
        ),
        (
            "SEMID_DS",
            "struct semid64_ds",
            "sem_perm.key sem_perm.uid sem_perm.gid sem_perm.cuid sem_perm.cgid sem_perm.mode sem_perm.seq sem_otime \
            sem_ctime sem_nsems",
        ),
        (
            "MSQID_DS",
            "struct msqid64_ds",
            "msg_perm.key msg_perm.uid msg_perm.gid msg_perm.cuid msg_perm.cgid msg_perm.mode msg_perm.seq msg_stime \
            msg_rtime msg_ctime msg_cbytes msg_qnum msg_qbytes msg_lspid msg_lrpid",
        ),
        ("SHM_LIMITS", "struct shminfo64", "shmmax shmmin shmmni shmseg shmall"),
        ("SHM_USAGE", "struct shm_info", "used_ids shm_tot shm_rss shm_swp swap_attempts swap_successes"),
        ("SEM_LIMITS", "struct seminfo", "semmap semmni semmns semmnu semmsl semopm semume semusz semvmx semaem"),
        ("MSG_LIMITS", "struct msginfo", "msgpool msgmap msgmax msgmnb msgmni msgssz msgtql msgseg"),
        ("MSQID_REQUEST", "struct msqid64_ds", "msg_perm.uid msg_perm.gid msg_perm.mode msg_qbytes"),
        ("MQ_ATTR", "struct mq_attr", "mq_flags mq_maxmsg mq_msgsize mq_curmsgs"),
        ("MQ_SIZES", "struct mq_attr", "mq_maxmsg mq_msgsize"),
        ("MQ_FLAGS", "struct mq_attr", "mq_flags"),
        ("CLONE_RANGE", "struct file_clone_range", "src_fd src_offset src_length dest_offset"),
        ("CAP_HEADER", "struct __user_cap_header_struct", "version pid"),
    ],
};

/// The kernel leaves the socket interface to libc's headers.
pub const LIBC: Headers = Headers {
    includes: "sys/socket.h net/if.h netinet/in.h netinet/tcp.h netinet/udp.h linux/filter.h linux/if_packet.h \
        linux/netlink.h linux/tls.h",
    additions: include_str!("socket.h"),
    constants: &[
        ("FAMILIES", "AF_UNSPEC AF_UNIX AF_INET AF_INET6 AF_NETLINK AF_PACKET"),
        ("MESSAGE_FLAGS", "MSG_* !MSG_TRYHARD"),
        ("", "SOL_SOCKET SO_ATTACH_FILTER SO_ATTACH_REUSEPORT_CBPF SO_DETACH_FILTER SO_RCVTIMEO SO_SNDTIMEO"),
        ("", "SO_KEEPALIVE SO_LINGER SO_SNDBUF SO_RCVBUF SOL_IP IP_TOS SOL_TCP TCP_NODELAY TCP_CORK TCP_QUICKACK"),
        ("", "TCP_KEEPIDLE TCP_KEEPINTVL TCP_KEEPCNT TCP_USER_TIMEOUT TCP_NOTSENT_LOWAT"),
        // The options of `getsockopt` that neither read the value nor change anything that others can see.
        (
            "SOCKET_GETTERS",
            "SO_ERROR SO_TYPE SO_DEBUG SO_DONTROUTE SO_BROADCAST SO_SNDBUF SO_RCVBUF SO_REUSEADDR SO_REUSEPORT \
            SO_KEEPALIVE SO_PROTOCOL SO_DOMAIN SO_OOBINLINE SO_NO_CHECK SO_PRIORITY SO_LINGER SO_BSDCOMPAT \
            SO_TIMESTAMP_* SO_TIMESTAMPNS_* SO_TIMESTAMPING_* SO_RCVTIMEO_* SO_SNDTIMEO_* SO_RCVLOWAT SO_SNDLOWAT \
            SO_PASSCRED SO_PASSPIDFD SO_PASSSEC SO_PASSRIGHTS SO_PEERCRED SO_PEERPIDFD SO_PEERGROUPS SO_PEERNAME \
            SO_PEERSEC SO_ACCEPTCONN SO_MARK SO_RCVMARK SO_RXQ_OVFL SO_WIFI_STATUS SO_PEEK_OFF SO_NOFCS \
            SO_BINDTODEVICE SO_LOCK_FILTER SO_BPF_EXTENSIONS SO_SELECT_ERR_QUEUE SO_BUSY_POLL SO_PREFER_BUSY_POLL \
            SO_MAX_PACING_RATE SO_INCOMING_CPU SO_MEMINFO SO_INCOMING_NAPI_ID SO_COOKIE SO_ZEROCOPY SO_TXTIME \
            SO_BINDTOIFINDEX SO_NETNS_COOKIE SO_BUF_LOCK SO_RESERVE_MEM SO_TXREHASH SO_RCVPRIORITY SO_INQ",
        ),
        (
            "IP_GETTERS",
            "IP_PKTINFO IP_RECVTTL IP_RECVTOS IP_RECVOPTS IP_RETOPTS IP_PASSSEC IP_RECVORIGDSTADDR IP_CHECKSUM \
            IP_RECVFRAGSIZE IP_RECVERR IP_RECVERR_RFC4884 IP_FREEBIND IP_HDRINCL IP_MULTICAST_LOOP IP_MULTICAST_ALL \
            IP_TRANSPARENT IP_NODEFRAG IP_BIND_ADDRESS_NO_PORT IP_ROUTER_ALERT IP_TTL IP_MINTTL IP_MULTICAST_TTL \
            IP_MTU_DISCOVER IP_TOS IP_OPTIONS IP_MTU IP_PKTOPTIONS IP_UNICAST_IF IP_MULTICAST_IF IP_LOCAL_PORT_RANGE \
            IP_PROTOCOL SO_ORIGINAL_DST",
        ),
        (
            "IPV6_GETTERS",
            "IPV6_2292PKTOPTIONS IPV6_MTU IPV6_V6ONLY IPV6_RECVPKTINFO IPV6_2292PKTINFO IPV6_RECVHOPLIMIT \
            IPV6_2292HOPLIMIT IPV6_RECVRTHDR IPV6_2292RTHDR IPV6_HOPOPTS IPV6_RTHDRDSTOPTS IPV6_RTHDR IPV6_DSTOPTS \
            IPV6_RECVHOPOPTS IPV6_2292HOPOPTS IPV6_RECVDSTOPTS IPV6_2292DSTOPTS IPV6_TCLASS IPV6_RECVTCLASS \
            IPV6_FLOWINFO IPV6_RECVPATHMTU IPV6_PATHMTU IPV6_TRANSPARENT IPV6_FREEBIND IPV6_RECVORIGDSTADDR \
            IPV6_UNICAST_HOPS IPV6_MULTICAST_HOPS IPV6_MULTICAST_LOOP IPV6_MULTICAST_IF IPV6_MULTICAST_ALL \
            IPV6_UNICAST_IF IPV6_MTU_DISCOVER IPV6_RECVERR IPV6_FLOWINFO_SEND IPV6_ADDR_PREFERENCES IPV6_MINHOPCOUNT \
            IPV6_DONTFRAG IPV6_AUTOFLOWLABEL IPV6_RECVFRAGSIZE IPV6_ROUTER_ALERT IPV6_ROUTER_ALERT_ISOLATE \
            IPV6_RECVERR_RFC4884 IPV6_ADDRFORM IPV6_CHECKSUM IPV6_HDRINCL SO_ORIGINAL_DST",
        ),
        (
            "TCP_GETTERS",
            "TCP_INFO TCP_NODELAY TCP_MAXSEG TCP_CORK TCP_KEEPIDLE TCP_KEEPINTVL TCP_KEEPCNT TCP_SYNCNT TCP_LINGER2 \
            TCP_DEFER_ACCEPT TCP_WINDOW_CLAMP TCP_CC_INFO TCP_QUICKACK TCP_CONGESTION TCP_ULP TCP_FASTOPEN_KEY \
            TCP_THIN_LINEAR_TIMEOUTS TCP_THIN_DUPACK TCP_REPAIR TCP_REPAIR_QUEUE TCP_REPAIR_WINDOW TCP_QUEUE_SEQ \
            TCP_USER_TIMEOUT TCP_FASTOPEN TCP_FASTOPEN_CONNECT TCP_FASTOPEN_NO_COOKIE TCP_TX_DELAY TCP_TIMESTAMP \
            TCP_NOTSENT_LOWAT TCP_INQ TCP_SAVE_SYN TCP_SAVED_SYN TCP_IS_MPTCP TCP_RTO_MAX_MS TCP_RTO_MIN_US \
            TCP_DELACK_MAX_US",
        ),
        ("UDP_GETTERS", "UDP_CORK UDP_ENCAP UDP_NO_CHECK6_TX UDP_NO_CHECK6_RX UDP_SEGMENT UDP_GRO"),
        (
            "NETLINK_GETTERS",
            "NETLINK_PKTINFO NETLINK_BROADCAST_ERROR NETLINK_NO_ENOBUFS NETLINK_LIST_MEMBERSHIPS \
            NETLINK_LISTEN_ALL_NSID NETLINK_CAP_ACK NETLINK_EXT_ACK NETLINK_GET_STRICT_CHK",
        ),
        (
            "PACKET_GETTERS",
            "PACKET_STATISTICS PACKET_AUXDATA PACKET_ORIGDEV PACKET_VNET_HDR PACKET_VERSION PACKET_RESERVE \
            PACKET_LOSS PACKET_TIMESTAMP PACKET_FANOUT PACKET_IGNORE_OUTGOING PACKET_ROLLOVER_STATS \
            PACKET_TX_HAS_OFF PACKET_QDISC_BYPASS PACKET_COPY_THRESH PACKET_VNET_HDR_SZ",
        ),
        ("GROUP_OPTIONS", "MCAST_JOIN_GROUP MCAST_LEAVE_GROUP"),
        ("SOURCE_OPTIONS", "MCAST_JOIN_SOURCE_GROUP MCAST_LEAVE_SOURCE_GROUP MCAST_BLOCK_SOURCE MCAST_UNBLOCK_SOURCE"),
        ("", "SOL_IPV6 SOL_UDP SOL_NETLINK SOL_PACKET SOL_TLS SOL_MPTCP SOL_RAW SOL_ICMPV6 SOL_SCTP SOL_XDP SOL_RDS"),
        ("", "SO_GET_FILTER IP_MSFILTER MCAST_MSFILTER IPV6_FLOWLABEL_MGR ICMP_FILTER MPTCP_* SCTP_*"),
        ("", "TCP_ZEROCOPY_RECEIVE TCP_AO_GET_KEYS TCP_MD5SIG TCP_MD5SIG_EXT IPT_SO_* ARPT_SO_* EBT_SO_* SIZEOF_*"),
        ("", "PACKET_ADD_MEMBERSHIP PACKET_DROP_MEMBERSHIP PACKET_FANOUT_DATA PACKET_RX_RING PACKET_TX_RING"),
        ("", "AF_XDP AF_RDS IPPROTO_L2TP PACKET_HDRLEN"),
        ("TLS_GETTERS", "TLS_TX TLS_RX TLS_TX_ZEROCOPY_RO TLS_RX_EXPECT_NO_PAD TLS_TX_MAX_PAYLOAD_LEN"),
    ],
    structs: &[
        ("MSGHDR", "struct msghdr", "*msg_name msg_namelen *msg_iov msg_iovlen *msg_control msg_controllen msg_flags"),
        ("MMSGHDR", "struct mmsghdr", "msg_len"),
        ("CMSGHDR", "struct cmsghdr", "cmsg_len cmsg_level cmsg_type"),
        ("IFCONF", "struct ifconf", "*ifc_ifcu.ifcu_buf ifc_len"),
        ("IFREQ_WHOLE_NAME", "struct ifreq", "#ifr_ifrn.ifrn_name"),
        // The answers. The kernel also ends the name at its last byte.
        ("IFREQ_NUMBER", "struct ifreq", "#ifr_ifrn.ifrn_name[15] ifr_ifru.ifru_ivalue"),
        ("IFREQ_ADDRESS", "struct ifreq", "#ifr_ifrn.ifrn_name[15] #ifr_ifru.ifru_addr"),
        ("IFREQ_SHORT", "struct ifreq", "#ifr_ifrn.ifrn_name[15] ifr_ifru.ifru_flags"),
        ("IFREQ_NAME", "struct ifreq", "$ifr_ifrn.ifrn_name"),
        ("IFREQ_INDEX", "struct ifreq", "ifr_ifru.ifru_ivalue"),
        ("IFREQ_FLAGS", "struct ifreq", "$ifr_ifrn.ifrn_name ifr_ifru.ifru_flags"),
        (
            "IFREQ_MAP",
            "struct ifreq",
            "#ifr_ifrn.ifrn_name[15] ifr_ifru.ifru_map.mem_start ifr_ifru.ifru_map.mem_end ifr_ifru.ifru_map.base_addr \
            ifr_ifru.ifru_map.irq ifr_ifru.ifru_map.dma ifr_ifru.ifru_map.port",
        ),
        ("IFREQ_INT", "struct ifreq", "$ifr_ifrn.ifrn_name ifr_ifru.ifru_ivalue"),
        ("INTERFACE_REQUEST", "struct ip_mreqn", "#imr_address imr_ifindex"),
        ("GROUP_REQUEST", "struct any_group_req", "interface group.v4.sin_family #group.v4.sin_addr"),
        ("GROUP6_REQUEST", "struct any_group_req", "interface group.v6.sin6_family #group.v6.sin6_addr"),
        (
            "SOURCE_REQUEST",
            "struct any_group_source_req",
            "interface group.v4.sin_family #group.v4.sin_addr source.v4.sin_family #source.v4.sin_addr",
        ),
        (
            "SOURCE6_REQUEST",
            "struct any_group_source_req",
            "interface group.v6.sin6_family #group.v6.sin6_addr source.v6.sin6_family #source.v6.sin6_addr",
        ),
        ("IP_FILTER_REQUEST", "struct bare_ip_msfilter", "#group #interface sources"),
        ("GROUP_FILTER_REQUEST", "struct any_group_filter", "interface group.v4.sin_family #group.v4.sin_addr sources"),
        (
            "GROUP6_FILTER_REQUEST",
            "struct any_group_filter",
            "interface group.v6.sin6_family #group.v6.sin6_addr sources",
        ),
    ],
};
