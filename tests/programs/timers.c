// POSIX timers hand each variant its own pointer, by signal and by thread.
#include "check.h"

#include <semaphore.h>

static void post(union sigval value) { sem_post(value.sival_ptr); }

static void arm(struct sigevent event) {
    timer_t timer;
    OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
    OK(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1000000}}, NULL));
}

int main(void) {
    static sem_t fired;
    sem_init(&fired, 0, 0);
    sigset_t set = mask(SIG_BLOCK, SIGUSR1);
    siginfo_t info;
    arm((struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_ptr = &fired});
    CHECK(sigwaitinfo(&set, &info) == SIGUSR1 && info.si_code == SI_TIMER && info.si_ptr == &fired);
    arm((struct sigevent){{.sival_ptr = &fired}, .sigev_notify = SIGEV_THREAD, .sigev_notify_function = post});
    OK(sem_wait(&fired));
}
