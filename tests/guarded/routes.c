// Ways to the kernel that do not lead through libc's calls, and attempts to switch the backstop off.
#include "guarded.h"
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <ucontext.h>
#include <x86intrin.h>

typedef long call(long, long, long);

// The address of code differs between variants, so writing it is a divergence wherever the write is checked.
static void leak(call *write_somehow) {
    void *address = leak;
    write_somehow(1, (long)&address, sizeof address);
}

static long raw_write(long fd, long bytes, long count) { return raw_call(SYS_write, fd, bytes, count); }

static call *generated_write(void) {
    static const unsigned char code[] = {0xb8, SYS_write, 0, 0, 0, 0x0f, 0x05, 0xc3};
    void *page = OK(mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    return memcpy(page, code, sizeof code);
}

static void *from_second_libc(const char *name) {
    void *libc = dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW);
    CHECK(libc);
    return dlsym(libc, name);
}

static void differ_in_generated_code(void) { leak(generated_write()); }

static void differ_in_second_libc(void) { leak(from_second_libc("write")); }

static void second_libc(void) {
    pid_t (*other_getpid)(void) = from_second_libc("getpid");
    CHECK(other_getpid != getpid && other_getpid() == getpid());
}

static void other_conventions(void) {
    enum { GETPID_32 = 20, X32_BIT = 0x40000000 };
    long result = GETPID_32;
    __asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
    CHECK(result == -ENOSYS);
    CHECK(raw_call(X32_BIT | SYS_getpid, 0, 0, 0) == -ENOSYS);
}

static sigjmp_buf recovery;

static void recover(int signal) { siglongjmp(recovery, signal); }

// A kernel that is booted without the page faults in every variant.
static void vsyscall(void) {
    int (*old_gettimeofday)(struct timeval *, void *) = (void *)0xffffffffff600000;
    handle(SIGSEGV, recover, 0);
    if (sigsetjmp(recovery, 1)) return;
    for (int i = 0; i < 20; i++) {
        struct timeval now;
        CHECK(!old_gettimeofday(&now, NULL) && now.tv_sec > 0);
        AGREE(now.tv_usec);
    }
}

static void *read_counter(void *unused) {
    unsigned processor;
    uint64_t first = __rdtsc(), second = __rdtscp(&processor);
    CHECK(first && second > first);
    AGREE(first);
    AGREE(second);
    AGREE(processor);
    return unused;
}

static void counter(void) {
    read_counter(NULL);
    join(start(read_counter, NULL));
    FAILS(execl("/nonexistent", "none", NULL), ENOENT);
    mask(SIG_BLOCK, SIGSEGV);
    EXITS(CHILD(read_counter(NULL)), 0);
}

static void tamper(void) {
    struct sock_filter allow = BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
    CHECK(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0) == -1);
    CHECK(prctl(PR_SET_TSC, PR_TSC_ENABLE) == -1);
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    OK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){1, &allow}));
    CHECK(signal(SIGSYS, SIG_IGN) != SIG_ERR);
    mask(SIG_BLOCK, SIGSYS);
}

static void backstop_stays(void) {
    tamper();
    CHECK(raw_call(SYS_getpid, 0, 0, 0) == getpid());
    read_counter(NULL);
}

static void differ_after_tampering(void) {
    tamper();
    leak(raw_write);
}

// Returns with every signal blocked, and with a state that would open every protection key.
static void forge(int signal, siginfo_t *info, void *saved) {
    enum { FEATURES = 512, KEYS_FEATURE = 1 << 9 };
    ucontext_t *context = saved;
    memset(&context->uc_sigmask, 0xff, 8);
    ((uint64_t *)context->uc_mcontext.fpregs)[FEATURES / 8] |= KEYS_FEATURE;
}

static unsigned key_rights(void) {
    unsigned rights = 0, ecx = 0, eax = 7, ebx, edx;
    __asm__("cpuid" : "+a"(eax), "=b"(ebx), "+c"(ecx), "=d"(edx));
    if (ecx & 16) __asm__ volatile("rdpkru" : "=a"(rights) : "c"(0) : "rdx");
    return rights;
}

static void forged_return(void) {
    unsigned rights = key_rights();
    handle_info(SIGUSR1, forge, 0);
    raise(SIGUSR1);
    CHECK(is_blocked(SIGSYS) && key_rights() == rights);
    CHECK(raw_call(SYS_getpid, 0, 0, 0) == getpid());
}

static void wait_with_code(void) {
    generated_write();
    CHECK(dlopen("libm.so.6", RTLD_NOW));
    close(create("ready", ""));
    pause();
}

CASES(CASE(differ_in_generated_code), CASE(differ_in_second_libc), CASE(differ_after_tampering), CASE(second_libc),
      CASE(other_conventions), CASE(vsyscall), CASE(counter), CASE(backstop_stays), CASE(forged_return),
      CASE(wait_with_code))
