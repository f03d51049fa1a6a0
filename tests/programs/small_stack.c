// test: cc -Wl,-z,now; not musl: it uses getcontext
// A call through libc with almost no stack left.
#include "check.h"

#include <ucontext.h>

static void call(void) { write(1, "once\n", 5); }

int main(void) {
    ucontext_t small, back;
    OK(getcontext(&small));
    small.uc_stack = (stack_t){.ss_sp = (char *)guarded(8192) + 7680, .ss_size = 512};
    small.uc_link = &back;
    makecontext(&small, call, 0);
    OK(swapcontext(&back, &small));
    CHECK(untouched((char *)small.uc_stack.ss_sp - 7680, 7680));
}
