// Connects to a port on loopback, and sends to it in the way that its first argument names.
#include "check.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

// `BURST` can be held, and is more than a choked socket takes. The test knows these too.
enum { BURST = 120000, STREAM = 1 << 20, PERIOD = 251 };
static unsigned char pattern[STREAM + PERIOD];
static int port, segment = 500;

static void set(int fd, int level, int name, int value) { OK(setsockopt(fd, level, name, &value, sizeof value)); }

static int dial(void) {
    int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
    // Or TCP itself would crawl: it waits on timers when a window is smaller than loopback's segments.
    set(fd, IPPROTO_TCP, TCP_MAXSEG, segment);
    set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    OK(connect(fd, &(struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}, sizeof(struct sockaddr_in)));
    return fd;
}

// Its buffer has room, yet the kernel takes no more while anything is unsent. So held sends are taken only in part.
static int choked(int flags) {
    int fd = dial();
    set(fd, SOL_SOCKET, SO_SNDBUF, 200000);
    set(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1);
    OK(fcntl(fd, F_SETFL, flags));
    return fd;
}

static int burst(void) {
    int fd = choked(O_NONBLOCK);
    CHECK(write(fd, pattern, BURST) == BURST);
    return fd;
}

static void wait_for_input(void) { CHECK(read(0, &(char){0}, 1) >= 0); }

static int watch(int fd, int events) {
    int epoll = OK(epoll_create1(0));
    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.fd = fd}}));
    return epoll;
}

static void exit_at_once(void) { burst(); }

static void close_at_once(void) {
    int fd = burst(), epoll = watch(fd, EPOLLOUT);
    close(fd);
    put(1, "done\n");
    // The core's copy of the socket must raise no event while the reader makes room.
    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, 0, &(struct epoll_event){EPOLLIN, {.fd = 0}}));
    struct epoll_event event;
    CHECK(epoll_wait(epoll, &event, 1, -1) == 1 && event.data.fd == 0);
}

static void shut_down_at_once(void) {
    OK(shutdown(burst(), SHUT_WR));
    put(1, "done\n");
    wait_for_input();
}

// Sends from `offset` on with one of five calls.
static long send_somehow(int fd, int file, long offset, long length, int way) {
    unsigned char *bytes = pattern + offset;
    struct iovec halves[] = {{bytes, length / 2}, {bytes + length / 2, length - length / 2}};
    switch (way % 5) {
    case 0: return write(fd, bytes, length);
    case 1: return writev(fd, halves, 2);
    case 2: return send(fd, bytes, length, MSG_NOSIGNAL);
    case 3: return sendmsg(fd, &(struct msghdr){.msg_iov = halves, .msg_iovlen = 2}, 0);
    default: return sendfile(fd, file, &(off_t){offset}, length);
    }
}

static int pattern_file(void) {
    int file = create("pattern", "");
    CHECK(pwrite(file, pattern, STREAM, 0) == STREAM);
    return file;
}

// Waits for an edge after every send that stops short, as nginx does.
static void stream(int fd, long largest) {
    int file = pattern_file(), epoll = watch(fd, EPOLLOUT | EPOLLET);
    for (long sent = 0, turn = 0; sent < STREAM; turn++) {
        long length = 1 + turn * 7919 % largest;
        if (length > STREAM - sent) length = STREAM - sent;
        long taken = send_somehow(fd, file, sent, length, turn);
        CHECK(taken > 0 || errno == EAGAIN);
        if (taken > 0) sent += taken;
        if (taken < length) CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 1);
    }
}

static void edges_choked(void) { stream(choked(O_NONBLOCK), 30000); }
static void blocking_choked(void) { stream(choked(0), 30000); }

static void edges_tiny_buffer(void) {
    int fd = dial();
    set(fd, SOL_SOCKET, SO_SNDBUF, 8192);
    OK(fcntl(fd, F_SETFL, O_NONBLOCK));
    stream(fd, 5000);
}

static void fill(void) {
    long fd = choked(O_NONBLOCK), sent = 0;
    for (long taken; (taken = write(fd, pattern + sent % PERIOD, 1000)) > 0;) sent += taken;
    CHECK(errno == EAGAIN);
    printf("%ld\n", sent);
}

static void compute(void) {
    put(dial(), "answer");
    for (;;) __asm__ volatile("");
}

