// Prints addresses to a log, each between < and >. The same bytes go to the file `truth`, whose writes are unchecked.
#include "../../guarded/guarded.h"
#include <pty.h>
#include <stdarg.h>
#include <sys/uio.h>
#include <termios.h>

static char text[1 << 20];
static size_t length;
static __thread int local;

static void add(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    length += vsprintf(text + length, format, arguments);
    va_end(arguments);
}

static void keep_truth(void) {
    int fd = OK(open("truth", O_WRONLY | O_CREAT, 0644));
    put(fd, text);
    close(fd);
}

static void add_all_kinds(void) {
    char *freed = map(PAGE, MAP_PRIVATE, -1), *heap = malloc(1);
    OK(munmap(freed, PAGE));
    void *all[] = {heap, heap + 1, freed, &freed, &local, text, add, stderr, heap};
    for (size_t i = 0; i < COUNT(all); i++) {
        uintptr_t it = (uintptr_t)all[i];
        add("0x<%lx> <%lX> <%lu> 1798000000000 deadbeefcafe\n", it, it, it);
    }
}

static void kinds(void) {
    add_all_kinds();
    keep_truth();
    put(2, text);
}

// With zeros, letters and digits right beside them.
static void touching(void) {
    uintptr_t heap = (uintptr_t)malloc(1);
    dprintf(2, "%016lx face%lxbad 7%lu7\n", heap, heap, heap);
    add("%016lx face%lxbad 7%lu7\n", heap, heap, heap);
    keep_truth();
}

// A client can send any text, even what is an address in the leader. It is equal in all variants, and so must stay.
static void lookalike(void) {
    char *heap = malloc(1), leaders[32] = "";
    add("%lx", heap);
    keep_truth();
    OK(read(OK(open("truth", O_RDONLY)), leaders, sizeof leaders - 1));
    length = 0;
    add("%s 0x<%lx>\n", leaders, heap);
    keep_truth();
    put(2, text);
}

static void split(void) {
    void *all[] = {malloc(1), add, all};
    for (size_t i = 0; i < COUNT(all); i++)
        for (size_t cut = 1; cut < 18; cut++) {
            size_t start = length;
            add("0x<%lx>\n", all[i]);
            size_t first = cut < length - start ? cut : 1;
            OK(write(2, text + start, first));
            put(2, text + start + first);
        }
    keep_truth();
}

static void byte_by_byte(void) {
    char *heap = malloc(1);
    add("<%lu> 0x<%lx>\n", heap, heap);
    keep_truth();
    for (size_t i = 0; i < length; i++) OK(write(2, text + i, 1));
}

static void gathered(void) {
    add_all_kinds();
    keep_truth();
    struct iovec parts[] = {{text, 5}, {text + 5, 0}, {text + 5, 3}, {text + 8, length - 8}};
    CHECK(writev(2, parts, COUNT(parts)) == (ssize_t)length);
}

static void huge(void) {
    char *heap = malloc(1 << 16);
    for (int i = 0; i < 3000; i++) add("<%lx>\n", heap + i);
    while (length < 600000) add("%0100d\n", 0);
    add("<%lx>\n", heap);
    keep_truth();
    put(2, text);
}

static void show(int from) {
    static char got[4096];
    size_t size = 0;
    while (size < length) size += OK(read(from, got + size, sizeof got - 1 - size));
    put(2, got);
}

static void appended(void) {
    add_all_kinds();
    keep_truth();
    put(OK(open("log", O_WRONLY | O_CREAT | O_APPEND, 0644)), text);
    show(OK(open("log", O_RDONLY)));
}

static void terminal(void) {
    int master, slave;
    struct termios raw = {0};
    cfmakeraw(&raw);
    OK(openpty(&master, &slave, NULL, &raw, NULL));
    add_all_kinds();
    keep_truth();
    put(slave, text);
    show(master);
}

// Through a pipe to another program, which has no such addresses of its own.
static void logger(void) {
    add_all_kinds();
    keep_truth();
    FILE *pipe = popen("exec tee /dev/fd/3 3>&1 >&2 | wc -l >/dev/null", "w");
    CHECK(fputs(text, pipe) >= 0 && !pclose(pipe));
}

// These two need an option.
static void standard_output(void) {
    add_all_kinds();
    keep_truth();
    put(1, text);
}

static void named_file(void) {
    add_all_kinds();
    keep_truth();
    OK(mkdir("dumps", 0755));
    int fd = OK(open("dumps/heap.txt", O_RDWR | O_CREAT, 0644));
    CHECK(pwrite(fd, text, length, 0) == (ssize_t)length);
    show(fd);
}

CASES(CASE(kinds), CASE(touching), CASE(lookalike), CASE(split), CASE(byte_by_byte), CASE(gathered), CASE(huge),
      CASE(appended), CASE(terminal), CASE(logger), CASE(standard_output), CASE(named_file))
