// Calls that are hard to patch on AArch64. On any other architecture, the same calls are made plainly.
#include "check.h"

#ifdef __aarch64__
// `mov x8, #172`, `svc #0`, `ret`: a function that calls getpid, as a constant beside the program's code.
static const uint32_t template[] = {0xd2801588, 0xd4000001, 0xd65f03c0};

// Without unwind information, and without a stack.
long stackless(void);
__asm__(".text; stackless: mov x9, sp; mov x0, #0; mov sp, x0; mov x8, #172; svc #0; mov sp, x9; ret");

static int is_intact(void) { return ((const volatile uint32_t *)template)[1] >> 8 == 0xd40000; }

static void generate(char *page) {
    memcpy(page, template, sizeof template);
    __builtin___clear_cache(page, page + sizeof template);
}

static long run(char *page) { return ((long (*)(void))page)(); }

// A call may change no register but x0.
static long keeping_registers(void) {
    register long result __asm__("x0"), number __asm__("x8") = SYS_getpid;
    register long a __asm__("x1") = 1, b __asm__("x16") = 16, c __asm__("x17") = 17, d __asm__("x30") = 30;
    register double e __asm__("d31") = 0.5;
    long is_below;
    __asm__ volatile("cmp x1, x16; svc #0; cset %1, lo"
                     : "=&r"(result), "=r"(is_below), "+r"(number), "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+w"(e)
                     :
                     : "cc");
    return is_below && number == SYS_getpid && a == 1 && b == 16 && c == 17 && d == 30 && e == 0.5 ? result : -1;
}
#else
#define stackless getpid
#define keeping_registers getpid
#define is_intact() 1
#define generate(page)
#define run(page) getpid()
#endif

int main(void) {
    pid_t pid = getpid();
    CHECK(is_intact());
    CHECK(stackless() == pid);
    CHECK(keeping_registers() == pid);
    char *page = map(PAGE, MAP_PRIVATE, -1);
    generate(page);
    OK(mprotect(page, PAGE, PROT_READ | PROT_EXEC));
    CHECK(run(page) == pid);
    AGREE(pid);
}
