// Writes seccomp filters.
#pragma once

#include "check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(verdict) BPF_STMT(BPF_RET, verdict)
#define ON(value, verdict) BPF_JUMP(BPF_JMP | BPF_JEQ, value, 0, 1), RETURN(verdict)
#define ALLOW(call) ON(SYS_##call, SECCOMP_RET_ALLOW)

// Adds a filter of these instructions; the value is the call's result.
#define FILTER_WITH(flags, ...)                                                                                       \
    ({                                                                                                                \
        struct sock_filter filter_[] = {__VA_ARGS__};                                                                 \
        OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));                                                                   \
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){COUNT(filter_), filter_});          \
    })
#define FILTER(...) OK(FILTER_WITH(0, __VA_ARGS__))
// Gives one call a verdict, and allows the rest.
#define ONLY(call, verdict) FILTER(LOAD(nr), ON(SYS_##call, verdict), RETURN(SECCOMP_RET_ALLOW))
