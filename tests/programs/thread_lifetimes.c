// A thread forks, execs, ends the process, and outlives the main thread.
#include "check.h"

static void *forks(void *unused) {
    EXITS(CHILD(CHECK(gettid() == getpid()); _exit(2)), 2);
    return NULL;
}

static void *execs(void *unused) { return (void *)(long)execl("/bin/sh", "sh", "-c", "exit 3", NULL); }
static void *exits(void *unused) { exit(4); }

static void *outlives(void *main_thread) {
    join((pthread_t)main_thread);
    put(1, "outlived\n");
    return NULL;
}

int main(void) {
    prepare_unwinder();
    join(start(forks, NULL));
    EXITS(CHILD(join(start(execs, NULL))), 3);
    EXITS(CHILD(join(start(exits, NULL))), 4);
    start(outlives, (void *)pthread_self());
    pthread_exit(NULL);
}
