// A program that watches every signal, and holds output, gets only the signals that it is sent.
#include "tcp.h"

#include <poll.h>
#include <sys/signalfd.h>

int main(void) {
    int ends[2];
    sigset_t all, pending;
    tcp_pair(ends, 65536);
    CHECK(!sigfillset(&all) && !sigprocmask(SIG_BLOCK, &all, NULL));
    struct pollfd watcher = {OK(signalfd(-1, &all, 0)), POLLIN};
    struct timespec moment = {0, 3000000};
    for (int round = 0; round < 10; round++) {
        put(ends[0], "x"), CHECK(poll(&watcher, 1, 3) == 0);
        put(ends[0], "x"), CHECK(ppoll(&watcher, 1, &(struct timespec){0, 3000000}, &all) == 0);
        put(ends[0], "x"), FAILS(sigtimedwait(&all, NULL, &moment), EAGAIN);
        put(ends[0], "x"), compute(), CHECK(!sigpending(&pending) && sigisemptyset(&pending));
    }
    // The shim has a use for these too.
    int sent[] = {SIGFPE, SIGSYS};
    for (size_t i = 0; i < COUNT(sent); i++) {
        CHECK(!kill(getpid(), sent[i]) && !sigpending(&pending) && sigismember(&pending, sent[i]));
        CHECK(sigtimedwait(&all, NULL, &moment) == sent[i]);
    }
    FAILS(sigtimedwait(&all, NULL, &moment), EAGAIN);
}
