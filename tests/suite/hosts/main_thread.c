// libc knows the first thread by the leader's id and sees it end: in a new program, and in the child of any thread.
#include "check.h"

static void check_own_id(void) {
    pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    CHECK(!pthread_mutex_lock(&lock) && lock.__data.__owner == gettid());
    // Rust and Python do this as they start.
    pthread_attr_t attributes;
    CHECK(!pthread_getattr_np(pthread_self(), &attributes));
}

static void *fork_and_check(void *unused) {
    check_own_id();
    EXITS(CHILD(check_own_id()), 0);
    return NULL;
}

static void *outlive(void *first) {
    CHECK(join((pthread_t)first) == (void *)7);
    put(1, "joined\n");
    return NULL;
}

int main(void) {
    fork_and_check(NULL);
    join(start(fork_and_check, NULL));
    start(outlive, (void *)pthread_self());
    pthread_exit((void *)7);
}
