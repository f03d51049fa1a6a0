// A program's own Landlock rules hold, across fork and exec.
#include "check.h"

#include <linux/landlock.h>
#include <sys/prctl.h>

static void allow(int ruleset, const char *path, uint64_t access) {
    struct landlock_path_beneath_attr rule = {access, OK(open(path, O_PATH))};
    OK(syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0));
    close(rule.parent_fd);
}

static void expect_confined(void) {
    READS(OK(open("open/file", O_RDONLY)), "public");
    FAILS(open("secret", O_RDONLY), EACCES);
    FAILS(open("open/file", O_WRONLY), EACCES);
}

int main(int count, char **arguments) {
    if (count > 1) return expect_confined(), 0;
    CHECK(!mkdir("open", 0755) && !close(create("open/file", "public")) && !close(create("secret", "secret")));
    CHECK(syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) >= 1);
    uint64_t handled = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE;
    int ruleset = OK(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0));
    const char *readable[] = {"open", "/usr", arguments[0]};
    for (size_t i = 0; i < COUNT(readable); i++) allow(ruleset, readable[i], LANDLOCK_ACCESS_FS_READ_FILE);
    allow(ruleset, "/dev/null", handled);
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !syscall(SYS_landlock_restrict_self, ruleset, 0) && !close(ruleset));
    expect_confined();
    EXITS(CHILD(expect_confined(); OK(execl(arguments[0], arguments[0], "again", NULL))), 0);
}
