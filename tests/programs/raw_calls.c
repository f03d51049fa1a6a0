// Calls outside libc: inline, in awkward places, and beside data that a patcher could take for one, or overwrite.
#include "check.h"

#define TEXT(name) #name
#define NUMBER(name) TEXT(name)
#define GETPID NUMBER(SYS_getpid)

// Each calls getpid once. The first returns the id, and the second 63.
long awkward(void), data_survives(void);

#if defined(__x86_64__)
// The jump target and the return leave no room around the instruction for a patch. The data is in the red zone.
__asm__(".text\n"
        "awkward: mov $" GETPID ", %eax; jmp 1f; ret\n1: syscall; ret\n"
        "data_survives: movq $7, -8(%rsp); movq $9, -128(%rsp); mov $" GETPID ", %eax; syscall\n"
        "mov -8(%rsp), %rax; imul -128(%rsp), %rax; ret");
#elif defined(__aarch64__)
// The data is in the flags, and in the registers that a linker's veneer may use.
__asm__(".text; .balign 4\n"
        "awkward: mov x8, " GETPID "; b 1f; ret\n1: svc 0; ret\n"
        "data_survives: mov x16, 7; mov x17, 9; cmp x16, x17; mov x8, " GETPID "; svc 0\n"
        "mul x0, x16, x17; csel x0, x0, xzr, lo; ret");
#elif defined(__i386__)
// The data is in the flags, and in an operand that has the bytes of a call.
__asm__(".text\n"
        "awkward: mov $" GETPID ", %eax; jmp 1f; ret\n1: int $0x80; ret\n"
        "data_survives: mov $" GETPID ", %eax; mov $0x80cd, %edx; stc; int $0x80\n"
        "mov $62 - 0x80cd, %eax; adc %edx, %eax; ret");
#elif defined(__arm__)
// The first is in a conditional block of Thumb code. The second is ARM code, and its data has the bytes of a call in
// each instruction set.
__asm__(".text; .syntax unified; .balign 4; .thumb; .thumb_func\n"
        "awkward: mov ip, r7; movs r7, #" GETPID "; cmp r7, r7; ite eq; svceq #0; movne r0, #0; mov r7, ip\n"
        "ldr r1, 1f; movw r2, #0xdf00; subs r1, r2; add r0, r1; bx lr; .balign 4\n1: .word 0xdf00\n"
        ".arm; .type data_survives, %function\n"
        "data_survives: mov ip, r7; mov r7, #" GETPID "; svc #0; mov r7, ip\n"
        "ldr r0, 2f; eor r0, #0xef000000; add r0, #63; bx lr\n2: .word 0xef000000\n"
#ifdef __thumb__
        ".thumb"
#endif
);
#endif

int main(void) {
    CHECK(raw_call(SYS_write, 1, (long)"once\n", 5) == 5 && raw_call(SYS_close, -1, 0, 0) == -EBADF);
    CHECK(awkward() == getpid() && data_survives() == 63);
}
