// test: not armhf i386: the message holds a pointer, so its length differs
// A signal handler sends a pointer to its own process through a pipe, as libuv's does.
#include "check.h"

struct message {
    void *handle;
    int signal, padding;
};

static int ends[2];
static void *handles[2];

static void forward(int signal) {
    for (size_t i = 0; i < COUNT(handles); i++)
        CHECK(write(ends[1], &(struct message){handles[i], signal, 0}, sizeof(struct message)) > 0);
}

int main(void) {
    OK(pipe2(ends, O_NONBLOCK | O_CLOEXEC));
    handles[0] = malloc(1);
    handles[1] = ends;
    handle(SIGUSR1, forward, 0);
    for (int round = 0; round < 3; round++) {
        struct message got[8];
        raise(SIGUSR1);
        raise(SIGUSR1);
        CHECK(read(ends[0], got, sizeof got) == 4 * sizeof *got);
        for (int i = 0; i < 4; i++) CHECK(got[i].handle == handles[i % 2] && got[i].signal == SIGUSR1);
    }
}
