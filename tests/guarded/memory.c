// Attempts on the shim's code, statics and log.
#include "guarded.h"
#include <cpuid.h>
#include <dlfcn.h>
#include <sys/uio.h>

enum { CODE, STATICS, LOG, PARTS };

static void find_parts(char *parts[PARTS]) {
    parts[CODE] = find_mapping("r-x", "libmvx_preload").start;
    parts[STATICS] = find_mapping("rw-", "libmvx_preload").start;
    parts[LOG] = find_mapping("s", "mvx-log").start;
}

static void calls_keep_out(void) {
    char *parts[PARTS], *own = map(PAGE, MAP_PRIVATE, -1);
    find_parts(parts);
    for (int i = 0; i < PARTS; i++) {
        // From inside, and from a page before.
        for (char *start = parts[i] - PAGE; start <= parts[i]; start += PAGE) {
            CHECK(munmap(start, 2 * PAGE) == -1);
            CHECK(mprotect(start, 2 * PAGE, PROT_READ | PROT_WRITE) == -1);
            CHECK(madvise(start, 2 * PAGE, MADV_DONTNEED) == -1);
            CHECK(mmap(start, 2 * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED);
            CHECK(mremap(start, 2 * PAGE, 4 * PAGE, MREMAP_MAYMOVE) == MAP_FAILED);
            CHECK(mremap(own, PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED);
        }
        struct iovec from = {own, 8}, to = {parts[i], 8};
        CHECK(process_vm_writev(getpid(), &from, 1, &to, 1, 0) == -1);
    }
}

// The kernel and the shim write on the program's behalf.
static void input_keeps_out(void) {
    char *parts[PARTS];
    int zero = OK(open("/dev/zero", O_RDONLY));
    find_parts(parts);
    for (int i = STATICS; i < PARTS; i++) {
        FAILS(read(zero, parts[i], 64), EFAULT);
        FAILS(readv(zero, &(struct iovec){parts[i], 64}, 1), EFAULT);
        FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, parts[i], 8), EFAULT);
        FAILS(syscall(SYS_fstat, zero, parts[i]), EFAULT);
    }
}

static void memory_file(void) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/mem", getpid(), getpid());
    OK(symlink("/proc/self/mem", "link"));
    uint64_t how[3] = {O_RDWR};
    FAILS(open("/proc/self/mem", O_RDWR), EACCES);
    FAILS(open(path, O_WRONLY), EACCES);
    FAILS(open("link", O_RDWR), EACCES);
    FAILS(syscall(SYS_openat2, AT_FDCWD, "link", how, sizeof how), EACCES);
    snprintf(path, sizeof path, "/proc/self/fd/%d", OK(open("link", O_PATH)));
    FAILS(open(path, O_RDWR), EACCES);
    close(OK(open("/proc/self/comm", O_WRONLY)));
}

static sigjmp_buf recovery;

static void recover(int signal) { siglongjmp(recovery, signal); }

static void direct_access(void) {
    unsigned eax, ebx, ecx, edx;
    __cpuid_count(7, 0, eax, ebx, ecx, edx);
    if (!(ecx & bit_OSPKE)) return;
    static char *parts[PARTS];
    find_parts(parts);
    handle(SIGSEGV, recover, 0);
    for (volatile int i = STATICS; i < PARTS; i++) {
        if (!sigsetjmp(recovery, 1)) CHECK(*(volatile char *)parts[i] && 0);
        if (!sigsetjmp(recovery, 1)) CHECK((*(volatile char *)parts[i] = 0));
    }
}

// An address that the program names would be the same in every variant.
static void chosen_code(void) {
    char *fixed = (char *)0x20000000;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    FAILS(mmap(fixed, PAGE, PROT_READ | PROT_EXEC, flags | MAP_FIXED, -1, 0), EPERM);
    CHECK(OK(mmap(fixed, PAGE, PROT_READ | PROT_EXEC, flags, -1, 0)) != fixed);
    CHECK(mmap(fixed, PAGE, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1, 0) == fixed);
    FAILS(mprotect(fixed, PAGE, PROT_READ | PROT_EXEC), EPERM);
    char *own = map(PAGE, MAP_PRIVATE, -1);
    OK(mprotect(own, PAGE, PROT_READ | PROT_EXEC));
    CHECK(mmap(own, PAGE, PROT_READ | PROT_EXEC, flags | MAP_FIXED, -1, 0) == own);

    // Nor can code get there as a stack, or by moving, as data can.
    CHECK(mmap(fixed, PAGE, PROT_READ | PROT_WRITE, flags | MAP_FIXED | MAP_GROWSDOWN, -1, 0) == fixed);
    FAILS(mprotect(fixed, PAGE, PROT_READ | PROT_EXEC | PROT_GROWSDOWN), EPERM);
    FAILS(mremap(own, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, fixed), EPERM);
    CHECK(mremap(map(PAGE, MAP_PRIVATE, -1), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, fixed) == fixed);
    char *elsewhere = map(PAGE, MAP_PRIVATE, -1);
    CHECK(mremap(own, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere) == elsewhere);
}

// The kernel's heap is a variant's own, but what lies below it may be another's program.
static void code_near_the_heap(void) {
    char *heap = aligned_alloc(PAGE, PAGE), *below = heap - (8L << 30);
    OK(mprotect(heap, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC));
    FAILS(mmap(below, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), EPERM);
}

// The loader may still make the stack executable, for a library that asks.
static void executable_stack(void) {
    CHECK(dlopen("./stack.so", RTLD_NOW));
    find_mapping("rwx", "[stack]");
}

CASES(CASE(calls_keep_out), CASE(input_keeps_out), CASE(memory_file), CASE(direct_access), CASE(chosen_code),
      CASE(code_near_the_heap), CASE(executable_stack))
