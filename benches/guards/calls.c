// Prints the nanoseconds that one input call takes, in the quickest of many batches: other work only ever adds time.
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 100, CALLS = 500 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static char buffer[512];
static int zero, pair[2];

static long call_read(void) { return read(zero, buffer, sizeof buffer); }
static long call_lseek(void) { return lseek(zero, 0, SEEK_SET); }
static long call_fstat(void) { return fstat(zero, &(struct stat){0}); }
static long call_recv(void) { return recv(pair[0], buffer, 1, MSG_PEEK); }

int main(int count, char **arguments) {
#define IS(name) !strcmp(arguments[1], #name) ? call_##name
    long (*call)(void) = IS(read) : IS(lseek) : IS(fstat) : call_recv;
    zero = open("/dev/zero", O_RDONLY);
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) || write(pair[1], "", 1) != 1) return 1;
    double least = 1e18;
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = now();
        for (int i = 0; i < CALLS; i++)
            if (call() < 0) return 1;
        double taken = now() - start;
        if (taken < least) least = taken;
    }
    printf("%f\n", least / CALLS);
}
