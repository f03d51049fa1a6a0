// A sleep goes on after its process has been stopped and continued.
#include "check.h"

int main(void) {
    int ready[2], status;
    CHECK(!pipe(ready));
    pid_t child = CHILD(put(ready[1], "."); CHECK(nanosleep(&(struct timespec){0, 300000000}, NULL) == 0));
    READS(ready[0], ".");
    // Some of these find it asleep.
    for (;;) {
        CHECK(!kill(child, SIGSTOP) && waitpid(child, &status, WUNTRACED) == child);
        if (!WIFSTOPPED(status)) break;
        CHECK(!kill(child, SIGCONT) && !usleep(30000));
    }
    CHECK(status == 0);
}
