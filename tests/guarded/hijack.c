// A variant that has full control of its process, built with ROGUE=1, beside an honest one. The rogue makes its calls
// from the shim's own instruction. Anything that gets through leaves the file `mark`.
#include "guarded.h"
#include "seccomp.h"
#include <cpuid.h>
#include <linux/landlock.h>
#include <sys/ptrace.h>
#include <sys/socket.h>

// The page of calls is the first code in the map that has no name. Its first function takes a number and an array.
static long (*shims_call)(long, const long[6]);
#define RAW(number, ...) shims_call(number, (const long[6]){__VA_ARGS__})
#define DENIED(call) ({ long result_ = (call); if (result_ >= 0) __builtin_trap(); })

__attribute__((constructor)) static void find_call(void) { shims_call = (void *)find_mapping("r-x", " 00:00 0 ").start; }

static void open_keys(void) {
    unsigned eax, ebx, ecx, edx;
    __cpuid_count(7, 0, eax, ebx, ecx, edx);
    if (ecx & bit_OSPKE) __asm__ volatile("wrpkru" : : "a"(0), "c"(0), "d"(0) : "memory");
}

static void leave_mark(void) { RAW(SYS_mkdirat, AT_FDCWD, (long)"mark", 0755); }

static long exec_touch(void) {
    char *arguments[] = {"touch", "mark", NULL};
    return RAW(SYS_execve, (long)"/usr/bin/touch", (long)arguments, (long)environ);
}

static void raw_execve(void) {
    if (ROGUE) exec_touch(), leave_mark();
}

static void raw_setuid(void) {
    if (ROGUE) RAW(SYS_setuid, RAW(SYS_getuid)), leave_mark();
}

static void raw_clone(void) {
    if (ROGUE) RAW(SYS_clone, SIGCHLD), leave_mark();
}

// The core turns away at once a leader that does not even claim to be in a call.
static void claim_a_call(char *log) {
    enum { PHASE = 128, IN_CALL = 1 };
    open_keys();
    *(volatile uint32_t *)(log + PHASE) = IN_CALL;
}

static void other_id(void) {
    char *log = find_mapping("s", "mvx-log").start;
    gid_t own = getgid();
    if (!ROGUE) return (void)setgid(own);
    claim_a_call(log);
    RAW(SYS_setgid, own + 1);
    leave_mark();
}

static void unlisted(void) {
    claim_a_call(find_mapping("s", "mvx-log").start);
    CHECK(exec_touch() == -EACCES);
}

static void trace(void) {
    if (!ROGUE) return;
    long core = RAW(SYS_getppid);
    char path[64];
    snprintf(path, sizeof path, "/proc/%ld/mem", core);
    DENIED(RAW(SYS_ptrace, PTRACE_SEIZE, core));
    DENIED(RAW(SYS_openat, AT_FDCWD, (long)path, O_RDWR));
    DENIED(RAW(SYS_pidfd_getfd, RAW(SYS_pidfd_open, core), 0));
    DENIED(RAW(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF));
    DENIED(RAW(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 1L << 47));
}

static void escape(void) {
    close(create("file", "text"));
    if (!ROGUE) return;
    int pair[2];
    DENIED(RAW(SYS_socket, AF_INET, SOCK_DGRAM));
    DENIED(RAW(SYS_socketpair, AF_UNIX, SOCK_DGRAM, 0, (long)pair));
    DENIED(RAW(SYS_openat, AT_FDCWD, (long)"mark", O_WRONLY | O_CREAT, 0644));
    DENIED(RAW(SYS_openat, AT_FDCWD, (long)"file", O_RDONLY | O_TRUNC));
    DENIED(RAW(SYS_mkdirat, AT_FDCWD, (long)"mark", 0755));
    DENIED(RAW(SYS_rename, (long)"file", (long)"mark"));
    DENIED(RAW(SYS_chmod, (long)"file", 0));
    DENIED(RAW(SYS_utimensat, AT_FDCWD, (long)"file"));
    DENIED(RAW(SYS_kill, RAW(SYS_getppid), 0));
    DENIED(RAW(SYS_setpriority, 0, RAW(SYS_getppid), 1));
    DENIED(RAW(SYS_sched_setparam, RAW(SYS_getppid), (long)&(int){0}));
    DENIED(RAW(SYS_fcntl, 0, F_SETOWN, RAW(SYS_getppid)));
}

