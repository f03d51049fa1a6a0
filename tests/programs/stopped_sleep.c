// A sleep goes on after its process has been stopped and continued.
#include "check.h"

#include <poll.h>

int main(void) {
    int ready[2], status;
    struct timespec time = {0, 300000000};
    CHECK(!pipe(ready));
    pid_t child = CHILD(put(ready[1], "."); CHECK(nanosleep(&time, &time) == 0));
    READS(ready[0], ".");
    // Some of these find it asleep.
    for (;;) {
        CHECK(!kill(child, SIGSTOP) && waitpid(child, &status, WUNTRACED) == child);
        if (!WIFSTOPPED(status)) break;
        CHECK(!kill(child, SIGCONT) && !poll(NULL, 0, 30));
    }
    CHECK(status == 0);
}
