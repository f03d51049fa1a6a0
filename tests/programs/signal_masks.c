// Blocking every signal, queued values, and each way to wait for a signal.
#include "check.h"

#include <poll.h>
#include <sys/signalfd.h>

static int target, handled;

static void note(int signal, siginfo_t *info, void *context) {
    CHECK(is_blocked(signal) && info->si_pid == getpid() && info->si_code == SI_QUEUE && info->si_ptr == &target);
    handled++;
}

static void queue(void) { OK(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_ptr = &target})); }

int main(void) {
    sigset_t all, none = {0}, pending, one = mask(SIG_BLOCK, SIGRTMIN);
    sigfillset(&all);
    for (int signal = 1; signal <= SIGSYS; signal++)
        if (signal != SIGKILL && signal != SIGSTOP) handle_info(signal, note, 0);
    handle_info(SIGRTMIN, note, 0);
    OK(sigprocmask(SIG_SETMASK, &all, NULL));
    CHECK(is_blocked(SIGSYS) && is_blocked(SIGSEGV) && raw_call(SYS_getpid, 0, 0, 0) == getpid());
    queue();
    CHECK(!sigpending(&pending) && sigismember(&pending, SIGRTMIN) && !handled);
    FAILS(sigsuspend(&none), EINTR);
    queue();
    FAILS(ppoll(NULL, 0, NULL, &none), EINTR);
    CHECK(handled == 2 && is_blocked(SIGRTMIN));
    siginfo_t info;
    queue();
    CHECK(sigwaitinfo(&one, &info) == SIGRTMIN && info.si_ptr == &target);
    FAILS(sigtimedwait(&one, NULL, &(struct timespec){0, 1000}), EAGAIN);
    struct signalfd_siginfo record;
    OK(kill(getpid(), SIGRTMIN));
    CHECK(read(OK(signalfd(-1, &one, 0)), &record, sizeof record) == sizeof record && record.ssi_pid == getpid());
    queue(), queue(), queue();
    mask(SIG_UNBLOCK, SIGRTMIN);
    CHECK(handled == 5);
}
