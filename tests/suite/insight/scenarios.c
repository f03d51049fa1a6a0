// Diverges from its other build, at a place that a backtrace must show. ROGUE is 1 in the leader.
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

// Each keeps its frame, since no call is the last thing that a function does.
#define FRAME __attribute__((noinline, noclone))
static volatile int sink;
static int output = STDOUT_FILENO;

static inline __attribute__((always_inline)) void inlined(void) {
    sink = write(output, ROGUE ? "it is the rogue\n" : "it is the other\n", 16);
}

FRAME static void inner(void) {
    inlined();
}

FRAME static void outer(void) {
    inner();
    sink++;
}

FRAME static void *worker(void *unused) {
    prctl(PR_SET_NAME, "evil\x1b[2J\n");
    output = open("name\x1b[31m", O_WRONLY | O_CREAT, 0600);
    outer();
    return unused;
}

FRAME static void handler(int signal) {
    outer();
    sink = signal;
}

FRAME static void signals_itself(void) {
    signal(SIGUSR1, handler);
    kill(getpid(), SIGUSR1);
    sink++;
}

FRAME static void calls_null(void) {
    void (*volatile function)(void) = ROGUE ? NULL : outer;
    function();
    sink++;
}

FRAME static void spins(void) {
    while (ROGUE)
        sink++;
    outer();
    sink++;
}

FRAME static void recurses(int depth) {
    depth ? recurses(depth - 1) : outer();
    sink++;
}

FRAME static void smashes(void) {
    memset(__builtin_frame_address(0), 0x41, 64);
    outer();
    sink++;
}

FRAME static void connects(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    output = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, length) || listen(listener, 1) ||
        getsockname(listener, (void *)&address, &length) || connect(output, (void *)&address, length))
        exit(1);
    dprintf(STDOUT_FILENO, "%d", ntohs(address.sin_port));
    outer();
    pause();
}

// Reading is asynchronous, so the leader is stopped only at its write.
FRAME static void runs_ahead(void) {
    char byte;
    sink = read(-1, &byte, ROGUE);
    getppid();
    outer();
    sink++;
}

int main(int argc, char **argv) {
    const char *scenario = argv[argc - 1];
    pthread_t thread;
    void *data = malloc(1);
#define SCENARIO(name) if (strcmp(scenario, name) == 0)
    SCENARIO("plain") outer();
    SCENARIO("thread") pthread_create(&thread, NULL, worker, NULL), pthread_join(thread, NULL);
    SCENARIO("signal") signals_itself();
    SCENARIO("null") calls_null();
    SCENARIO("spin") spins();
    SCENARIO("deep") recurses(1000);
    SCENARIO("smash") smashes();
    SCENARIO("socket") connects();
    SCENARIO("ahead") runs_ahead();
    SCENARIO("nameless") prctl(PR_SET_NAME, ""), outer();
    SCENARIO("upgraded") unlink(argv[0]), outer();
    SCENARIO("data") sink = write(output, &data, sizeof data);
    SCENARIO("code") dprintf(output, "at %p\n", (void *)outer);
    return 0;
}
