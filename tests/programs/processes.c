// Every way to start a process, posix_spawn's errors among them.
#include "check.h"

#include <spawn.h>

static int cloned(void *unused) { return 4; }

int main(void) {
    pid_t parent = getpid(), child;
    EXITS(CHILD(CHECK(getppid() == parent && gettid() == getpid()); AGREE(getpid()); _exit(2)), 2);
    if (!(child = OK(vfork()))) _exit(3);
    EXITS(child, 3);
    pid_t stored = 0;
    char *stack = map(16 * PAGE, MAP_PRIVATE, -1);
    child = OK(clone(cloned, stack + 16 * PAGE, SIGCHLD | CLONE_PARENT_SETTID, NULL, &stored));
    CHECK(stored == child);
    EXITS(child, 4);
    char *words[] = {"echo", "spawned", NULL};
    CHECK(posix_spawn(&child, "./absent", NULL, NULL, words, environ) == ENOENT);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, "output", O_WRONLY | O_CREAT | O_EXCL, 0644);
    CHECK(!posix_spawnp(&child, "echo", &actions, NULL, words, environ));
    EXITS(child, 0);
    CHECK(posix_spawnp(&child, "echo", &actions, NULL, words, environ) == EEXIST);
    CHECK(system("exit 5") == W_EXITCODE(5, 0));
    FAILS(wait(NULL), ECHILD);
}
