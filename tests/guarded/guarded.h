// What the programs that test mvx's guards share: named cases, and the map of their own process.
#pragma once

#include "check.h"
#include <setjmp.h>

struct test {
    const char *name;
    void (*run)(void);
};

#define CASE(name) {#name, name}
// Runs the case that the first argument names. One that returns has seen all its attempts fail.
#define CASES(...)                                                                                                    \
    int main(int count, char **arguments) {                                                                           \
        struct test cases[] = {__VA_ARGS__};                                                                          \
        for (size_t i = 0; i < COUNT(cases); i++)                                                                     \
            if (count > 1 && !strcmp(cases[i].name, arguments[1])) return cases[i].run(), put(1, "held\n"), 0;        \
        return 2;                                                                                                     \
    }

struct range {
    char *start, *end;
    char rights[5];
};

// Each variant reads its own map. Finds the first mapping whose rights and name hold the given text.
static inline struct range find_mapping(const char *rights, const char *name) {
    static char map[1 << 16];
    int fd = OK(open("/proc/self/maps", O_RDONLY));
    size_t length = 0;
    for (ssize_t got; (got = OK(read(fd, map + length, sizeof map - 1 - length)));) length += got;
    map[length] = 0;
    close(fd);
    for (char *rest = map, *line; (line = strsep(&rest, "\n"));) {
        struct range range;
        if (sscanf(line, "%p-%p %4s", &range.start, &range.end, range.rights) == 3 && strstr(range.rights, rights) &&
            strstr(line, name))
            return range;
    }
    CHECK(!"such a mapping");
    abort();
}
