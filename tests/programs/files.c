// Reading, writing, seeking, copying and locking files.
#include "check.h"

#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

int main(void) {
    int fd = create("file", "0123456789"), copy = create("copy", ""), ends[2];
    READS(fd, "0123456789");
    FAILS(open("file", O_CREAT | O_EXCL, 0), EEXIST);
    CHECK(pwritev(fd, (struct iovec[]){{"ab", 2}, {NULL, 0}, {"c", 1}}, 3, 1) == 3);
    char *head = guarded(4), *tail = guarded(64);
    CHECK(preadv(fd, (struct iovec[]){{head, 4}, {tail, 64}}, 2, 0) == 10 && !memcmp(head, "0abc", 4));
    RECEIVED(head, 4);
    RECEIVED(tail, 6);
    off_t sent = 1;
    CHECK(sendfile(copy, fd, &sent, 3) == 3);
    off64_t offset = sent;
    CHECK(copy_file_range(fd, &offset, copy, NULL, 2, 0) == 2);
    OK(pipe2(ends, O_NONBLOCK));
    CHECK(splice(fd, &offset, ends[1], NULL, 4, 0) == 4 && offset == 10);
    READS(ends[0], "6789");
    FAILS(read(ends[0], head, 1), EAGAIN);
    OK(ftruncate(fd, 5));
    OK(fsync(fd));
    CHECK(dup2(fd, fd) == fd && dup3(fd, 50, O_CLOEXEC) == 50 && fcntl(50, F_GETFD) == FD_CLOEXEC);
    OK(flock(fd, LOCK_EX));
    FAILS(flock(OK(open("file", O_RDONLY)), LOCK_EX | LOCK_NB), EWOULDBLOCK);
    OK(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}));
    struct flock lock = {.l_type = F_RDLCK};
    EXITS(CHILD(OK(fcntl(fd, F_GETLK, &lock)); CHECK(lock.l_type == F_WRLCK && lock.l_pid == getppid())), 0);
}
