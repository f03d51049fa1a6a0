// test: not arm64 armhf i386: qemu-user makes up only some of these files
// Each file of /proc that holds addresses gives a program its own, by any name, and the same counters in every variant.
#include "check.h"

#include <dirent.h>
#include <elf.h>
#include <sys/auxv.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

static char text[1 << 18], *heap;
extern char **environ;

static size_t read_rest(int fd) {
    size_t length = 0;
    for (ssize_t got; (got = OK(read(fd, text + length, sizeof text - 1 - length)));) length += got;
    text[length] = 0;
    return length;
}

static size_t read_file(const char *path) {
    int fd = OK(open(path, O_RDONLY));
    size_t length = read_rest(fd);
    return close(fd), length;
}

static int lists(const void *address) {
    unsigned long start, end;
    for (char *line = text; line; line = strchr(line + 1, '\n'))
        if (sscanf(line, "%lx-%lx", &start, &end) == 2 && start <= (size_t)address && (size_t)address < end) return 1;
    return 0;
}

static int lists_all(void) { return lists(text) && lists(lists) && lists(read) && lists(&(char){0}) && lists(heap); }

static void maps(void) {
    CHECK(!symlink("/proc/self/maps", "link"));
    const char *names[] = {"/proc/self/./maps", "//proc/self/../self/maps", "link", "/proc/thread-self/smaps"};
    for (size_t i = 0; i < COUNT(names); i++) CHECK(read_file(names[i]) && lists_all());

    int fd = OK(openat(OK(open("/proc/self", O_PATH)), "maps", O_RDONLY)), twin = OK(dup(fd)), ends[2];
    struct stat status;
    CHECK(!fstat(fd, &status) && status.st_size == 0 && !pipe(ends));
    FAILS(sendfile(ends[1], fd, NULL, 100), EINVAL);
    CHECK(readv(fd, (struct iovec[]){{text, 3}, {text, 4}}, 2) == 7 && lseek(twin, 0, SEEK_CUR) == 7 && !close(fd));
    char *later = OK(mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    CHECK(lseek(twin, 0, SEEK_SET) == 0 && read_rest(twin) && lists_all() && lists(later));
}

static long sum(const char *name) {
    long total = 0;
    for (char *line = text; (line = strstr(line, name));) total += strtol(line += strlen(name), NULL, 10);
    return total;
}

static void counters(void) {
    CHECK(read_file("/proc/self/smaps") && sum("\nRss:") > 0);
    AGREE(sum("\nRss:"), sum("\nPrivate_Dirty:"));
    CHECK(read_file("/proc/self/smaps_rollup") && lists(text));
    AGREE(sum("\nPss:"));
}

static unsigned long stat_field(int number) {
    char *field = strrchr(text, ')');
    for (int at = 2; at < number; at++) field = strchr(field + 1, ' ');
    return strtoul(field, NULL, 10);
}

static void status(void) {
    int fd = OK(open("/proc/self/stat", O_RDONLY));
    CHECK(read_rest(fd) && atoi(text) == getpid());
    CHECK(stat_field(26) <= (size_t)status && (size_t)status < stat_field(27) && stat_field(50) == (size_t)*environ);
    long faults = stat_field(10);
    memset(map(100 * PAGE, MAP_PRIVATE, -1), 1, 100 * PAGE);
    CHECK(lseek(fd, 0, SEEK_SET) == 0 && read_rest(fd) && stat_field(10) > faults);
    AGREE(stat_field(10), stat_field(24));
}

// Of another process of the run, all but the addresses.
static void child(void) {
    char path[40];
    pid_t pid = CHILD(pause());
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int fd = OK(open(path, O_RDONLY));
    CHECK(read_rest(fd) && atoi(text) == pid && stat_field(4) == getpid());
    OK(kill(pid, SIGKILL)), DIES(pid, SIGKILL);
    FAILS(pread(fd, text, 100, 0), ESRCH);
}

static void others(void) {
    size_t *entry = (size_t *)text, found = 0;
    for (read_file("/proc/self/auxv"); *entry != AT_NULL; entry += 2)
        if (*entry == AT_SYSINFO_EHDR) found = entry[1];
    CHECK(found == getauxval(AT_SYSINFO_EHDR));

    int fd = OK(open("/proc/self/syscall", O_RDONLY));
    unsigned long number, first, second;
    CHECK(read_rest(fd) && sscanf(text, "%lu %lx %lx", &number, &first, &second) == 3);
    CHECK(number == SYS_read && first == fd && second == (size_t)text);

    void *own = &own, *copy;
    CHECK(pread(OK(open("/proc/self/mem", O_RDONLY)), &copy, sizeof copy, (size_t)&own) == sizeof copy && copy == own);

    DIR *files = opendir("/proc/self/map_files");
    CHECK(files);
    *text = 0;
    for (struct dirent *file; (file = readdir(files));) strcat(strcat(text, file->d_name), "\n");
    CHECK(lists(others) && lists(read));
}

int main(void) { heap = malloc(1), maps(), counters(), status(), child(), others(); }