static void always_ready(void) {
    int fd = dial(), epoll = watch(fd, EPOLLOUT);
    put(fd, "answer");
    for (;;) CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 1);
}

static void close_file(void) {
    int file = pattern_file(), other = create("other", "other"), fd = dial();
    close(other);
    off_t offset = 1000;
    CHECK(sendfile(fd, file, NULL, 1000) == 1000 && lseek(file, 0, SEEK_CUR) == 1000);
    CHECK(sendfile(fd, file, &offset, 3000) == 3000 && offset == 4000 && lseek(file, 0, SEEK_CUR) == 1000);
    close(file);
    CHECK(open("other", O_RDONLY | O_NONBLOCK) == file);
}

enum { SHARE = STREAM / 32 };

static void take_turns_by_pipe(int fd, int first, int in, int out) {
    for (long offset = first * SHARE; offset < STREAM; offset += 2 * SHARE) {
        CHECK(read(in, &(char){0}, 1) == 1 && write(fd, pattern + offset, SHARE) == SHARE);
        put(out, "x");
    }
}

static void two_processes(void) {
    int fd = choked(0), down[2], up[2];
    CHECK(!pipe(down) && !pipe(up));
    pid_t child = CHILD(take_turns_by_pipe(fd, 1, down[0], up[1]));
    put(up[1], "x");
    take_turns_by_pipe(fd, 0, up[0], down[1]);
    EXITS(child, 0);
}

static _Atomic long *progress;
static int shared_socket;

static void *take_turns_by_memory(void *first) {
    for (long offset = (long)first * SHARE; offset < STREAM; offset += 2 * SHARE) {
        while (*progress != offset) usleep(200);
        CHECK(write(shared_socket, pattern + offset, SHARE) == SHARE);
        *progress += SHARE;
    }
    return NULL;
}

static void shared_memory(void) {
    progress = map(PAGE, MAP_SHARED, -1), shared_socket = choked(0);
    pid_t child = CHILD(take_turns_by_memory((void *)1));
    take_turns_by_memory(0);
    EXITS(child, 0);
}

static void two_threads(void) {
    progress = map(PAGE, MAP_PRIVATE, -1), shared_socket = choked(0);
    pthread_t thread = start(take_turns_by_memory, (void *)1);
    take_turns_by_memory(0);
    join(thread);
}

// The test stops the follower before it sends a byte, and resets the connection while the send is held.
static void reset(void) {
    for (int round = 0; round < 3; round++) {
        int fd = dial(), error;
        dprintf(1, "round %d of %d\n", round, getpid());
        CHECK(read(fd, &(char){0}, 1) == 1);
        put(fd, "held");
        CHECK(poll(&(struct pollfd){fd, POLLIN}, 1, -1) == 1);
        if (round == 0) FAILS(write(fd, "x", 1), ECONNRESET);
        if (round == 1) FAILS(read(fd, &error, 1), ECONNRESET);
        if (round == 2) CHECK(!getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){4}) && error == ECONNRESET);
        FAILS(send(fd, "x", 1, MSG_NOSIGNAL), EPIPE);
    }
}

static void leak(void) {
    int fd = dial(), other = dial(), epoll = watch(other, EPOLLOUT);
    put(fd, "sent ");
    poll(NULL, 0, 0);
    put(fd, "agreed ");
    dprintf(fd, "%p", (void *)leak);
    put(fd, "after");
    put(other, "after");
    for (int turn = 0; turn < 10; turn++) CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 1);
    poll(NULL, 0, -1);
}

// No wait may end early for the timer that runs while output is held, and a send shows to whoever asks.
static void waits(void) {
    int fd = dial(), twin = OK(dup(fd)), epoll = watch(fd, EPOLLIN), unsent;
    static char random[1 << 22];
    put(fd, "a"), CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, 20) == 0);
    put(fd, "b"), CHECK(poll(NULL, 0, 20) == 0);
    put(fd, "c"), CHECK(usleep(20000) == 0);
    put(fd, "d"), CHECK(syscall(SYS_getrandom, random, sizeof random, 0) == sizeof random);
    set(fd, IPPROTO_TCP, TCP_CORK, 1);
    put(fd, "e"), CHECK(!ioctl(twin, SIOCOUTQNSD, &unsent) && unsent >= 1);
    set(fd, IPPROTO_TCP, TCP_CORK, 0);
    // The socket is seen to be non-blocking, and then becomes blocking through its twin.
    OK(fcntl(fd, F_SETFL, O_NONBLOCK));
    put(fd, "f"), FAILS(read(fd, &unsent, 1), EAGAIN);
    OK(fcntl(twin, F_SETFL, 0));
    put(fd, "g"), READS(fd, "reply");
}

