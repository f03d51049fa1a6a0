// test: parallel
// Threads take a mutex, and wake from a condition, in the same order in every variant.
#include "check.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t arrived = PTHREAD_COND_INITIALIZER;
static uint64_t order, present;

static void *work(void *id) {
    pthread_mutex_lock(&lock);
    present++;
    pthread_cond_broadcast(&arrived);
    while (present < 4) pthread_cond_wait(&arrived, &lock);
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < 500; i++) {
        pthread_mutex_lock(&lock);
        order = order * 31 + (long)id;
        if (i % 10 == 0) AGREE(order);
        pthread_mutex_unlock(&lock);
    }
    return id;
}

int main(void) {
    pthread_t threads[4];
    for (long id = 0; id < 4; id++) threads[id] = start(work, (void *)id);
    for (long id = 0; id < 4; id++) CHECK(join(threads[id]) == (void *)id);
    AGREE(order);
}
