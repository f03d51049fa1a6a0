// Several views of one file show each other's changes, as far as the kernel's do.
#include "check.h"

int main(void) {
    int fd = create("file", "old");
    char *private = OK(mmap(NULL, 2 * PAGE, PROT_READ, MAP_PRIVATE, fd, 0)), *touched = map(PAGE, MAP_PRIVATE, fd);
    touched[0] = 'O';
    OK(pwrite(fd, "new", 3, 0));
    CHECK(!memcmp(private, "new", 3) && !memcmp(touched, "Old", 3));

    // The kernel merges a page that is mapped again in place, so the whole can grow.
    OK(pwrite(fd, "end", 3, 3 * PAGE));
    OK(mmap(private + PAGE, PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, PAGE));
    private = OK(mremap(private, 2 * PAGE, 4 * PAGE, MREMAP_MAYMOVE));
    agree(private + 3 * PAGE, 3);

    char *shared = map(PAGE, MAP_SHARED, fd);
    for (int round = 0; round < 100; round++) CHECK((shared[1] = round, private[1]) == round);

    int memory = OK(memfd_create("tail", 0));
    OK(ftruncate(memory, 8));
    char *first = map(PAGE, MAP_SHARED, memory);
    first[100] = 7;
    CHECK(((char *)map(PAGE, MAP_SHARED, memory))[100] == 7);

    // qemu-user takes this advice for granted.
    if (SAME_LAYOUT) {
        OK(mlock(touched, PAGE));
        FAILS(madvise(touched, PAGE, MADV_DONTNEED), EINVAL);
        CHECK(touched[0] == 'O');
    }
}
