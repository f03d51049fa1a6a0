// What the test programs share: checks, guarded buffers, and a way to make the variants compare what they received.
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

// Variants on different architectures are all built with NARROWEST as the least width of their pointers, in bits.
#ifdef NARROWEST
#define SAME_LAYOUT 0
#else
#define SAME_LAYOUT 1
#define NARROWEST (8 * __SIZEOF_POINTER__)
#endif

#define PAGE 4096L
#define COUNT(array) (sizeof(array) / sizeof *(array))

static inline void check(int holds, const char *file, int line, const char *text) {
    if (holds) return;
    dprintf(2, "%s:%d: failed: %s (errno %d)\n", basename(file), line, text, errno);
    _exit(1);
}

#define CHECK(condition) check(!!(condition), __FILE__, __LINE__, #condition)
#define FAILS(call, error) check((long)(call) == -1 && errno == (error), __FILE__, __LINE__, #call " gives " #error)
// The call does not fail; the value is its result.
#define OK(call) ({ __auto_type result_ = (call); check((long)result_ != -1, __FILE__, __LINE__, #call); result_; })

// Output is compared, so this is a divergence unless every variant holds the same bytes.
static inline void agree(const void *bytes, size_t size) {
    int saved = errno, null = OK(open("/dev/null", O_WRONLY));
    CHECK(write(null, bytes, size) == (ssize_t)size);
    close(null);
    errno = saved;
}

// Agrees on integers, at a width that is the same on every architecture.
#define AGREE(...) ({ int64_t values_[] = {__VA_ARGS__}; agree(values_, sizeof values_); })

// Agrees on all the bytes of a value, padding too, if the variants lay it out alike.
#define AGREE_WHOLE(value) ({ if (SAME_LAYOUT) agree(&(value), sizeof(value)); })

enum { GUARD_SIZE = 64, GUARD_BYTE = 0xa5 };

static inline int untouched(const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (((const unsigned char *)bytes)[i] != GUARD_BYTE) return 0;
    return 1;
}

// A buffer that is filled with guard bytes, and has more of them on both sides.
static inline void *guarded(size_t size) {
    char *block = malloc(size + 2 * GUARD_SIZE);
    CHECK(block);
    return (char *)memset(block, GUARD_BYTE, size + 2 * GUARD_SIZE) + GUARD_SIZE;
}

static inline int within_guards(const void *buffer, size_t size) {
    return untouched((char *)buffer - GUARD_SIZE, GUARD_SIZE) && untouched((char *)buffer + size, GUARD_SIZE);
}

// Checks that a call filled at most `size` bytes of a guarded buffer, and the same ones in every variant.
#define RECEIVED(buffer, size) ({ size_t size_ = (size); CHECK(within_guards(buffer, size_)); agree(buffer, size_); })

// The same for a guarded struct. The further arguments are its fields, which mean the same in any layout.
#define RECEIVED_STRUCT(pointer, ...)                                                                                 \
    ({ CHECK(within_guards(pointer, sizeof *(pointer))); AGREE_WHOLE(*(pointer)); AGREE(__VA_ARGS__); })

static inline void put(int fd, const char *text) { CHECK(write(fd, text, strlen(text)) == (ssize_t)strlen(text)); }

// Checks that one read gives exactly `text`.
#define READS(fd, text)                                                                                               \
    ({                                                                                                                \
        char *got_ = guarded(256);                                                                                    \
        CHECK(read(fd, got_, 256) == (ssize_t)strlen(text) && !memcmp(got_, text, strlen(text)));                     \
        RECEIVED(got_, strlen(text));                                                                                 \
    })

// A new file that holds `text`, open at its start.
static inline int create(const char *path, const char *text) {
    int fd = OK(open(path, O_RDWR | O_CREAT | O_EXCL, 0644));
    put(fd, text);
    OK(lseek(fd, 0, SEEK_SET));
    return fd;
}

static inline void *map(size_t size, int flags, int fd) {
    return OK(mmap(NULL, size, PROT_READ | PROT_WRITE, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0));
}

static inline int status_of(pid_t child) {
    int status;
    while (waitpid(child, &status, 0) != child) CHECK(errno == EINTR);
    return status;
}

// Runs statements in a new process; the value is its id.
#define CHILD(...) ({ pid_t child_ = OK(fork()); if (!child_) { __VA_ARGS__; _exit(0); } child_; })
#define EXITS(child, code) check(status_of(child) == W_EXITCODE(code, 0), __FILE__, __LINE__, "exits with " #code)
#define DIES(child, signal) check((status_of(child) & ~WCOREFLAG) == (signal), __FILE__, __LINE__, "dies of " #signal)

static inline void handle(int signal, void (*handler)(int), int flags) {
    OK(sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL));
}

static inline void handle_info(int signal, void (*handler)(int, siginfo_t *, void *), int flags) {
    OK(sigaction(signal, &(struct sigaction){.sa_sigaction = handler, .sa_flags = flags | SA_SIGINFO}, NULL));
}

// Blocks or unblocks one signal, and returns the set that holds it.
static inline sigset_t mask(int how, int signal) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    CHECK(!pthread_sigmask(how, &set, NULL));
    return set;
}

static inline int is_blocked(int signal) {
    sigset_t set;
    CHECK(!pthread_sigmask(SIG_BLOCK, NULL, &set));
    return sigismember(&set, signal);
}

static inline pthread_t start(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, body, argument));
    return thread;
}

static inline void *join(pthread_t thread) {
    void *result;
    CHECK(!pthread_join(thread, &result));
    return result;
}

static inline _Unwind_Reason_Code stop_unwinding(struct _Unwind_Context *frame, void *unused) {
    return _URC_END_OF_STACK;
}

// Except on ARMv7 the unwinder sets itself up with a futex call, which is compared once there are threads.
static inline void prepare_unwinder(void) {
    if (!SAME_LAYOUT) _Unwind_Backtrace(stop_unwinding, NULL);
}

// A system call that does not go through libc.
static inline __attribute__((always_inline)) long raw_call(long number, long first, long second, long third) {
#if defined(__x86_64__)
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = first;
    register long x1 __asm__("x1") = second, x2 __asm__("x2") = third;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
#elif defined(__i386__)
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second), "d"(third) : "memory");
    return number;
#elif defined(__arm__)
    // r7 may be the frame pointer, so the compiler is not asked for it.
    register long r0 __asm__("r0") = first, r1 __asm__("r1") = second, r2 __asm__("r2") = third;
    __asm__ volatile("mov ip, r7; mov r7, %3; svc #0; mov r7, ip"
                     : "+r"(r0) : "r"(r1), "r"(r2), "r"(number) : "ip", "memory");
    return r0;
#endif
}
