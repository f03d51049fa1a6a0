// test: cc -funwind-tables -lm; not musl: the unwinder is built for glibc
// An unwinder gets through the frame of either kind of handler, and the frame gives all of the state back.
#include "check.h"

#include <fenv.h>

static uintptr_t wanted;
static volatile int found;

static _Unwind_Reason_Code look(struct _Unwind_Context *frame, void *unused) {
    // The lowest bit of an address can name the instruction set.
    found += (_Unwind_GetIP(frame) | 1) == (wanted | 1);
    return _URC_NO_REASON;
}

static void plain(int signal) {
    _Unwind_Backtrace(look, NULL);
    CHECK(signal == SIGUSR1 && !fesetround(FE_DOWNWARD));
}

static void informed(int signal, siginfo_t *info, void *context) {
    plain(info->si_signo);
    sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGHUP);
}

static __attribute__((noinline)) void interrupted(void) {
    wanted = (uintptr_t)__builtin_return_address(0);
    CHECK(!fesetround(FE_UPWARD) && !raise(SIGUSR1) && fegetround() == FE_UPWARD);
    CHECK(raw_call(SYS_getpid, 0, 0, 0) > 0 && fegetround() == FE_UPWARD);
}

static void repair(int signal, siginfo_t *info, void *context) { OK(mprotect(info->si_addr, 1, PROT_WRITE)); }

// Stores through the pointer, and returns 1 if what follows the store runs as it would without a fault.
static int store(volatile char *place) {
    int result = 1;
#ifdef __thumb2__
    __asm__ volatile("cmp %0, %0; ite eq; strbeq %0, [%1]; movne %0, #0" : "+r"(result) : "r"(place) : "cc", "memory");
#else
    *place = 1;
#endif
    return result;
}

int main(void) {
    // A real-time signal is in the upper half of the mask, which some frames keep apart.
    mask(SIG_BLOCK, SIGRTMAX - 8);
    handle(SIGUSR1, plain, 0);
    interrupted();
    CHECK(found == 1 && is_blocked(SIGRTMAX - 8) && !is_blocked(SIGUSR1));
    handle_info(SIGUSR1, informed, 0);
    interrupted();
    CHECK(found == 2 && is_blocked(SIGRTMAX - 8) && is_blocked(SIGHUP));
    handle_info(SIGSEGV, repair, 0);
    CHECK(store(OK(mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))));
}
