// A copy of a large file is filled where it is touched: by the program, the kernel or a child, before or after a store.
#include "check.h"

#define SIZE (24L << 20)
#define STEP (1L << 20)

static void check_steps(const char *view, long from, int added) {
    for (long at = from; at < SIZE; at += 3 * STEP) CHECK(view[at] == (char)(at / STEP + added));
}

int main(void) {
    int fd = create("file", ""), ends[2];
    char *block = malloc(STEP);
    for (long at = 0; at < SIZE; at += STEP) CHECK(write(fd, memset(block, at / STEP, STEP), STEP) == STEP);

    char *reading = OK(mmap(NULL, SIZE + STEP, PROT_READ, MAP_SHARED, fd, 0));
    agree(reading + 5 * STEP - 10, 20);
    EXITS(CHILD(check_steps(reading, STEP, 0)), 0);
    DIES(CHILD(AGREE(reading[SIZE + PAGE])), SIGBUS);
    OK(pwrite(fd, "across", 6, 8 * STEP - 3));
    OK(pwrite(fd, "later", 5, SIZE + PAGE));
    CHECK(!memcmp(reading + 8 * STEP - 4, "\7across\10", 8) && !memcmp(reading + SIZE + PAGE, "later", 5));

    char *private = map(SIZE, MAP_PRIVATE, fd), *writing = map(SIZE / 2, MAP_SHARED, fd);
    private[20 * STEP]++;
    writing[0]++;
    writing = OK(mremap(writing, SIZE / 2, SIZE, MREMAP_MAYMOVE));
    for (long at = 3 * STEP; at < SIZE; at += 3 * STEP) writing[at]++;
    EXITS(CHILD(for (long at = 0; at < SIZE; at += 3 * STEP) writing[at]++), 0);
    check_steps(reading, 0, 2);
    AGREE(private[20 * STEP], reading[20 * STEP]);

    OK(pipe(ends));
    put(ends[1], "kernel");
    CHECK(read(ends[0], writing + 13 * STEP - 3, 6) == 6);
    agree(reading + 13 * STEP - 8, 16);

    OK(mprotect(writing, SIZE, PROT_READ));
    DIES(CHILD(writing[17 * STEP] = 0), SIGSEGV);
    OK(mprotect(reading, SIZE, PROT_READ | PROT_WRITE));
    CHECK(++reading[17 * STEP] == 18 && writing[17 * STEP] == 18);
    OK(unlink("file"));
}
