// test: not arm64 armhf i386: an emulator has no robust lists
// The next owner of a robust mutex gets EOWNERDEAD, however the last one died and however it asks.
#include "check.h"

#include <sys/resource.h>

enum { KILLED, FAULTS, ABORTS, EXECS, DEATHS };
enum { AFTERWARDS, WAITING, TRYING };
// Only a preloaded shim sees a try, which makes no call: see docs/compatibility.md.
#ifdef INJECTED
#define WAYS TRYING
#else
#define WAYS (TRYING + 1)
#endif

static void die(int how) {
    if (how == KILLED) raise(SIGKILL);
    if (how == FAULTS) *(volatile char *)0 = 0;
    if (how == ABORTS) abort();
    execlp("true", "true", NULL);
}

static void try(int how, int way, int protocol) {
    pthread_mutex_t *mutex = map(PAGE, MAP_SHARED, -1);
    pthread_mutexattr_t kind;
    int ready[2], result;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setprotocol(&kind, protocol);
    CHECK(!pthread_mutex_init(mutex, &kind));
    OK(pipe(ready));
    pid_t owner = CHILD(CHECK(!pthread_mutex_lock(mutex)); put(ready[1], "x"); die(how));
    READS(ready[0], "x");
    if (way == AFTERWARDS) status_of(owner);
    while ((result = way == TRYING ? pthread_mutex_trylock(mutex) : pthread_mutex_lock(mutex)) == EBUSY) {}
    CHECK(result == EOWNERDEAD && !pthread_mutex_consistent(mutex) && !pthread_mutex_unlock(mutex));
    CHECK(!pthread_mutex_lock(mutex) && !pthread_mutex_unlock(mutex));
    if (way != AFTERWARDS) status_of(owner);
    close(ready[0]), close(ready[1]);
}

int main(void) {
    OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    for (int how = 0; how < DEATHS; how++)
        for (int way = 0; way < WAYS; way++) try(how, way, PTHREAD_PRIO_NONE), try(how, way, PTHREAD_PRIO_INHERIT);
}
