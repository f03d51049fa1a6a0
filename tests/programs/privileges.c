// test: root
// Changing root and dropping privileges, with another thread running.
#include "check.h"

#include <grp.h>

// Where there are two calls, the plain one has 16-bit ids.
#ifndef SYS_geteuid32
#define SYS_geteuid32 SYS_geteuid
#endif

static pthread_barrier_t dropped;

static void *observe(void *unused) {
    pthread_barrier_wait(&dropped);
    return (void *)syscall(SYS_geteuid32);
}

static void drop(void) { CHECK(!setgroups(0, NULL) && !setgid(65534) && !setuid(65534) && setuid(0) == -1); }

int main(void) {
    EXITS(CHILD(drop(); OK(execl("/usr/bin/id", "id", "-u", NULL))), 0);
    OK(mkdir("jail", 0755));
    create("jail/inside", "jailed");
    pthread_barrier_init(&dropped, NULL, 2);
    pthread_t thread = start(observe, NULL);
    CHECK(!chroot("jail") && !chdir("/"));
    drop();
    pthread_barrier_wait(&dropped);
    CHECK(join(thread) == (void *)65534);
    FAILS(open("/inside", O_WRONLY), EACCES);
    EXITS(CHILD(puts(map(PAGE, MAP_PRIVATE, OK(open("/inside", O_RDONLY)))); fflush(stdout)), 0);
}
