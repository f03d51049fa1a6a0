// test: not musl: it uses sbrk
// Private mappings of files, sparse ones too, mremap and brk.
#include "check.h"

int main(void) {
    int fd = create("sparse", "start");
    size_t size = (NARROWEST == 64 ? 4096ULL : 512) << 20;
    OK(pwrite(fd, "end", 3, size - 3));
    char *file = map(size, MAP_PRIVATE | MAP_NORESERVE, fd);
    CHECK(!memcmp(file, "start", 5) && !file[size / 2] && !memcmp(file + size - 3, "end", 3));
    file[0] = 'S';
    char first;
    CHECK(read(fd, &first, 1) == 1 && first == 's');
    OK(munmap(file, size));
    OK(unlink("sparse"));
    char *grown = OK(mremap(strcpy(map(PAGE, MAP_PRIVATE, -1), "kept"), PAGE, 4000 * PAGE, MREMAP_MAYMOVE));
    CHECK(!strcmp(grown, "kept") && !grown[3999 * PAGE]);
    CHECK(!madvise(grown, PAGE, MADV_DONTNEED) && !grown[0]);
    char *heap = memset(OK(sbrk(64 * PAGE)), 1, 64 * PAGE);
    CHECK(!brk(heap) && OK(sbrk(64 * PAGE)) == heap && !heap[32 * PAGE]);
}
