// Every kind of exec, what survives one, and how one fails.
#include "check.h"
#include <sys/epoll.h>
#include <sys/eventfd.h>

int main(int argc, char **argv) {
    if (argc > 1) {
        AGREE(getpid());
        CHECK(fcntl(40, F_GETFD) == 0 && fcntl(41, F_GETFD) == -1 && is_blocked(SIGHUP));
        struct epoll_event event;
        CHECK(epoll_wait(42, &event, 1, 0) == 1 && event.data.u64 == 1234);
        printf("%s %s\n", argv[0], argv[1]);
        for (char **variable = environ; *variable; variable++) puts(*variable);
        return 0;
    }
    CHECK(dup2(0, 40) == 40 && dup3(0, 41, O_CLOEXEC) == 41);
    CHECK(dup2(OK(epoll_create1(0)), 42) == 42);
    OK(epoll_ctl(42, EPOLL_CTL_ADD, OK(eventfd(1, 0)), &(struct epoll_event){EPOLLIN, {.u64 = 1234}}));
    mask(SIG_BLOCK, SIGHUP);
    char *words[] = {"renamed", "argument", NULL}, *nothing[] = {NULL};
    EXITS(CHILD(OK(execve(argv[0], words, nothing))), 0);
    EXITS(CHILD(OK(execve("/proc/self/exe", words, (char *[]){"ONLY=this", NULL}))), 0);
    EXITS(CHILD(OK(fexecve(OK(open("/bin/echo", O_RDONLY | O_CLOEXEC)), words, nothing))), 0);
    EXITS(CHILD(OK(execveat(OK(open("/bin", O_PATH)), "echo", words, nothing, 0))), 0);
    close(create("script", "#!/bin/sh -e\necho $0 $1\n"));
    FAILS(execv("script", words), EACCES);
    OK(chmod("script", 0755));
    EXITS(CHILD(OK(execv("./script", words))), 0);
    close(create("junk", "no program"));
    OK(chmod("junk", 0755));
    FAILS(execv("junk", words), ENOEXEC);
    FAILS(execv("absent", words), ENOENT);
    OK(execvp("echo", words));
}
