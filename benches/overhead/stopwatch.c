// Prints the seconds that one step takes: `run COMMAND...` once, or `NAME FILE` in a loop for a quarter of a second.
#include "check.h"

#include <spawn.h>

static char buffer[4096], **command;
static int file;

static void step_read(void) {
    if (OK(read(file, buffer, 512)) == 0) OK(lseek(file, 0, SEEK_SET));
}

static void step_getcwd(void) { CHECK(getcwd(buffer, sizeof buffer)); }
static void step_getpid(void) { OK(getpid()); }

static void step_exec(void) {
    pid_t child;
    CHECK(!posix_spawnp(&child, command[0], NULL, NULL, command, environ));
    EXITS(child, 0);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void measure(void (*step)(void), int batch, double seconds) {
    double start = now();
    long steps = 0;
    do
        for (int i = 0; i < batch; i++, steps++) step();
    while (now() - start < seconds);
    // A write to a file waits for the followers, so that the time covers their work too.
    agree(&steps, sizeof steps);
    printf("%g\n", (now() - start) / steps);
}

int main(int count, char **words) {
    CHECK(count >= 3);
    if (!strcmp(words[1], "run")) return command = words + 2, measure(step_exec, 1, 0), 0;
    file = OK(open(words[2], O_RDONLY));
    command = (char *[]){"/bin/true", NULL};
#define LOOP(name, batch) if (!strcmp(words[1], #name)) return measure(step_##name, batch, 0.25), 0
    LOOP(read, 1000);
    LOOP(getcwd, 1000);
    LOOP(getpid, 1000);
    LOOP(exec, 1);
    return 2;
}
