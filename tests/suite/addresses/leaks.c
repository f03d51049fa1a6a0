// Lets out what differs between variants in ways that must end the run. PORT is that of a peer on loopback.
#include "../../guarded/guarded.h"
#include <arpa/inet.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/un.h>

// No layout gives it the same address in all variants.
static void *const code = exit;

// Differs between variants, and is no address.
static unsigned long number(void) { return 0x100000000000 | (uintptr_t)code * 0x9e3779b97f4a7c15 >> 21; }

static int peer(int kind) {
    struct sockaddr_in address = {AF_INET, htons(atoi(getenv("PORT"))), {htonl(INADDR_LOOPBACK)}};
    int fd = OK(socket(AF_INET, kind, 0));
    OK(connect(fd, (void *)&address, sizeof address));
    return fd;
}

static void binary(int fd) { OK(write(fd, &code, sizeof code)); }
static void printed(int fd) { OK(dprintf(fd, "%p\n", code)); }

static int piped(void (*send)(int)) {
    int ends[2];
    OK(pipe(ends));
    send(ends[1]);
    return ends[0];
}

static void forward(int from) {
    char buffer[64];
    OK(write(peer(SOCK_STREAM), buffer, OK(read(from, buffer, sizeof buffer))));
}

static void text_to_peer(void) { printed(peer(SOCK_STREAM)); }
static void binary_to_peer(void) { binary(peer(SOCK_STREAM)); }
static void datagram(void) { printed(peer(SOCK_DGRAM)); }
static void text_through_pipe(void) { forward(piped(printed)); }
static void binary_through_pipe(void) { forward(piped(binary)); }
static void socket_as_stderr(void) { printed(OK(dup2(peer(SOCK_STREAM), 2))); }
static void spliced(void) { OK(splice(piped(binary), NULL, peer(SOCK_STREAM), NULL, 8, 0)); }

static void teed(void) {
    int copy[2];
    OK(pipe(copy));
    OK(tee(piped(binary), copy[1], 8, 0));
}

static void sent_as_file(void) {
    int ends[2], out[2];
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends)), OK(pipe(out));
    binary(ends[1]);
    sendfile(out[1], ends[0], NULL, 8);
}

static void spliced_first(void) {
    int ends[2];
    OK(pipe(ends));
    FAILS(splice(ends[0], NULL, peer(SOCK_STREAM), NULL, 8, SPLICE_F_NONBLOCK), EAGAIN);
    binary(ends[1]);
}

// Over a socket with a name, behind which any process may be.
static void pass(int fd) {
    struct sockaddr_un address = {AF_UNIX, "outsider"};
    int outsider = OK(socket(AF_UNIX, SOCK_DGRAM, 0));
    OK(bind(outsider, (void *)&address, sizeof address));
    char control[CMSG_SPACE(sizeof fd)] = "";
    struct msghdr message = {&address, sizeof address, &(struct iovec){"", 1}, 1, control, sizeof control};
    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof fd);
    OK(sendmsg(OK(socket(AF_UNIX, SOCK_DGRAM, 0)), &message, 0));
}

static void passed(void) { pass(piped(binary)); }

static void passed_first(void) {
    int ends[2];
    void *back;
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    binary(ends[1]);
    OK(read(ends[0], &back, sizeof back));
    pass(ends[0]);
    binary(ends[1]);
}

static void inherited_pipe(void) { printed(OK(open("/proc/self/fd/0", O_WRONLY))); }
static void binary_in_log(void) { binary(OK(open("out", O_WRONLY | O_CREAT | O_APPEND, 0644))); }
static void binary_in_file(void) { binary(create("out", "")); }
static void text_in_file(void) { printed(create("out", "")); }
static void number_in_log(void) { OK(dprintf(2, "secret %p %lx\n", code, number())); }
static void number_in_pipe(void) { int ends[2]; OK(pipe(ends)), OK(write(ends[1], (long[]){(long)code, number()}, 16)); }

// The start of an address, and then nothing, or something else.
static void unfinished(void) { OK(dprintf(2, "0x%lx", (uintptr_t)code >> 12)); }
static void finished_wrongly(void) { unfinished(), put(2, "secret\n"); }

static void unchecked_length(void) {
    int fd = create("unchecked", "");
    static char zeros[1 << 20];
    binary(fd);
    OK(pwrite(fd, zeros, number() % sizeof zeros, number() >> 20 & 0xfffff));
}

CASES(CASE(text_to_peer), CASE(binary_to_peer), CASE(datagram), CASE(text_through_pipe), CASE(binary_through_pipe),
      CASE(socket_as_stderr), CASE(spliced), CASE(teed), CASE(sent_as_file), CASE(spliced_first), CASE(passed),
      CASE(passed_first), CASE(inherited_pipe), CASE(binary_in_log), CASE(binary_in_file), CASE(text_in_file),
      CASE(number_in_log), CASE(number_in_pipe), CASE(unfinished), CASE(finished_wrongly), CASE(unchecked_length))
