// Linux AIO: transfers, polls, waits and errors, through the calls and through the ring itself.
#include "stale.h"

#include <linux/aio_abi.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/uio.h>

static aio_context_t context;
static struct iocb request;
static struct io_event event;

static long submit(struct iocb given) {
    request = given;
    // Each variant's own, as pointers are.
    make_stale(&request.aio_data, sizeof request.aio_data);
    return syscall(SYS_io_submit, context, 1L, &(struct iocb *){&request});
}

static struct iocb transfer(int operation, int fd, const void *buffer, size_t length, int64_t offset) {
    return (struct iocb){.aio_lio_opcode = operation, .aio_fildes = fd, .aio_buf = (uintptr_t)buffer,
                         .aio_nbytes = length, .aio_offset = offset};
}

static struct iocb readable(int fd) { return transfer(IOCB_CMD_POLL, fd, (void *)POLLIN, 0, 0); }

static long wait_for(long count, struct timespec *timeout) {
    return syscall(SYS_io_getevents, context, count, 1L, &event, timeout);
}

static int64_t result(void) {
    CHECK(wait_for(1, NULL) == 1 && event.obj == (uintptr_t)&request && event.data == request.aio_data);
    return event.res;
}

static int64_t run(struct iocb given) {
    CHECK(submit(given) == 1);
    return result();
}

static void transfers(int fd) {
    char *buffer = guarded(16);
    CHECK(run(transfer(IOCB_CMD_PWRITE, fd, "AB", 2, 2)) == 2);
    CHECK(run(transfer(IOCB_CMD_PWRITEV, fd, (struct iovec[]){{"x", 1}, {"yz", 2}}, 2, 8)) == 3);
    CHECK(run(transfer(IOCB_CMD_FSYNC, fd, NULL, 0, 0)) == 0 && run(transfer(IOCB_CMD_FDSYNC, fd, NULL, 0, 0)) == 0);
    CHECK(run(transfer(IOCB_CMD_PREAD, fd, buffer, 16, 1)) == 10 && !memcmp(buffer, "1AB4567xyz", 10));
    RECEIVED(buffer, 10);
    CHECK(run(transfer(IOCB_CMD_PREADV, fd, (struct iovec[]){{buffer + 1, 1}, {buffer, 1}}, 2, 2)) == 2);
    CHECK(!memcmp(buffer, "BA", 2) && lseek(fd, 0, SEEK_CUR) == 0);

    struct iocb notifying = transfer(IOCB_CMD_PREAD, fd, buffer, 1, 0);
    notifying.aio_flags = IOCB_FLAG_RESFD, notifying.aio_resfd = OK(eventfd(0, 0));
    eventfd_t count;
    CHECK(submit(notifying) == 1 && !eventfd_read(notifying.aio_resfd, &count) && count == 1 && result() == 1);
    notifying.aio_resfd = fd;
    FAILS(submit(notifying), EINVAL);
}

static void errors(int fd) {
    char byte;
    FAILS(syscall(SYS_io_setup, 1, &context), EINVAL);
    FAILS(syscall(SYS_io_setup, 0, &(aio_context_t){0}), EINVAL);
    FAILS(submit(transfer(IOCB_CMD_PREAD, 999, &byte, 1, 0)), EBADF);
    FAILS(submit(transfer(IOCB_CMD_PWRITE, OK(open("file", O_RDONLY)), "x", 1, 0)), EBADF);
    FAILS(submit(transfer(IOCB_CMD_PREAD, OK(open(".", O_RDONLY)), &byte, 1, 0)), EINVAL);
    FAILS(submit(transfer(IOCB_CMD_PREAD, fd, &byte, 1, -1)), EINVAL);
    FAILS(submit(transfer(IOCB_CMD_PREADV, fd, (void *)8, 1, 0)), EFAULT);
    FAILS(submit(transfer(IOCB_CMD_FSYNC, fd, NULL, 1, 0)), EINVAL);
    FAILS(submit(transfer(IOCB_CMD_NOOP, fd, NULL, 0, 0)), EINVAL);
    FAILS(submit(readable(999)), EBADF);
    CHECK(run(transfer(IOCB_CMD_PREAD, fd, (void *)8, 1, 0)) == -EFAULT);
    request = transfer(IOCB_CMD_PREAD, fd, &byte, 1, 0);
    CHECK(syscall(SYS_io_submit, context, 2L, (struct iocb *[]){&request, NULL}) == 1 && result() == 1);
    FAILS(syscall(SYS_io_submit, context, -1L, NULL), EINVAL);
    FAILS(syscall(SYS_io_cancel, context, &request, &event), EINVAL);
    FAILS(wait_for(2, NULL), EINVAL);
    EXITS(CHILD(FAILS(wait_for(0, NULL), EINVAL)), 0);
}

// libaio and fio take events without a call.
static void ring(int fd) {
    volatile struct {
        unsigned id, slots, head, tail, magic, compatible, incompatible, header_size;
        struct io_event events[];
    } *ring = (void *)context;
    CHECK(ring->magic == 0xa10a10a1 && !ring->incompatible && ring->head == ring->tail);
    unsigned count = 0;
    while (submit(transfer(IOCB_CMD_PREAD, fd, &(char){0}, 1, 0)) == 1) count++;
    CHECK(errno == EAGAIN && count >= 4 && count < ring->slots);
    for (; ring->head != ring->tail; ring->head = (ring->head + 1) % ring->slots, count--)
        CHECK(ring->events[ring->head].res == 1);
    CHECK(!count && run(transfer(IOCB_CMD_PREAD, fd, &(char){0}, 1, 0)) == 1);
}

static void pipes(void) {
    int ends[2];
    OK(pipe(ends));
    CHECK(submit(readable(ends[0])) == 1 && wait_for(1, &(struct timespec){0, 1000000}) == 0);
    FAILS(syscall(SYS_io_cancel, context, &request, &event), EINPROGRESS);
    CHECK(result() == 0 && submit(readable(ends[0])) == 1);
    put(ends[1], "a");
    CHECK(result() & POLLIN && run(readable(ends[0])) & POLLIN);
    CHECK(run(transfer(IOCB_CMD_PWRITE, ends[1], "b", 1, 5)) == 1);
    READS(ends[0], "ab");
}

static void ignore(int signal) {}

static void signals(void) {
    sigset_t none;
    sigemptyset(&none);
    handle(SIGUSR1, ignore, SA_RESTART);
    mask(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1);
    FAILS(syscall(SYS_io_pgetevents, context, 1L, 1L, &event, NULL, (uintptr_t[]){(uintptr_t)&none, 8}), EINTR);
    CHECK(is_blocked(SIGUSR1) && wait_for(1, &(struct timespec){0, 1000000}) == 0);
}

enum { ROUNDS = 20 };

static void *collect(void *unused) {
    for (int round = 0; round < ROUNDS; round++) CHECK(wait_for(1, NULL) == 1 && event.res == 1);
    return NULL;
}

static void threads(int fd) {
    pthread_t collector = start(collect, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        CHECK(submit(transfer(IOCB_CMD_PWRITE, fd, "t", 1, round)) == 1);
        sched_yield();
    }
    join(collector);
}

int main(void) {
    int fd = create("file", "01234567");
    OK(syscall(SYS_io_setup, ROUNDS, &context));
    transfers(fd);
    errors(fd);
    ring(fd);
    pipes();
    signals();
    threads(fd);
    OK(syscall(SYS_io_destroy, context));
    FAILS(syscall(SYS_io_destroy, context), EINVAL);
}
