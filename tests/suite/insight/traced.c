// Makes calls whose lines in a trace are known.
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static void ignore(int signal) {
    (void)signal;
}

static int each_kind(void) {
    static char large[3 << 20];
    char text[16];
    int ends[2], status;
    struct iovec parts[] = {{"two ", 4}, {"parts", 5}};
    memset(large, 'x', sizeof large);
    if (open("no\x1bsuch", O_RDONLY | O_CLOEXEC) >= 0 || pipe(ends) || writev(ends[1], parts, 2) != 9 ||
        read(ends[0], text, sizeof text) != 9 || write(open("/dev/null", O_WRONLY), large, sizeof large) < 0)
        return 1;
    signal(SIGUSR1, ignore);
    kill(getpid(), SIGUSR1);
    pid_t child = fork();
    if (child == 0)
        execve("/bin/false", (char *[]){"false", "an argument", NULL}, (char *[]){"SECRET=1", NULL});
    waitpid(child, &status, 0);
    printf("%d %d", getpid(), child);
    return 7;
}

// Asynchronous calls, each with its own number, that fill the log several times over.
static void *count(void *unused) {
    char path[256];
    for (int number = 0; number < 4000; number++) {
        sprintf(path, "/missing/%d/%0240d", number, 0);
        access(path, F_OK);
    }
    return unused;
}

int main(int argc, char **argv) {
    if (strcmp(argv[argc - 1], "kinds") == 0)
        return each_kind();
    pthread_t thread;
    pid_t child = fork();
    pthread_create(&thread, NULL, count, NULL);
    count(NULL);
    pthread_join(thread, NULL);
    if (child == 0 && strcmp(argv[argc - 1], "serial") == 0)
        raise(SIGKILL);
    return child != 0 && wait(NULL) != child;
}
