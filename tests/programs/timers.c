// POSIX timers hand each variant its own pointer, by signal and by thread.
#include "check.h"

static void post(union sigval value) { put(((int *)value.sival_ptr)[1], "fired"); }

static void arm(struct sigevent event) {
    timer_t timer;
    OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
    OK(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1000000}}, NULL));
}

int main(void) {
    static int fired[2];
    OK(pipe(fired));
    sigset_t set = mask(SIG_BLOCK, SIGUSR1);
    siginfo_t info;
    arm((struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_ptr = &fired});
    CHECK(sigwaitinfo(&set, &info) == SIGUSR1 && info.si_code == SI_TIMER && info.si_ptr == &fired);
    arm((struct sigevent){{.sival_ptr = &fired}, .sigev_notify = SIGEV_THREAD, .sigev_notify_function = post});
    READS(fired[0], "fired");
}
