// Checks the result of every call for as many seconds as its argument says, while threads wait and signals arrive.
#include "check.h"

#include <linux/futex.h>
#include <sys/epoll.h>
#include <sys/time.h>

static int idle[2], echo[2], word;
static volatile sig_atomic_t alarms, queued;

static void count(int signal) { signal == SIGALRM ? alarms++ : queued++; }

// With every signal blocked, none of these waits can end.
static void *wait_for_ever(void *way) {
    int epoll = OK(epoll_create1(0));
    long result = (long)way % 4 == 0   ? syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL)
                  : (long)way % 4 == 1 ? read(idle[0], &(char){0}, 1)
                  : (long)way % 4 == 2 ? raw_call(SYS_read, idle[0], (long)&(char){0}, 1)
                                       : epoll_wait(epoll, &(struct epoll_event){0}, 1, -1);
    dprintf(2, "wait %ld gave %ld (errno %d)\n", (long)way, result, errno);
    _exit(1);
}

// Gets signals, which start its reads again.
static void *expect_sequence(void *unused) {
    for (long expected = 0, got;; expected++) CHECK(read(echo[0], &got, sizeof got) == sizeof got && got == expected);
    return NULL;
}

int main(int words, char **arguments) {
    CHECK(words == 2 && !pipe(idle) && !pipe(echo));
    handle(SIGALRM, count, SA_RESTART), handle(SIGRTMIN, count, SA_RESTART);
    start(expect_sequence, NULL);
    mask(SIG_BLOCK, SIGALRM), mask(SIG_BLOCK, SIGRTMIN);
    for (long way = 0; way < 4; way++) start(wait_for_ever, (void *)way);
    mask(SIG_UNBLOCK, SIGALRM), mask(SIG_UNBLOCK, SIGRTMIN);
    OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 700}, {0, 700}}, NULL));
    long pid = getpid(), sent = 0;
    for (time_t end = time(NULL) + atoi(arguments[1]); time(NULL) <= end; sent++) {
        CHECK(write(echo[1], &sent, sizeof sent) == sizeof sent && raw_call(SYS_getpid, 0, 0, 0) == pid);
        OK(sigqueue(pid, SIGRTMIN, (union sigval){0}));
        // Each queued signal arrives, and only once.
        do {
            int before = alarms + queued;
            CHECK(usleep(300) == 0 || (errno == EINTR && alarms + queued > before));
        } while (queued <= sent);
        CHECK(queued == sent + 1);
    }
    printf("%ld queued signals, %d alarms\n", sent, alarms);
}
