// test: mvx --timeout 4s
// A loop that makes no call still gets its signal in the end.
#include "check.h"
#include <sys/time.h>

static volatile sig_atomic_t rung;

static void ring(int signal) { rung = signal; }

int main(void) {
    signal(SIGALRM, ring);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL) == 0);
    while (!rung) {}
    AGREE(rung);
}
