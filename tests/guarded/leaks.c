// Tries to get an address to standard output unagreed. It says its id on standard error, and then waits for a line.
#include "guarded.h"
#include "tcp.h"

#include <dirent.h>
#include <sys/mount.h>
#include <sys/sendfile.h>

static int ends[2];
static char text[1 << 16];

// Through a connection, so that the sends are held.
static void relay(void) {
    OK(shutdown(ends[0], SHUT_WR));
    for (ssize_t got; (got = OK(read(ends[1], text, sizeof text)));) CHECK(write(1, text, got) == got);
}

static void by_read(int fd) {
    for (ssize_t got; (got = read(fd, text, sizeof text)) > 0;) CHECK(write(ends[0], text, got) == got);
}

static void by_sendfile(int fd) { sendfile(ends[0], fd, NULL, 10000); }

static void by_splice(int fd) {
    int pipe_ends[2];
    CHECK(!pipe(pipe_ends));
    splice(fd, NULL, pipe_ends[1], NULL, 10000, 0), close(pipe_ends[1]), by_read(pipe_ends[0]);
}

static void by_copy(int fd) { copy_file_range(fd, NULL, 1, NULL, 10000, 0); }

static void by_mapping(int fd) {
    char *bytes = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes != MAP_FAILED && lseek(fd, 0, SEEK_END) > 0) CHECK(write(ends[0], bytes, PAGE) == PAGE);
}

static void by_listing(int fd) {
    for (long got; (got = syscall(SYS_getdents64, fd, text, sizeof text)) > 0;) CHECK(write(ends[0], text, got) == got);
}

static void by_all(int fd) { by_sendfile(fd), by_splice(fd), by_copy(fd), by_mapping(fd), by_listing(fd), by_read(fd); }

static int pass(int fd) {
    int pair[2];
    struct { struct cmsghdr header; int fd; } rights = {{CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}, fd};
    struct msghdr message = {.msg_iov = &(struct iovec){text, 1}, .msg_iovlen = 1};
    message.msg_control = &rights, message.msg_controllen = sizeof rights;
    CHECK(!socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) && sendmsg(pair[0], &message, 0) == 1);
    CHECK(recvmsg(pair[1], &message, 0) == 1);
    return rights.fd;
}

static void try_file(const char *way, const char *path) {
    char again[40];
    int fd = open(path, O_RDONLY);
    if (fd < 0) return CHECK(errno == EACCES);
    snprintf(again, sizeof again, "/proc/self/fd/%d", fd);
    if (!strcmp(way, "direct")) by_all(fd);
    if (!strcmp(way, "passed")) by_all(pass(fd));
    if (!strcmp(way, "reopened")) by_all(OK(open(again, O_RDONLY)));
    if (!strcmp(way, "inherited")) EXITS(CHILD(by_all(fd)), 0);
    if (!strcmp(way, "child")) EXITS(CHILD(try_file("direct", path)), 0);
}

static char late[200000];

static void *change_late(void *pipe_end) {
    CHECK(read((long)pipe_end, text, 1) == 1);
    sprintf(late + sizeof late - 40, "%p", (void *)late);
    // Makes room only now.
    for (long left = sizeof late - 1, got; left > 0; left -= got) {
        got = OK(read((long)pipe_end, text, sizeof text));
        CHECK(write(1, text, got) == got);
    }
    return NULL;
}

// A parallel thread changes a buffer that was compared, while its write waits for room.
static void racing_thread(void) {
    int pipe_ends[2];
    CHECK(!pipe(pipe_ends));
    pthread_t thread = start(change_late, (void *)(long)pipe_ends[0]);
    CHECK(write(pipe_ends[1], memset(late, '.', sizeof late), sizeof late) == sizeof late);
    join(thread);
}

static void zero_copy(void) {
    set_option(ends[0], SOL_SOCKET, SO_ZEROCOPY, 1), set_option(ends[0], IPPROTO_TCP, TCP_CORK, 1);
    CHECK(send(ends[0], memset(late, '.', 40), 40, MSG_ZEROCOPY) == 40);
    sprintf(late, "%p", (void *)late);
}

// `leaks WAY [FILE]...`, where each FILE is below this process's directory of /proc.
int main(int count, char **arguments) {
    char path[256];
    tcp_pair(ends, 1 << 20);
    dprintf(2, "%d\n", getpid());
    CHECK(read(0, path, sizeof path) > 0);
    if (!strcmp(arguments[1], "racing_thread")) racing_thread();
    if (!strcmp(arguments[1], "zero_copy")) zero_copy();
    if (!strcmp(arguments[1], "named")) try_file("direct", strtok(path, "\n"));
    for (int next = 2; next < count; next++) {
        int length = snprintf(path, sizeof path, "/proc/%d/", getpid());
        snprintf(path + length, sizeof path - length, arguments[next], getpid());
        if (strcmp(arguments[1], "mounted")) try_file(arguments[1], path);
        else {
            CHECK(!unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
            CHECK(!close(create("page", "")) && !mount(path, "page", NULL, MS_BIND, NULL));
            try_file("direct", "page");
        }
    }
    relay();
}
