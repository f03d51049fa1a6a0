// Many short threads, joined or detached, that race through atomics alone.
#include "check.h"

#include <stdatomic.h>

static atomic_int tickets, finished;

static void *race(void *unused) {
    for (int i = 0; i < 3; i++, sched_yield()) AGREE(gettid() + tickets++);
    finished++;
    return NULL;
}

int main(void) {
    for (int i = 0; i < 150; i++) {
        CHECK(!pthread_detach(start(race, NULL)));
        join(start(race, NULL));
    }
    while (finished < 300) sched_yield();
    CHECK(tickets == 900);
}
