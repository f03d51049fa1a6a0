// Robust and priority-inheriting mutexes, whose words hold thread ids that the kernel reads.
#include "check.h"

static pthread_mutex_t lock;

static void *abandon(void *unused) { return (void *)(long)pthread_mutex_lock(&lock); }

static void *contend(void *unused) {
    for (int i = 0; i < 50; i++) CHECK(!pthread_mutex_lock(&lock) && !sched_yield() && !pthread_mutex_unlock(&lock));
    return NULL;
}

int main(void) {
    pthread_mutexattr_t kind;
    CHECK(!pthread_mutexattr_init(&kind) && !pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST));
    CHECK(!pthread_mutex_init(&lock, &kind) && !join(start(abandon, NULL)) && pthread_mutex_lock(&lock) == EOWNERDEAD);
    CHECK(!pthread_mutex_consistent(&lock) && !pthread_mutex_unlock(&lock) && !pthread_mutex_destroy(&lock));
    CHECK(!pthread_mutexattr_init(&kind) && !pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT));
    CHECK(!pthread_mutex_init(&lock, &kind));
    pthread_t other = start(contend, NULL);
    contend(NULL);
    join(other);
}
