// A program to link in each way: subject CASE [PROGRAM ARGUMENT...]
#include "check.h"

static char **rest;

static void leak(uintptr_t value) { printf("%lx\n", (unsigned long)value); }
static void leak_data(void) { leak((uintptr_t)map(PAGE, MAP_PRIVATE, -1)); }
static void leak_stack(void) { leak((uintptr_t)__builtin_frame_address(0)); }
static void leak_code(void) { leak((uintptr_t)leak_code); }

#ifdef __x86_64__
static void leak_canary(void) {
    uintptr_t canary;
    __asm__("mov %%fs:0x28, %0" : "=r"(canary));
    leak(canary);
}
#endif

static void follow_pointer(void) {
    char *pointer;
    OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, create("target", "secret\n"), 0));
    dprintf(create("pid", ""), "%d", getpid());
    put(1, "ready\n");
    CHECK(scanf("%p", &pointer) == 1);
    puts(pointer);
}

static void *run_rest(void *unused) { return (void *)(long)OK(execv(rest[0], rest)); }

static void exec(void) {
    dprintf(1, "%d %d\n", getuid(), geteuid());
    if (*rest) join(start(run_rest, NULL));
}

// The kernel refuses the argument only after mvx has begun to trace the exec.
static void fail_to_exec(void) {
    static char huge[1 << 20];
    memset(huge, 'x', sizeof huge - 1);
    for (int i = 0; i < 3; i++) FAILS(execl("/proc/self/exe", "subject", huge, NULL), E2BIG);
    OK(execlp("grep", "grep", "TracerPid", "/proc/self/status", NULL));
}

static void overflow(void) {
    volatile char *volatile bytes = malloc(8);
    bytes[8] = 1;
}

#ifdef __x86_64__
// Both return their argument plus 1. The second jumps to an instruction that the patch of the first lies over.
long call_and_add(long), only_add(long);
extern const unsigned char hot_call[];
__asm__("call_and_add: mov $110, %eax\n"
        "hot_call: syscall\n"
        "1: mov %edi, %eax\n"
        "add $1, %rax\n"
        "ret\n"
        "only_add: jmp 1b\n");

static void hot_calls(void) {
    for (long i = 0; i < 100; i++) CHECK(call_and_add(i) == i + 1 && only_add(i) == i + 1);
    if (*(volatile const unsigned char *)hot_call == 0xe9) puts("patched");
}
#endif

#define CASE(name) if (!strcmp(arguments[1], #name)) return name(), 0

int main(int count, char **arguments) {
    rest = arguments + 2;
    CASE(leak_data);
    CASE(leak_stack);
    CASE(leak_code);
    CASE(follow_pointer);
    CASE(exec);
    CASE(fail_to_exec);
    CASE(overflow);
#ifdef __x86_64__
    CASE(leak_canary);
    CASE(hot_calls);
#endif
    return 2;
}
