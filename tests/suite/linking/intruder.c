// A user who runs a setuid program, and tries to get code into it: intruder CASE PROGRAM ARGUMENT...
#include "../../guarded/guarded.h"

static long (*shims_call)(long, const long[6]);
#define RAW(number, ...) shims_call(number, (const long[6]){__VA_ARGS__})

// Runs beside the shim, which does not know of it. Puts another file in the place of each descriptor for the shim.
static int swap_image(void *unused) {
    static char path[] = "/proc/self/fd/0", target[64];
    for (long fake = RAW(SYS_openat, AT_FDCWD, (long)"/bin/true", O_RDONLY);;) {
        for (char digit = '3'; digit <= '9'; digit++) {
            path[sizeof path - 2] = digit;
            if (RAW(SYS_readlinkat, AT_FDCWD, (long)path, (long)target, sizeof target) > 13 && !memcmp(target, "/memfd:libmvx", 13))
                RAW(SYS_dup3, fake, digit - '0', 0);
        }
    }
    return 0;
}

int main(int count, char **arguments) {
    if (!strcmp(arguments[1], "swap_image")) {
        static long stack[4096] __attribute__((aligned(16)));
        shims_call = (void *)find_mapping("r-x", " 00:00 0 ").start;
        // The child returns from the shim's function to the address on its new stack.
        stack[4000] = (long)swap_image;
        RAW(SYS_clone, CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD, (long)&stack[4000]);
    } else {
        char go;
        dprintf(1, "%d\n", getpid());
        CHECK(read(0, &go, 1) == 1);
    }
    OK(execv(arguments[2], arguments + 2));
}
