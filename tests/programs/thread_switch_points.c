// test: not arm64 armhf i386: between architectures a change of the mask is local, and so no switch point
// A thread whose only calls are those that each variant carries out itself still lets the others run.
#include "check.h"

static _Atomic int step;

static void *advance(void *unused) {
    for (int next = 1; next <= 2; next++) {
        while (step != 2 * next - 1) sched_yield();
        step++;
    }
    return unused;
}

int main(void) {
    pthread_t thread = start(advance, NULL);
    for (step = 1; step == 1;) handle(SIGUSR1, SIG_IGN, 0);
    for (step = 3; step == 3;) mask(SIG_BLOCK, SIGUSR1);
    join(thread);
}
