// A server that answers each request with what it knows of the connection. It is built twice: the rogue build
// misbehaves when a request tells it to. Its first argument is its style; it inherits its listener as descriptor 3.
#include "check.h"

#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#define LISTENER 3

enum fault { NONE, WRONG_ANSWER, CRASH, STEAL_INPUT, EXIT, LEAVE_MARK, SPIN, CRASH_BESIDE_SPIN };

struct request {
    uint32_t number, fault;
};

struct answer {
    uint32_t number, answered, pid;
};

struct connection {
    int fd;
    uint32_t answered;
};

static void misbehave(struct connection *connection, enum fault fault, struct answer *answer) {
    char stolen[64];
    if (fault == WRONG_ANSWER)
        answer->number ^= 0x100;
    if (fault == CRASH)
        *(volatile int *)8 = 1;
    if (fault == STEAL_INPUT)
        recv(connection->fd, stolen, sizeof stolen, MSG_DONTWAIT);
    if (fault == EXIT)
        _exit(3);
    if (fault == LEAVE_MARK)
        creat("mark", 0600);
    for (volatile int is_spinning = fault == SPIN; is_spinning;) {
    }
}

// Returns whether there may be more to read at once.
static int serve_one(struct connection *connection) {
    struct request request;
    ssize_t length = read(connection->fd, &request, sizeof request);
    if (length == -1 && errno == EAGAIN)
        return 0;
    if (length <= 0) {
        OK(close(connection->fd));
        free(connection);
        return 0;
    }
    CHECK(length == sizeof request);
    struct answer answer = {request.number, connection->answered++, getpid()};
    if (request.fault == CRASH_BESIDE_SPIN)
        misbehave(connection, ROGUE ? CRASH : SPIN, &answer);
    if (ROGUE)
        misbehave(connection, request.fault, &answer);
    CHECK(send(connection->fd, &answer, sizeof answer, MSG_NOSIGNAL) == sizeof answer);
    return 1;
}

static void *serve_all(void *connection) {
    while (serve_one(connection)) {
    }
    return NULL;
}

static struct connection *take_connection(int flags) {
    struct connection *connection = calloc(1, sizeof *connection);
    connection->fd = OK(accept4(LISTENER, NULL, NULL, flags));
    return connection;
}

// Edge-triggered, so that a lost event stalls it.
static void event_loop(void) {
    int epoll = OK(epoll_create1(0));
    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, LISTENER, &(struct epoll_event){.events = EPOLLIN}));
    for (struct epoll_event events[8];;) {
        for (int ready = OK(epoll_wait(epoll, events, COUNT(events), -1)); ready--;) {
            if (events[ready].data.ptr) {
                serve_all(events[ready].data.ptr);
                continue;
            }
            struct connection *connection = take_connection(SOCK_NONBLOCK);
            struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.ptr = connection};
            OK(epoll_ctl(epoll, EPOLL_CTL_ADD, connection->fd, &event));
        }
    }
}

// Listens on a free port, which it prints, and runs the rest of the command line.
static void activate(char **command) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    OK(dup2(OK(socket(AF_INET, SOCK_STREAM, 0)), LISTENER));
    OK(bind(LISTENER, (struct sockaddr *)&address, size));
    OK(listen(LISTENER, 64));
    OK(getsockname(LISTENER, (struct sockaddr *)&address, &size));
    dprintf(1, "%d\n", ntohs(address.sin_port));
    OK(execvp(command[0], command));
}

static void end(int signal) { _exit(signal != SIGTERM); }

int main(int argc, char **argv) {
    CHECK(argc > 1);
    if (!strcmp(argv[1], "activate"))
        activate(argv + 2);
    handle(SIGTERM, end, 0);
    signal(SIGCHLD, SIG_IGN);
    if (!strcmp(argv[1], "events"))
        event_loop();
    for (;;) {
        struct connection *connection = take_connection(0);
        if (!strcmp(argv[1], "threads")) {
            pthread_detach(start(serve_all, connection));
            continue;
        }
        // The exec shows that a run which has dropped a variant can still start programs.
        CHILD(serve_all(connection); execl("/bin/true", "true", NULL));
        OK(close(connection->fd));
        free(connection);
    }
}
