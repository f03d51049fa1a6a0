// What the headers of the `ioctl` requests leave unsaid, or are too old to have.

// The kernel exports no header for these two file systems' requests.
struct move_extent {
    __u32 reserved, donor_fd;
    __u64 orig_start, donor_start, len, moved_len;
};

struct fsuuid {
    __u32 fsu_len, fsu_flags;
};

struct xfs_ag_geometry {
    __u32 ag_number, answers[6], ag_flags;
    __u64 ag_reserved[12];
};

#define EXT4_IOC_GETVERSION _IOR('f', 3, long)
#define EXT4_IOC_SETVERSION _IOW('f', 4, long)
#define EXT4_IOC_GROUP_EXTEND _IOW('f', 7, long)
#define EXT4_IOC_MIGRATE _IO('f', 9)
#define EXT4_IOC_ALLOC_DA_BLKS _IO('f', 12)
#define EXT4_IOC_MOVE_EXT _IOWR('f', 15, struct move_extent)
#define EXT4_IOC_RESIZE_FS _IOW('f', 16, __u64)
#define EXT4_IOC_PRECACHE_EXTENTS _IO('f', 18)
#define EXT4_IOC_CLEAR_ES_CACHE _IO('f', 40)
#define EXT4_IOC_GETSTATE _IOW('f', 41, __u32)
#define EXT4_IOC_GET_ES_CACHE _IOWR('f', 42, struct fiemap)
#define EXT4_IOC_CHECKPOINT _IOW('f', 43, __u32)
#define EXT4_IOC_GETFSUUID _IOR('f', 44, struct fsuuid)
#define EXT4_IOC_SETFSUUID _IOW('f', 44, struct fsuuid)
#define XFS_IOC_DIOINFO _IOR('X', 30, char[12])
#define XFS_IOC_FSGETXATTRA _IOR('X', 45, struct fsxattr)
#define XFS_IOC_AG_GEOMETRY _IOWR('X', 61, struct xfs_ag_geometry)
#define XFS_IOC_FSGEOMETRY_V1 _IOR('X', 100, char[112])
#define XFS_IOC_FSCOUNTS _IOR('X', 113, char[32])
#define XFS_IOC_GET_RESBLKS _IOR('X', 115, char[16])
#define XFS_IOC_FSGEOMETRY_V4 _IOR('X', 124, char[112])
#define XFS_IOC_FSGEOMETRY _IOR('X', 126, char[256])

#define FS_IOC_SHUTDOWN _IOR('X', 125, __u32)
#define FS_IOC_GETFSUUID _IOR(0x15, 0, char[17])
#define FS_IOC_GETFSSYSFSPATH _IOR(0x15, 1, char[129])
#define NS_GET_MNTNS_ID _IOR(NSIO, 5, __u64)
#define NS_GET_PID_FROM_PIDNS _IOR(NSIO, 6, int)
#define NS_GET_TGID_FROM_PIDNS _IOR(NSIO, 7, int)
#define NS_GET_PID_IN_PIDNS _IOR(NSIO, 8, int)
#define NS_GET_TGID_IN_PIDNS _IOR(NSIO, 9, int)
#define NS_MNT_GET_INFO _IOR(NSIO, 10, char[16])
#define NS_MNT_GET_NEXT _IOR(NSIO, 11, char[16])
#define NS_MNT_GET_PREV _IOR(NSIO, 12, char[16])
#define NS_GET_ID _IOR(NSIO, 13, __u64)
#define PIDFD_GET_CGROUP_NAMESPACE _IO(0xff, 1)
#define PIDFD_GET_IPC_NAMESPACE _IO(0xff, 2)
#define PIDFD_GET_MNT_NAMESPACE _IO(0xff, 3)
#define PIDFD_GET_NET_NAMESPACE _IO(0xff, 4)
#define PIDFD_GET_PID_NAMESPACE _IO(0xff, 5)
#define PIDFD_GET_PID_FOR_CHILDREN_NAMESPACE _IO(0xff, 6)
#define PIDFD_GET_TIME_NAMESPACE _IO(0xff, 7)
#define PIDFD_GET_TIME_FOR_CHILDREN_NAMESPACE _IO(0xff, 8)
#define PIDFD_GET_USER_NAMESPACE _IO(0xff, 9)
#define PIDFD_GET_UTS_NAMESPACE _IO(0xff, 10)
// Its struct grows, and its number with it.
#define PIDFD_GET_INFO_64 _IOWR(0xff, 11, char[64])
#define PIDFD_GET_INFO_72 _IOWR(0xff, 11, char[72])
#define PIDFD_GET_INFO_80 _IOWR(0xff, 11, char[80])
#define PIDFD_GET_INFO_88 _IOWR(0xff, 11, char[88])
#define EPIOCSPARAMS _IOW(0x8a, 1, char[8])
#define EPIOCGPARAMS _IOR(0x8a, 2, char[8])
#define TFD_IOC_SET_TICKS _IOW('T', 0, __u64)
#define INOTIFY_IOC_SETNEXTWD _IOW('I', 0, __s32)
#define NVME_IOCTL_ID _IO('N', 0x40)
#define SG_GET_VERSION_NUM 0x2282
#define AT_HANDLE_MNT_ID_UNIQUE 1

