// test: cc -O2
// One write and one read of 300 MB.
#include "check.h"

int main(void) {
    long size = 300L << 20;
    int64_t *words = map(size, MAP_PRIVATE, -1);
    for (long i = 0; i < size / 8; i++) words[i] = i;
    int fd = OK(memfd_create("huge", 0));
    CHECK(write(fd, words, size) == size && pread(fd, memset(words, 0, size), size, 0) == size);
    for (long i = 0; i < size / 8; i++) CHECK(words[i] == i);
}