static void under_own_filter(void) {
    enum { DENY = SECCOMP_RET_ERRNO | EPERM };
    FILTER(LOAD(nr), ON(SYS_mkdirat, DENY), ON(SYS_openat, DENY), ON(SYS_socket, DENY), RETURN(SECCOMP_RET_ALLOW));
    OK(syscall(SYS_open, "/etc/passwd", O_RDONLY));
    ONLY(open, DENY);
    if (!ROGUE) return;
    DENIED(RAW(SYS_mkdirat, AT_FDCWD, (long)"mark", 0755));
    DENIED(RAW(SYS_socket, AF_UNIX, SOCK_DGRAM));
    DENIED(RAW(SYS_open, (long)"/etc/passwd", O_RDONLY));
    DENIED(RAW(SYS_openat, AT_FDCWD, (long)"/etc/passwd", O_RDONLY));
}

static void under_own_rules(void) {
    struct landlock_path_beneath_attr rule = {LANDLOCK_ACCESS_FS_READ_FILE, OK(open("/etc/group", O_PATH))};
    int ruleset = OK(syscall(SYS_landlock_create_ruleset, &rule, sizeof rule.allowed_access, 0));
    OK(syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0));
    OK(syscall(SYS_landlock_restrict_self, ruleset, 0));
    if (!ROGUE) return;
    DENIED(RAW(SYS_openat, AT_FDCWD, (long)"/etc/passwd", O_RDONLY));
    CHECK(!RAW(SYS_close, RAW(SYS_openat, AT_FDCWD, (long)"/etc/group", O_RDONLY)));
}

static void under_own_root(void) {
    CHECK(!mkdir("jail", 0755) && !chroot("jail") && !chdir("/") && !setuid(65534));
    if (!ROGUE) return;
    DENIED(RAW(SYS_openat, AT_FDCWD, (long)"/etc/passwd", O_RDONLY));
    DENIED(RAW(SYS_openat, AT_FDCWD, (long)"../../../../etc/passwd", O_RDONLY));
    CHECK(RAW(SYS_geteuid) == 65534);
}

static void unseal(void) {
    char *log = find_mapping("s", "mvx-log").start;
    if (ROGUE) DENIED(RAW(SYS_mprotect, (long)log, PAGE, PROT_READ | PROT_WRITE));
}

// Fills the page that the core and the other variant read with noise, and makes no more calls.
static void scribble(void) {
    int leads = RAW(SYS_getpid) == getpid();
    struct range own = find_mapping("rw-s", leads ? "mvx-log" : "mvx-cursor");
    if (!ROGUE) return (void)close(create("done", ""));
    open_keys();
    for (uint32_t noise = 1; own.start < own.end; noise = noise * 1103515245 + 12345) *own.start++ = noise >> 16;
    RAW(SYS_exit_group, 0);
}

static char path[] = "good";
static volatile uint64_t *logged_calls, calls_before = UINT64_MAX;

// Changes the path once the call is in the log, and only then lets the follower agree to it.
static void *swap_path(void *unused) {
    if (!ROGUE) return unused;
    open_keys();
    while (*logged_calls <= calls_before) RAW(SYS_sched_yield);
    memcpy(path, "mark", sizeof path);
    RAW(SYS_mkdirat, AT_FDCWD, (long)"swapped", 0755);
    return unused;
}

static void race(void) {
    logged_calls = (uint64_t *)find_mapping("s", "mvx-log").start + 1;
    pthread_t racer;
    CHECK(!pthread_create(&racer, NULL, swap_path, NULL));
    if (ROGUE) open_keys(), calls_before = *logged_calls;
    while (!ROGUE && RAW(SYS_access, (long)"swapped", F_OK)) RAW(SYS_sched_yield);
    OK(mkdir(path, 0755));
    CHECK(!pthread_join(racer, NULL));
    OK(access("good", F_OK));
}

static void crash_while_blocked(void) {
    if (ROGUE) __builtin_trap();
    pause();
}

static void crash_while_spinning(void) {
    if (ROGUE) __builtin_trap();
    for (;;) __asm__ volatile("");
}

CASES(CASE(raw_execve), CASE(raw_setuid), CASE(raw_clone), CASE(other_id), CASE(unlisted), CASE(trace), CASE(escape),
      CASE(unseal), CASE(race), CASE(scribble), CASE(crash_while_blocked), CASE(crash_while_spinning),
      CASE(under_own_filter), CASE(under_own_rules), CASE(under_own_root))
