// mremap shows more of a file, whose descriptor is closed, through private and shared mappings.
#include "check.h"

static void grow(const char *path, int flags) {
    int fd = create(path, "skipped");
    OK(pwrite(fd, "first", 5, PAGE));
    OK(pwrite(fd, "second", 6, 3 * PAGE));
    char *file = map(2 * PAGE, flags, fd);
    OK(pwrite(fd, "third", 5, 40 * PAGE));
    close(fd);
    OK(munmap(file, PAGE));
    file += PAGE;
    file[0] = 'F';
    file = OK(mremap(file, PAGE, 3 * PAGE, MREMAP_MAYMOVE));
    CHECK(!strcmp(file, "First") && !strcmp(file + 2 * PAGE, "second"));
    file[2 * PAGE] = 'S';
    file = OK(mremap(file, 3 * PAGE, 50 * PAGE, MREMAP_MAYMOVE));
    CHECK(!strcmp(file + 2 * PAGE, "Second") && !strcmp(file + 39 * PAGE, "third"));
    agree(file, 40 * PAGE);
    FAILS(write(OK(open(path, O_WRONLY)), file + 40 * PAGE, 1), EFAULT);
    OK(munmap(file, 50 * PAGE));
}

int main(void) {
    grow("private", MAP_PRIVATE);
    grow("shared", MAP_SHARED);
}
