// Threads and processes that wait for each other in loops without a call.
#include "check.h"

// An emulated follower is looked at only a few times a second.
enum { ROUNDS = SAME_LAYOUT ? 50 : 2 };

// Only a preloaded shim sees a free lock being taken: see docs/compatibility.md.
#ifdef INJECTED
#define SWITCHES_AT_LOCKS 0
#else
#define SWITCHES_AT_LOCKS SAME_LAYOUT
#endif

static volatile int *ball;
static pthread_spinlock_t lock;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile sig_atomic_t has_rung;

static void *play(void *side) {
    for (int round = 0; round < ROUNDS; round++) {
        while (*ball % 2 != (long)side) {}
        ++*ball;
    }
    return NULL;
}

static void *take_locks(void *unused) {
    CHECK(!pthread_spin_lock(&lock));
    while (pthread_mutex_trylock(&mutex)) {}
    return unused;
}

// Where this loop stops decides which flag it leaves set.
static volatile int flags[2], may_end;

__attribute__((noinline)) static void hold(volatile int *flag) {
    *flag = 1;
    for (volatile int i = 0; i < 3; i++) {}
    *flag = 0;
}

static void *hold_in_turn(void *unused) {
    while (!may_end) hold(flags), hold(flags + 1);
    return unused;
}

static pthread_mutex_t polled = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t tried[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static volatile unsigned passes, is_over;

// As jemalloc does, it also tries locks of its own as often as an address decides.
static void *poll_under_lock(void *unused) {
    while (!is_over) {
        CHECK(!pthread_mutex_lock(&polled));
        passes++;
        CHECK(!pthread_mutex_unlock(&polled));
        for (int i = 0; i < 2 && (uint64_t)(uintptr_t)&i >> (32 + passes % 12) & 1; i++) {
            CHECK(!pthread_mutex_trylock(&tried[i]) && !pthread_mutex_unlock(&tried[i]));
        }
    }
    return unused;
}

static void ring(int signal) { has_rung = 1; }

int main(void) {
    ball = map(PAGE, MAP_SHARED, -1);
    pthread_t thread = start(play, (void *)1);
    play(0);
    join(thread);
    AGREE(*ball);

    pid_t child = CHILD(play((void *)1));
    play(0);
    EXITS(child, 0);
    CHECK(*ball == 4 * ROUNDS);

    CHECK(!pthread_spin_init(&lock, 0) && !pthread_spin_lock(&lock) && !pthread_mutex_lock(&mutex));
    thread = start(take_locks, NULL);
    for (int i = 0; i < 5; i++) sched_yield();
    CHECK(!pthread_spin_unlock(&lock));
    for (int i = 0; i < 5; i++) sched_yield();
    CHECK(!pthread_mutex_unlock(&mutex));
    join(thread);

    // Another architecture has no point of the loop in common with this one.
    thread = start(hold_in_turn, NULL);
    for (int i = 0; SAME_LAYOUT && i < 20; i++) {
        usleep(100);
        AGREE(flags[0] + 2 * flags[1]);
    }
    may_end = 1;
    join(thread);

    is_over = !SWITCHES_AT_LOCKS;
    thread = start(poll_under_lock, NULL);
    for (int i = 0; SWITCHES_AT_LOCKS && i < 3; i++) {
        usleep(100);
        AGREE(passes);
    }
    is_over = 1;
    join(thread);

    handle(SIGALRM, ring, 0);
    ualarm(1000, 0);
    while (!has_rung) {}
}
