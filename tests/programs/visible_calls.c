// Whatever another process can see of a call, it sees after the output that came before the call.
#include "tcp.h"

#include <poll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/prctl.h>

static int ends[2], fd;
static void *mapping;

static void wait_for(int fd, int events) { CHECK(poll(&(struct pollfd){fd, events}, 1, -1) == 1); }
static void lock(int fd, int command, int type) { OK(fcntl(fd, command, &(struct flock){.l_type = type})); }
static int reading(const char *path) { return OK(open(path, O_RDONLY | O_NONBLOCK)); }
static int writing(const char *path) { return OK(open(path, O_WRONLY)); }

// The parent prepares, sends and acts. The child gets ready after the preparation, and then awaits the act.
#define IN_ORDER(prepare, ready, act, await)                                                                          \
    ({                                                                                                                \
        int down[2], up[2];                                                                                           \
        char byte;                                                                                                    \
        CHECK(!pipe(down) && !pipe(up));                                                                              \
        pid_t child = CHILD(READS(down[0], "."); ready; put(up[1], "."); await;                                       \
                            CHECK(recv(ends[1], &byte, 1, MSG_DONTWAIT) == 1));                                       \
        prepare;                                                                                                      \
        put(down[1], "."), READS(up[0], "."), poll(NULL, 0, 5);                                                        \
        put(ends[0], "x");                                                                                            \
        act;                                                                                                          \
        compute();                                                                                                    \
        EXITS(child, 0);                                                                                              \
        close(down[0]), close(down[1]), close(up[0]), close(up[1]);                                                   \
    })

static void locks(void) {
#define RECORD(command, act)                                                                                          \
    IN_ORDER(lock(fd = reading("file"), command, F_RDLCK), fd = writing("file"), act, lock(fd, F_SETLKW, F_WRLCK))
#define WHOLE(prepare, act)                                                                                           \
    IN_ORDER(OK(flock(fd = reading("file"), LOCK_SH)); prepare, fd = writing("file"), act, OK(flock(fd, LOCK_EX)))
    RECORD(F_SETLK, close(fd));
    RECORD(F_SETLK, close(reading("file")));
    close(fd);
    RECORD(F_SETLK, dup2(ends[1], fd));
    WHOLE(, close(fd));
    WHOLE(mapping = OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0)); close(fd), munmap(mapping, PAGE));
}

static void fifos(void) {
    OK(mkfifo("fifo", 0600));
    IN_ORDER(, , fd = reading("fifo"), writing("fifo"));
    close(fd);
    IN_ORDER(fd = reading("fifo"), fd = writing("fifo"), close(fd), wait_for(fd, 0));
}

static int watch(const char *path, int events) {
    int watcher = OK(inotify_init());
    OK(inotify_add_watch(watcher, path, events));
    return watcher;
}

static int is_renamed(void) {
    char path[40], name[16] = "";
    snprintf(path, sizeof path, "/proc/%d/comm", getppid());
    int file = reading(path);
    CHECK(read(file, name, sizeof name - 1) > 0 && !close(file));
    return !strcmp(name, "renamed\n");
}

int main(void) {
    tcp_pair(ends, 65536);
    close(create("file", "text"));
    locks();
    fifos();
    IN_ORDER(fd = writing("file"), fd = watch("file", IN_CLOSE_WRITE), close(fd), wait_for(fd, POLLIN));
    fd = writing("file");
    IN_ORDER(, , fcntl(fd, F_SETFL, O_APPEND), while (!(fcntl(fd, F_GETFL) & O_APPEND)) sched_yield());
    IN_ORDER(, , lseek(fd, 2, SEEK_SET), while (lseek(fd, 0, SEEK_CUR) != 2) sched_yield());
    IN_ORDER(, , prctl(PR_SET_NAME, "renamed"), while (!is_renamed()) sched_yield());
}
