// Ids, limits, the environment and the descriptor table are as they are bare.
#include "check.h"

#include <dirent.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

int main(void) {
    AGREE(getpid()), AGREE(getppid()), AGREE(getuid()), AGREE(getpgrp()), AGREE(getsid(0));
    CHECK(gettid() == getpid());
    struct utsname system;
    struct sysinfo load;
    struct rusage usage;
    CHECK(!uname(&system) && !sysinfo(&load) && !getrusage(RUSAGE_SELF, &usage));
    agree(&system, sizeof system);
    AGREE((int64_t)load.freeram * load.mem_unit, usage.ru_minflt);
    for (char **variable = environ; *variable; variable++) puts(*variable);
    puts(realpath("/proc/self/exe", NULL));
    DIR *table = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(table));) puts(entry->d_name);
    struct rlimit64 limit;
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        OK(getrlimit64(resource, &limit));
        printf("%ju %ju\n", (uintmax_t)limit.rlim_cur, (uintmax_t)limit.rlim_max);
    }
    OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}));
    for (int fd; (fd = dup(0)) >= 0;) printf("%d\n", fd);
    CHECK(errno == EMFILE);
}
