// Calls outside libc: inline, in a function too short to patch, and with data in the red zone.
#include "check.h"

#ifdef __x86_64__
// 39 is getpid. The jump target and the return leave no room around the instruction for a patch.
long too_short(void), red_zone_survives(void);
__asm__(".text\n"
        "too_short: mov $39, %eax; jmp 1f; ret\n1: syscall; ret\n"
        "red_zone_survives: movq $7, -8(%rsp); movq $9, -128(%rsp); mov $39, %eax; syscall\n"
        "mov -8(%rsp), %rax; imul -128(%rsp), %rax; ret");
#endif

int main(void) {
    CHECK(raw_call(SYS_write, 1, (long)"once\n", 5) == 5 && raw_call(SYS_close, -1, 0, 0) == -EBADF);
#ifdef __x86_64__
    CHECK(too_short() == getpid() && red_zone_survives() == 63);
#endif
}
