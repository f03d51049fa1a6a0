// A program that has used up its descriptors can still fork, exec, map and start threads. One that has used up its
// memory gets the same error in every variant.
#include "check.h"

#include <sys/resource.h>

enum { LIMIT = 48 };

static void *nothing(void *unused) { return unused; }

static void use_up_memory(void) {
    OK(setrlimit(RLIMIT_AS, &(struct rlimit){200 << 20, 200 << 20}));
    long count = 0;
    while (mmap(NULL, 16 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) count++;
    CHECK(errno == ENOMEM && !malloc(1 << 20));
    AGREE(count);
    // The shim's tables have to grow for this.
    while (mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {}
    CHECK(dup2(0, 900) == 900);
}

int main(void) {
    struct rlimit limit = {LIMIT, LIMIT};
    int file = create("file", "text"), last = 0;
    // Variants of different builds need different amounts.
    if (SAME_LAYOUT) EXITS(CHILD(use_up_memory()), 0);

    OK(setrlimit(RLIMIT_NOFILE, &limit));
    for (int fd; (fd = open("file", O_RDONLY | O_CLOEXEC)) >= 0;) CHECK(fd > last), last = fd;
    CHECK(errno == EMFILE && last == LIMIT - 1);
    OK(getrlimit(RLIMIT_NOFILE, &limit));
    CHECK(limit.rlim_cur == LIMIT && limit.rlim_max == LIMIT);
    join(start(nothing, NULL));
    CHECK(*(char *)map(PAGE, MAP_SHARED, file) == 't');
    EXITS(CHILD(EXITS(CHILD(execlp("sh", "sh", "-c", "ulimit -Sn; ulimit -Hn", NULL); _exit(1)), 0)), 0);
}
