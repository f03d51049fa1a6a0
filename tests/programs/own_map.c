// A program finds its own stack in its memory map, under each of the map's names.
#include "check.h"

static void find_stack(const char *path) {
    FILE *file = fopen(path, "r");
    CHECK(file);
    unsigned long start = 0, end = 0, here = (unsigned long)&start;
    while (here < start || end <= here) CHECK(fscanf(file, "%lx-%lx%*[^\n]", &start, &end) == 2);
    fclose(file);
}

int main(void) {
    char path[64];
    find_stack("/proc/self/maps");
    find_stack("/proc/thread-self/maps");
    snprintf(path, sizeof path, "/proc/%d/maps", getpid());
    find_stack(path);
    snprintf(path, sizeof path, "/proc/self/task/%d/maps", gettid());
    find_stack(path);
}
