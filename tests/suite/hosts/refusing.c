// Runs a command on a host that refuses something: refusing RULE COMMAND...
#include "check.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/personality.h>
#include <sys/prctl.h>

// Call `number` fails with `error` for the first arguments `one` and `other` if `listed`, and else for all but those.
static void refuse(int number, int error, int listed, uint32_t one, uint32_t other) {
    uint32_t fail = SECCOMP_RET_ERRNO | error;
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, number, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, one, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, other, 1, 0),
        BPF_STMT(BPF_RET, listed ? SECCOMP_RET_ALLOW : fail),
        BPF_STMT(BPF_RET, listed ? fail : SECCOMP_RET_ALLOW),
    };
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(filter), filter}));
}

int main(int count, char **words) {
    uint32_t query = -1, current = personality(query);
    // systemd's LockPersonality= allows only the present value; Docker's profile also allows the query.
    if (!strcmp(words[1], "locked_personality")) refuse(SYS_personality, EPERM, 0, current, current);
    else if (!strcmp(words[1], "docker_personality")) refuse(SYS_personality, EPERM, 0, PER_LINUX, query);
    // As RestrictSUIDSGID= does. No descriptor is -1.
    else if (!strcmp(words[1], "openat2")) refuse(SYS_openat2, ENOSYS, 0, -1, -1);
    else if (!strcmp(words[1], "ptrace")) refuse(SYS_ptrace, EPERM, 0, -1, -1);
    // As a kernel without CONFIG_CHECKPOINT_RESTORE does.
    else if (!strcmp(words[1], "tid_address")) refuse(SYS_prctl, EINVAL, 1, PR_GET_TID_ADDRESS, PR_GET_TID_ADDRESS);
    else CHECK(!strcmp(words[1], "nothing"));
    OK(execvp(words[2], words + 2));
}
