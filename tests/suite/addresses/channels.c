// Sends pointers through pipes and socket pairs, and checks that each variant gets its own back.
#include "../../guarded/guarded.h"
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum { PIPE = 0, SIZE = 61 };

static void make(int kind, int ends[2]) { OK(kind == PIPE ? pipe(ends) : socketpair(AF_UNIX, kind, 0, ends)); }

// Three pointers, two of them side by side, from byte `offset` on.
static void fill(char *message, size_t offset) {
    static void *heap;
    void *pointers[] = {heap = heap ?: malloc(1), fill, stderr};
    memset(message, '.', SIZE);
    memcpy(message + offset, pointers, 16);
    memcpy(message + SIZE - 8, pointers + 2, 8);
}

static void take(int fd, char *buffer, size_t size, size_t step) {
    for (size_t got = 0; got < size;) {
        ssize_t count = OK(read(fd, buffer + got, step < size - got ? step : size - got));
        CHECK(count > 0);
        got += count;
    }
}

static void cut_reads(void) {
    for (int kind = PIPE; kind <= SOCK_STREAM; kind++)
        for (size_t step = 1; step < 12; step++) {
            int ends[2];
            char sent[SIZE], got[SIZE];
            make(kind, ends);
            fill(sent, step);
            pid_t child = CHILD(CHECK(write(ends[1], sent, SIZE) == SIZE));
            take(ends[0], got, SIZE, step);
            CHECK(!memcmp(sent, got, SIZE));
            EXITS(child, 0);
            close(ends[0]), close(ends[1]);
        }
}

static void messages(void) {
    int kinds[] = {SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        int ends[2];
        char sent[SIZE], got[SIZE] = "";
        make(kinds[i], ends);
        fill(sent, 3);
        struct iovec out[] = {{sent, 6}, {sent + 6, SIZE - 6}}, in[] = {{got, 9}, {got + 9, SIZE - 9}};
        CHECK(sendmsg(ends[1], &(struct msghdr){.msg_iov = out, .msg_iovlen = 2}, 0) == SIZE);
        size_t peeked = kinds[i] == SOCK_STREAM ? 8 : SIZE;
        CHECK(recv(ends[0], got, peeked, MSG_PEEK) == (ssize_t)peeked && !memcmp(sent, got, peeked));
        memset(got, 0, SIZE);
        CHECK(recvmsg(ends[0], &(struct msghdr){.msg_iov = in, .msg_iovlen = 2}, 0) == SIZE && !memcmp(sent, got, SIZE));
    }
}

// More than the channel holds, from a buffer whose end cuts a pointer, or in one call that the kernel cuts.
static void large(void) {
    enum { POINTERS = 20000, BYTES = 3 + 8 * POINTERS };
    char *sent = calloc(1, BYTES), *got = malloc(BYTES);
    for (int i = 0; i < POINTERS; i++) memcpy(sent + 3 + 8 * i, &(char *){sent + i}, 8);
    for (int way = 0; way < 6; way++) {
        int ends[2];
        make(way % 2, ends);
        pid_t child = CHILD({
            if (way / 2 == 2) OK(fcntl(ends[1], F_SETFL, O_NONBLOCK));
            for (ssize_t done = 0, count; done < BYTES; done += count > 0 ? count : 0) {
                size_t rest = BYTES - done;
                OK(poll(&(struct pollfd){ends[1], POLLOUT}, 1, -1));
                count = write(ends[1], sent + done, way / 2 == 1 && rest > 4096 ? 4096 : rest);
                CHECK(way / 2 > 0 || count == BYTES);
            }
        });
        take(ends[0], got, BYTES, 4093);
        CHECK(!memcmp(sent, got, BYTES));
        EXITS(child, 0);
    }
}

static void many_writers(void) {
    enum { WRITERS = 3, EACH = 50 };
    int ends[2];
    char sent[SIZE], got[SIZE];
    make(PIPE, ends);
    fill(sent, 1);
    for (int i = 0; i < WRITERS; i++) CHILD(for (int n = 0; n < EACH; n++) OK(write(ends[1], sent, SIZE)));
    for (int i = 0; i < WRITERS * EACH; i++) take(ends[0], got, SIZE, 1 + i % 13), CHECK(!memcmp(sent, got, SIZE));
    while (wait(NULL) > 0) continue;
}

// By way of other programs, and with the descriptor passed inside the run.
static void relayed(void) {
    int there[2], back[2], carrier[2];
    char sent[SIZE], got[SIZE], control[CMSG_SPACE(sizeof(int))] = "";
    make(PIPE, there), make(PIPE, back), make(SOCK_STREAM, carrier);
    fill(sent, 5);
    CHECK(write(there[1], sent, SIZE) == SIZE);
    close(there[1]);
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1}, .msg_iovlen = 1, control, sizeof control};
    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &there[0], sizeof(int));
    OK(sendmsg(carrier[1], &message, 0));
    message.msg_iov = &(struct iovec){got, 1};
    OK(recvmsg(carrier[0], &message, 0));
    EXITS(CHILD(dup2(*(int *)CMSG_DATA(CMSG_FIRSTHDR(&message)), 0), dup2(back[1], 1),
                execlp("dd", "dd", "ibs=7", "status=none", NULL)), 0);
    take(back[0], got, SIZE, SIZE);
    CHECK(!memcmp(sent, got, SIZE));
}

// Channels that are closed with pointers in them do not use up the room for all later ones.
static void abandoned(void) {
    static void *pointers[512];
    for (size_t i = 0; i < COUNT(pointers); i++) pointers[i] = pointers;
    for (int round = 0; round < 200; round++) {
        int ends[2];
        void *first;
        make(PIPE, ends);
        CHECK(write(ends[1], pointers, sizeof pointers) == sizeof pointers);
        CHECK(read(ends[0], &first, 8) == 8 && first == pointers);
        close(ends[0]), close(ends[1]);
    }
}

// Until the input ends. A pointer, or a part of one, is always on its way.
static void lasting(void) {
    int ends[2];
    char sent[SIZE], got[SIZE];
    make(PIPE, ends);
    fill(sent, 2);
    CHECK(write(ends[1], sent, SIZE) == SIZE);
    while (!OK(poll(&(struct pollfd){0, POLLIN}, 1, 0))) {
        CHECK(write(ends[1], sent, SIZE) == SIZE);
        take(ends[0], got, SIZE, 3);
        CHECK(!memcmp(sent, got, SIZE));
        char line[32];
        sprintf(line, "%p\n", sent);
        OK(write(2, line, 8));
        put(2, line + 8);
    }
}

CASES(CASE(cut_reads), CASE(messages), CASE(large), CASE(many_writers), CASE(relayed), CASE(abandoned), CASE(lasting))
