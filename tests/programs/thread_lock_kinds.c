// test: parallel; not armhf i386: a 32-bit semaphore waits on another value
// Every kind of pthread lock is taken in one order in every variant, and a thread asleep in one takes a signal.
#include "check.h"
#include <semaphore.h>

enum { THREADS = 4, ROUNDS = 300 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_spinlock_t spin;
static pthread_barrier_t barrier;
static sem_t token, woken;
static uint64_t by_mutex, by_rwlock, by_spin, by_token;

static void initialize(void) { AGREE(gettid()); }
static void wake(int signal) { sem_post(&woken); }

static void *work(void *argument) {
    long id = (long)argument;
    AGREE(pthread_barrier_wait(&barrier));
    pthread_once(&once, initialize);
    for (int round = 0; round < ROUNDS; round++) {
        if (pthread_mutex_trylock(&mutex) == 0) {
            AGREE(by_mutex = by_mutex * 31 + id);
            if (round % 100 == 0) CHECK(pthread_cond_timedwait(&never, &mutex, &(struct timespec){0}) == ETIMEDOUT);
            pthread_mutex_unlock(&mutex);
        }
        if (round % 3 == 0) pthread_rwlock_wrlock(&rwlock), by_rwlock = by_rwlock * 31 + id;
        else pthread_rwlock_rdlock(&rwlock);
        AGREE(by_rwlock);
        pthread_rwlock_unlock(&rwlock);
        pthread_spin_lock(&spin);
        uint64_t seen = by_spin = by_spin * 31 + id;
        pthread_spin_unlock(&spin);
        AGREE(seen);
        CHECK(sem_wait(&token) == 0);
        AGREE(by_token = by_token * 31 + id);
        sem_post(&token);
    }
    return argument;
}

static void *sleep_until_signalled(void *argument) {
    while (sem_wait(&woken) != 0) CHECK(errno == EINTR);
    return argument;
}

int main(void) {
    pthread_spin_init(&spin, 0);
    pthread_barrier_init(&barrier, NULL, THREADS);
    sem_init(&token, 0, 1);
    sem_init(&woken, 0, 0);
    signal(SIGUSR1, wake);
    pthread_t sleeper = start(sleep_until_signalled, NULL), threads[THREADS];
    for (long id = 0; id < THREADS; id++) threads[id] = start(work, (void *)id);
    for (long id = 0; id < THREADS; id++) CHECK(join(threads[id]) == (void *)id);
    CHECK(pthread_kill(sleeper, SIGUSR1) == 0);
    join(sleeper);
    CHECK(setuid(getuid()) == 0);
}
