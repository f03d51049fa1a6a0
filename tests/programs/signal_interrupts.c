// EINTR, SA_RESTART, and a storm of timer signals that all variants count alike.
#include "check.h"

#include <sys/time.h>

static int ends[2];
static volatile sig_atomic_t ticks, last;

static void every(long micros) { OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, micros}, {0, micros}}, NULL)); }

static void tick(int signal) {
    if (++ticks == 5) put(ends[1], "restarted");
    // On a slow machine the storm leaves `main` no time to end it.
    if (ticks == last) every(0);
}

int main(void) {
    OK(pipe(ends));
    handle(SIGALRM, tick, SA_RESTART);
    every(10000);
    READS(ends[0], "restarted");
    struct timespec left;
    FAILS(nanosleep(&(struct timespec){50, 0}, &left), EINTR);
    AGREE(left.tv_sec, left.tv_nsec);
    handle(SIGALRM, tick, 0);
    FAILS(read(ends[0], &left, 1), EINTR);
    handle(SIGALRM, tick, SA_RESTART);
    last = ticks + 1000;
    every(200);
    while (ticks < last) AGREE((int)ticks);
}
