// test: not musl: it uses statx
// A bad pointer gives EFAULT, wherever in the arguments it is.
#include "check.h"

#include <sys/uio.h>

int main(void) {
    char *page = map(2 * PAGE, MAP_PRIVATE, -1), *bad = page + PAGE;
    OK(mprotect(bad, PAGE, PROT_NONE));
    int fd = create("file", "text");
    FAILS(read(fd, bad, 4), EFAULT);
    READS(fd, "text");
    FAILS(write(fd, bad, 4), EFAULT);
    FAILS(writev(fd, (struct iovec *)bad, 1), EFAULT);
    FAILS(writev(fd, &(struct iovec){bad, 4}, 1), EFAULT);
    // A 32-bit libc has the kernel fill a struct of its own, and copies that.
    if (NARROWEST == 64) FAILS(fstat(fd, (struct stat *)"read-only"), EFAULT);
    FAILS(statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, (struct statx *)"read-only"), EFAULT);
    FAILS(syscall(SYS_openat, AT_FDCWD, NULL, O_RDONLY), EFAULT);
    FAILS(syscall(SYS_clock_gettime, CLOCK_REALTIME, bad), EFAULT);
    FAILS(syscall(SYS_rt_sigaction, SIGUSR1, bad, NULL, 8), EFAULT);
    FAILS(execv("/bin/false", (char *[]){bad, NULL}), EFAULT);
    FAILS(open(memcpy(bad - 4, "file", 4), O_RDONLY), EFAULT);
    OK(open(strcpy(bad - 5, "file"), O_RDONLY));
}
