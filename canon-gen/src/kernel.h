// What the kernel's headers leave unsaid, or say under another name on 32-bit architectures.

#if __SIZEOF_LONG__ == 4
#define wide_stat stat64
#define wide_statfs statfs64
#define wide_flock flock64
// No kernel has this one. It holds a 64-bit leader's answer until that is scaled to fit.
struct wide_sysinfo {
    long long uptime;
    unsigned long long loads[3], totalram, freeram, sharedram, bufferram, totalswap, freeswap, totalhigh, freehigh;
    unsigned short procs;
    unsigned mem_unit;
};
#else
#define wide_stat stat
#define wide_statfs statfs
#define wide_flock flock
#define wide_sysinfo sysinfo
#define F_GETLK64 F_GETLK
#define F_SETLK64 F_SETLK
#define F_SETLKW64 F_SETLKW
#endif

// Enumerators in the headers, and missing from older ones.
#define LANDLOCK_RULE_PATH_BENEATH 1
#define LANDLOCK_RULE_NET_PORT 2
#define FSCONFIG_SET_BINARY 2
#define F_DUPFD_QUERY 1027
#define F_CREATED_QUERY 1028
#define MADV_GUARD_INSTALL 102
#define MADV_GUARD_REMOVE 103
#define LSM_FLAG_NONE 0
#define LSM_FLAG_SINGLE 1
#define SYSLOG_ACTION_READ 2
#define SYSLOG_ACTION_READ_ALL 3
#define SYSLOG_ACTION_READ_CLEAR 4

// A 32-bit kernel ignores the upper half of the nanoseconds, and libc leaves it unset.
struct wide_timespec {
    long long tv_sec __attribute__((aligned(8)));
    long tv_nsec;
};

struct wide_itimerspec {
    struct wide_timespec it_interval, it_value;
};

// What rt_sigaction takes. Some headers give its name to the struct of the call before it.
struct rt_sigaction {
    void *handler;
    unsigned flags;
    void *restorer;
    unsigned mask[2];
};

struct one_long {
    long value;
};

struct one_long_long {
    long long value;
};