static long gather(int fd, const void *bytes, size_t length, int as_message) {
    struct iovec parts[] = {{(char *)bytes, length / 3}, {NULL, 0}, {(char *)bytes + length / 3, length - length / 3}};
    return as_message ? sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, 0) : writev(fd, parts, 3);
}

// By write, writev and sendmsg in turn.
static void huge(void) {
    enum { SIZE = 96 << 20 };
    segment = 16000;
    long fd = dial(), sent = 0, tries = 0;
    unsigned char *bytes = map(SIZE, MAP_PRIVATE, -1);
    for (long at = 0; at < SIZE; at += STREAM) memcpy(bytes + at, pattern + at % PERIOD, STREAM);
    set(fd, SOL_SOCKET, SO_SNDBUF, 32768);
    OK(fcntl(fd, F_SETFL, O_NONBLOCK));
    for (int epoll = watch(fd, EPOLLOUT | EPOLLET); sent < SIZE;) {
        CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 1);
        int way = tries++ % 3;
        long taken = way ? gather(fd, bytes + sent, SIZE - sent, way == 2) : write(fd, bytes + sent, SIZE - sent);
        CHECK(taken > 0 || errno == EAGAIN);
        if (taken > 0) sent += taken;
    }
    // To compare all that is left at each try would copy some 50 GB.
    CHECK(clock() < 4 * CLOCKS_PER_SEC);
}

// Counts what it has been told is written where the test can read it afterwards, until `end` or a signal ends it.
static void until(void (*end)(void)) {
    int fd = dial(), file = create("count", "");
    OK(ftruncate(file, sizeof(long)));
    OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    for (volatile long *count = map(PAGE, MAP_SHARED, file);;) {
        CHECK(write(fd, pattern + *count % PERIOD, 10) == 10);
        if ((*count += 10) == 1000 && end) end();
        for (volatile int pause = 0; pause < 20000; pause++) {}
    }
}

static void fault(void) { *(volatile int *)8 = 0; }
static void overflow(void) { for (;;) *(volatile char *)alloca(PAGE) = 0; }
static void *idle(void *unused) { return pause(), unused; }

// The signal is pending, and the program must get no further than letting it in.
static void unblock(void) {
    mask(SIG_UNBLOCK, SIGTERM);
    _exit(1);
}

static void until_signal(void) { until(NULL); }
static void until_signal_to_other_thread(void) { start(idle, NULL), mask(SIG_BLOCK, SIGTERM), until(NULL); }
static void until_fault(void) { until(fault); }
static void until_abort(void) { until(abort); }
static void until_overflow(void) { handle(SIGSEGV, _exit, 0), until(overflow); }
static void until_unblocked(void) { mask(SIG_BLOCK, SIGTERM), raise(SIGTERM), until(unblock); }

int main(int count, char **words) {
#define WAY(name) {#name, name}
    static const struct { const char *name; void (*run)(void); } ways[] = {
        WAY(exit_at_once), WAY(close_at_once), WAY(shut_down_at_once), WAY(edges_choked), WAY(blocking_choked),
        WAY(edges_tiny_buffer), WAY(fill), WAY(compute), WAY(close_file), WAY(two_processes), WAY(shared_memory),
        WAY(two_threads), WAY(reset), WAY(leak), WAY(waits), WAY(huge), WAY(always_ready), WAY(until_signal),
        WAY(until_signal_to_other_thread), WAY(until_fault), WAY(until_abort), WAY(until_overflow), WAY(until_unblocked),
    };
    CHECK(count == 3);
    port = atoi(words[2]);
    for (size_t i = 0; i < sizeof pattern; i++) pattern[i] = i % PERIOD;
    for (size_t i = 0; i < COUNT(ways); i++)
        if (!strcmp(words[1], ways[i].name)) return ways[i].run(), 0;
    return 2;
}
