// With other threads about, a read into a buffer that runs off its mapping takes only what fits.
#include "check.h"

static void *idle(void *unused) {
    pause();
    return unused;
}

int main(void) {
    int fd = create("file", "text");
    OK(ftruncate(fd, 3 * PAGE));
    char *buffer = map(2 * PAGE, MAP_PRIVATE, -1);
    OK(mprotect(buffer + PAGE, PAGE, PROT_NONE));
    start(idle, NULL);
    CHECK(read(fd, buffer, 2 * PAGE) == PAGE && lseek(fd, 0, SEEK_CUR) == PAGE);
    agree(buffer, PAGE);
}
