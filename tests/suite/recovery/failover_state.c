// Uses all that belongs to a process, while its leader rotates. Each case ends with status 0 if nothing was lost.
#include "check.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/time.h>

static volatile sig_atomic_t seen[NSIG];
static pid_t own_pid;

static void count(int signal) { seen[signal]++; }

static void count_own(int signal, siginfo_t *info, void *context) { seen[signal] += info->si_pid == own_pid; }

static void count_timer(int signal, siginfo_t *info, void *context) { ++*(int *)info->si_value.sival_ptr; }

static double now(void) {
    struct timespec time;
    OK(clock_gettime(CLOCK_MONOTONIC, &time));
    return time.tv_sec + time.tv_nsec / 1e9;
}

// The process that the kernel takes for the caller.
static int real_pid(void) {
    char text[16] = "";
    OK(readlink("/proc/self", text, sizeof text - 1));
    return atoi(text);
}

static void await_rotations(int rotations) {
    for (int last = real_pid(); rotations; usleep(500)) {
        int leader = real_pid();
        rotations -= leader != last;
        last = leader;
    }
}

static void descriptors(void) {
    int pipes[150][2];
    for (size_t i = 0; i < COUNT(pipes); i++) {
        OK(pipe2(pipes[i], i % 2 ? O_CLOEXEC : 0));
        dprintf(pipes[i][1], "%c", 'a' + (int)i % 26);
        if (i % 3)
            OK(close(pipes[i][1]));
    }
    OK(close(0));
    OK(mkdir("inner", 0700));
    OK(chdir("inner"));
    umask(0123);
    OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, RLIM_INFINITY}));
    await_rotations(5);
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur == 4096 && umask(0) == 0123);
    CHECK(OK(open("../inner", O_RDONLY)) == 0);
    for (size_t i = 0; i < COUNT(pipes); i++) {
        char byte;
        CHECK(fcntl(pipes[i][0], F_GETFD) == (int)i % 2 * FD_CLOEXEC);
        CHECK(read(pipes[i][0], &byte, 1) == 1 && byte == 'a' + (int)i % 26);
        // The end comes only if no variant has kept a copy.
        CHECK(i % 3 || close(pipes[i][1]) == 0);
        CHECK(poll(&(struct pollfd){pipes[i][0], POLLIN}, 1, 0) == 1 && read(pipes[i][0], &byte, 1) == 0);
    }
}

static void timers(void) {
    timer_t timer;
    int ticks = 0;
    handle(SIGALRM, count, SA_RESTART);
    handle_info(SIGUSR1, count_timer, SA_RESTART);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_ptr = &ticks};
    OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
    OK(timer_settime(timer, 0, &(struct itimerspec){{0, 7000000}, {0, 7000000}}, NULL));
    double start = now();
    OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100000}, NULL));
    while (!seen[SIGALRM])
        await_rotations(1);
    CHECK(now() - start >= 0.099);
    for (int wanted = ticks + 3; ticks < wanted;)
        await_rotations(2);
    OK(timer_delete(timer));
    CHECK(seen[SIGALRM] == 1);
}

static void *sleep_long(void *unused) {
    double start = now();
    CHECK(nanosleep(&(struct timespec){0, 60000000}, NULL) == 0 && poll(NULL, 0, 60) == 0 && now() - start >= 0.12);
    seen[0] = 1;
    sigset_t open = mask(SIG_BLOCK, SIGUSR2);
    sigdelset(&open, SIGUSR2);
    while (!seen[SIGUSR2])
        sigsuspend(&open);
    return NULL;
}

static void threads(void) {
    handle_info(SIGUSR2, count_own, 0);
    pthread_t sleeper = start(sleep_long, NULL);
    while (!seen[0])
        await_rotations(1);
    await_rotations(2);
    CHECK(pthread_kill(sleeper, SIGUSR2) == 0);
    join(sleeper);
    await_rotations(2);
}

static void signals(void) {
    handle_info(SIGUSR1, count_own, 0);
    handle(SIGUSR2, count, 0);
    mask(SIG_BLOCK, SIGUSR1);
    OK(kill(getpid(), SIGUSR1));
    await_rotations(3);
    CHECK(!seen[SIGUSR1]);
    mask(SIG_UNBLOCK, SIGUSR1);
    CHECK(seen[SIGUSR1] == 1);
    // The test sends the signal to this id, whose process is a follower most of the time.
    for (int sent = 1; sent <= 10; sent++) {
        dprintf(1, "%d\n", getpid());
        while (seen[SIGUSR2] < sent)
            await_rotations(1);
    }
    CHECK(seen[SIGUSR2] == 10);
}

// Only the core can deliver a signal to a loop without calls.
static void flag_loop(void) {
    handle(SIGALRM, count, 0);
    do {
        seen[SIGALRM] = 0;
        await_rotations(2);
        OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL));
        while (!seen[SIGALRM]) {
        }
    } while (real_pid() == own_pid);
}

static void *nothing(void *unused) { return NULL; }

// For parallel threads, and no rotation.
static void killed_child(void) { DIES(CHILD(join(start(nothing, NULL)); raise(SIGKILL)), SIGKILL); }

static void identity(char **argv) {
    char path[64];
    while (real_pid() == own_pid)
        await_rotations(1);
    snprintf(path, sizeof path, "/proc/%d/fd/1", own_pid);
    CHECK(getpid() == own_pid && gettid() == own_pid && access(path, F_OK) == 0);
    EXITS(CHILD(CHECK(getppid() == own_pid)), 0);
    snprintf(path, sizeof path, "%d", own_pid);
    OK(execl(argv[0], argv[0], "same_pid", path, NULL));
}

static void privileges(void) {
    OK(setgid(65534));
    OK(setuid(65534));
    for (int rotations = 4; rotations--; await_rotations(1))
        CHECK(geteuid() == 65534 && getegid() == 65534);
}

// Ends when its input does.
static void record_lock(void) {
    OK(lockf(create("lock", ""), F_LOCK, 0));
    for (int leader = real_pid(); !poll(&(struct pollfd){0, POLLIN}, 1, 1);)
        CHECK(real_pid() == leader);
}

int main(int argc, char **argv) {
    own_pid = getpid();
#define CASE(name, ...) if (!strcmp(argv[1], #name)) return name(__VA_ARGS__), 0
    CASE(descriptors);
    CASE(timers);
    CASE(threads);
    CASE(signals);
    CASE(flag_loop);
    CASE(killed_child);
    CASE(identity, argv);
    CASE(privileges);
    CASE(record_lock);
    CHECK(!strcmp(argv[1], "same_pid"));
    await_rotations(2);
    CHECK(getpid() == atoi(argv[2]));
}
