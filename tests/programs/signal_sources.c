// Signals that come from a child's death, a broken pipe and another thread.
#include "check.h"

static volatile sig_atomic_t sender, receiver, code;

static void note(int signal, siginfo_t *info, void *context) {
    sender = info->si_pid;
    code = info->si_code;
    receiver = gettid();
}

static void *await(void *unused) {
    FAILS(sigsuspend(&(sigset_t){0}), EINTR);
    return (void *)(long)gettid();
}

int main(void) {
    int signals[] = {SIGCHLD, SIGPIPE, SIGUSR1}, ends[2];
    for (size_t i = 0; i < COUNT(signals); i++) handle_info(signals[i], note, 0);

    mask(SIG_BLOCK, SIGCHLD);
    pid_t child = CHILD();
    await(NULL);
    CHECK(sender == child && code == CLD_EXITED);
    EXITS(child, 0);

    CHECK(!pipe(ends) && !close(ends[0]));
    FAILS(write(ends[1], "x", 1), EPIPE);
    CHECK(sender == getpid());

    mask(SIG_BLOCK, SIGUSR1);
    pthread_t thread = start(await, NULL);
    CHECK(!pthread_kill(thread, SIGUSR1));
    long tid = (long)join(thread);
    CHECK(receiver == tid && code == SI_TKILL);

    handle(SIGCHLD, SIG_IGN, 0);
    CHILD();
    FAILS(wait(NULL), ECHILD);
}
