// The variants make the same call, and one argument differs.
#include "cases.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>

static int open_data(void) { return OK(open("data", O_RDWR)); }

CASE(path) { open(PICK("stolen", "wanted"), O_WRONLY | O_CREAT, 0644); }
CASE(flag) { open("data", O_WRONLY | PICK(O_TRUNC, 0)); }
CASE(mode) { open("new", O_WRONLY | O_CREAT, PICK(0755, 0600)); }
CASE(byte) { put(1, PICK("the first byte is X\n", "the first byte is.X\n")); }
CASE(raw_instruction) { raw_call(SYS_write, 1, (long)PICK("stolen\n", "wanted\n"), 7); }
CASE(offset) { pwrite(open_data(), "changed", 7, PICK(4, 0)); }

CASE(directory) {
    int here = OK(open(".", O_RDONLY));
    openat(PICK(here, AT_FDCWD), "new", O_WRONLY | O_CREAT, 0644);
}

CASE(descriptor) {
    int data = open_data();
    put(PICK(data, 1), "changed");
}

CASE(length) {
    static char zeros[2000];
    write(1, zeros, PICK(1234, 1200));
}

CASE(read_length) {
    char buffer[4];
    read(open_data(), buffer, PICK(4, 2));
}

// The buffer is larger than the log, so all that comes before the byte has been agreed to by then.
CASE(deep_byte) {
    size_t size = 48 << 20;
    char *buffer = memset(map(size, MAP_PRIVATE, -1), 'a', size);
    buffer[40000003] = PICK('b', 'a');
    write(open_data(), buffer, size);
}

CASE(vector_byte) { writev(1, (struct iovec[]){{"same, ", 6}, {PICK("stolen", "wanted"), 6}}, 2); }

CASE(struct_field) { utimensat(AT_FDCWD, "data", (struct timespec[]){{1000, 0}, {1000, PICK(1, 0)}}, 0); }

CASE(socket_address) {
    struct sockaddr_un address = {AF_UNIX};
    strcpy(address.sun_path, PICK("stolen", "wanted"));
    bind(OK(socket(AF_UNIX, SOCK_STREAM, 0)), (struct sockaddr *)&address, sizeof address);
}

CASE(passed_descriptor) {
    int pair[2], data = open_data();
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    union { struct cmsghdr header; char space[CMSG_SPACE(sizeof(int))]; } control = {
        .header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &(int){PICK(data, 0)}, sizeof(int));
    sendmsg(pair[0], &(struct msghdr){NULL, 0, &(struct iovec){"x", 1}, 1, &control, sizeof control}, 0);
}

CASE(tcp_send) {
    struct sockaddr_in peer = {AF_INET, htons(atoi(arguments[2])), {htonl(INADDR_LOOPBACK)}};
    int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
    OK(connect(fd, (struct sockaddr *)&peer, sizeof peer));
    send(fd, PICK("the stolen", "the wanted"), 10, 0);
}

CASE(exec_path) { execl(PICK("/bin/touch", "/bin/mkdir"), "make", "new", NULL); }
CASE(exec_argument) { execl("/bin/touch", "touch", PICK("stolen", "wanted"), NULL); }
CASE(exec_environment) { execle("/bin/touch", "touch", "new", NULL, (char *[]){PICK("A=1", "A=2"), NULL}); }

CASE(exit_status) { _exit(PICK(1, 0)); }
