// Makes one input call many times, and prints the nanoseconds that it took.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int count, char **arguments) {
    char call = arguments[1][0], buffer[512];
    int zero = open("/dev/zero", O_RDONLY);
    struct stat status;
    long long start = now();
    for (long left = atol(arguments[2]); left > 0; left--)
        if ((call == 'r' ? read(zero, buffer, sizeof buffer) : call == 'l' ? lseek(zero, 0, SEEK_SET) : fstat(zero, &status)) < 0)
            return 1;
    printf("%lld\n", now() - start);
}
