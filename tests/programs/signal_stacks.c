// Nested handlers on an alternate stack, jumps out of them, and a handled fault.
#include "check.h"

#include <setjmp.h>

static char alternate[1 << 17], *page;
static sigjmp_buf back;

static void inner(int signal) {
    char local;
    CHECK(&local > alternate && &local < alternate + sizeof alternate && is_blocked(SIGUSR1));
    put(1, "inner\n");
    siglongjmp(back, 1);
}

static void outer(int signal) { CHECK(raise(SIGUSR2) && !"the inner handler jumps"); }

static void repair(int signal, siginfo_t *info, void *context) {
    CHECK(info->si_addr == page && !mprotect(page, PAGE, PROT_READ | PROT_WRITE));
}

int main(void) {
    OK(sigaltstack(&(stack_t){alternate, 0, sizeof alternate}, NULL));
    handle(SIGUSR1, outer, SA_ONSTACK);
    handle(SIGUSR2, inner, SA_ONSTACK);
    for (volatile int i = 0; i < 50; i++)
        if (!sigsetjmp(back, 1)) raise(SIGUSR1);
    stack_t stack;
    CHECK(!sigaltstack(NULL, &stack) && stack.ss_sp == alternate && !stack.ss_flags && !is_blocked(SIGUSR1));
    handle_info(SIGSEGV, repair, SA_RESETHAND);
    OK(mprotect(page = map(PAGE, MAP_PRIVATE, -1), PAGE, PROT_NONE));
    *(volatile char *)page = 1;
    CHECK(signal(SIGSEGV, SIG_DFL) == SIG_DFL);
}
