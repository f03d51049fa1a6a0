// test: mvx --timeout 1s; warns; not arm64 armhf i386: an emulator under load needs a longer timeout
// A thread that counts while it waits looks like a computation. At the timeout the others run beside it.
#include "check.h"

static volatile int is_counting, is_released;


static void *count(void *unused) {
    is_counting = 1;
    for (long passes = 0; !is_released; passes++) __asm__ volatile("" : "+r"(passes));
    return unused;
}

int main(void) {
    pthread_t thread = start(count, NULL);
    while (!is_counting) sched_yield();
    for (int i = 0; i < 10; i++) sched_yield();
    is_released = 1;
    join(thread);
}
