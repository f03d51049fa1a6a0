// Holds 1 GiB until its input ends. No two pages are equal, and each has a pointer into the heap.
#include "check.h"

int main(void) {
    size_t size = 1 << 30;
    char *memory = malloc(size);
    CHECK(memory);
    for (size_t at = 0; at < size; at += PAGE)
        *(char *volatile *)(memory + at) = memory + at;
    put(1, "filled\n");
    return getchar() != EOF;
}