// Socket options. Those of CAN are enumerators in its header.
#define SOL_UDPLITE 136
#define UDPLITE_SEND_CSCOV 10
#define UDPLITE_RECV_CSCOV 11
#define SOL_CAN_RAW 101
#define CAN_RAW_FILTER 1
#define CAN_RAW_ERR_FILTER 2
#define CAN_RAW_LOOPBACK 3
#define CAN_RAW_RECV_OWN_MSGS 4
#define CAN_RAW_FD_FRAMES 5
#define CAN_RAW_JOIN_FILTERS 6
#define CAN_RAW_XL_FRAMES 7
#define CAN_RAW_XL_VCID_OPTS 8

struct nothing {};

struct label {
    char name[FSLABEL_MAX];
};

// The starts of a `kbsentry`, a `kbdiacrs` and a `fscrypt_get_policy_ex_arg`.
struct key_number {
    __u8 number;
};

struct accents {
    unsigned count;
};

struct policy_size {
    __u64 size;
};

struct handle_head {
    __u32 handle_bytes;
    int handle_type;
};

struct xattr_args {
    __u64 value;
    __u32 size, flags;
};

#define SIZEOF_XATTR_ARGS sizeof(struct xattr_args)

// The starts of an `ifreq`, which are alike on every architecture.
struct named_flags {
    char name[IFNAMSIZ];
    short flags;
};

struct named_register {
    char name[IFNAMSIZ];
    struct mii_ioctl_data mii;
};

// The start of an `ethtool_rxnfc`, likewise.
struct ethtool_flow {
    __u32 cmd, flow_type;
    __u64 data;
};

#define SIZEOF_ETHTOOL_RXNFC sizeof(struct ethtool_rxnfc)

struct ethtool_command {
    __u32 cmd;
};

// With their addresses by family.
struct named_host {
    char name[IFNAMSIZ];
    union {
        struct sockaddr_in host;
        struct ifmap largest;
    };
};

struct named_ethernet {
    char name[IFNAMSIZ];
    unsigned short sa_family;
    char address[6];
};

struct inet_arpreq {
    struct sockaddr_in host;
    unsigned short sa_family;
    char address[6], longer_address[8];
    int arp_flags;
    struct sockaddr_in mask;
    char device[IFNAMSIZ];
};

struct inet_rtentry {
    unsigned long unused;
    struct sockaddr_in to, gateway, mask;
    unsigned short flags;
    short unused2;
    unsigned long unused3;
    void *unused4;
    short metric;
    char *device;
    unsigned long mtu, window;
    unsigned short irtt;
};

_Static_assert(sizeof(struct named_host) == sizeof(struct ifreq), "");
_Static_assert(sizeof(struct inet_arpreq) == sizeof(struct arpreq), "");
_Static_assert(__builtin_offsetof(struct inet_rtentry, irtt) == __builtin_offsetof(struct rtentry, rt_irtt), "");
