// The divergence happens away from the first thread's `main`.
#include "cases.h"

#include <stdatomic.h>

static void differ(void) { put(1, PICK("stolen\n", "wanted\n")); }

static void early(int argc, char **argv, char **environment) {
    if (!strcmp(argv[1], "in_constructor")) differ();
}
static __typeof__(early) *const before_libraries __attribute__((used, section(".preinit_array"))) = early;

CASE(in_constructor) {}

static void on_signal(int signal) { differ(); }

CASE(in_handler) {
    handle(SIGUSR1, on_signal, 0);
    raise(SIGUSR1);
}

CASE(in_child) { status_of(CHILD(differ())); }
CASE(in_grandchild) { status_of(CHILD(setsid(), in_child())); }

// The variants differ afterwards only if each has executed its own build.
CASE(after_exec) { OK(execve(arguments[0], (char *[]){arguments[0], "in_handler", NULL}, (char *[]){NULL})); }

static void *differ_in_thread(void *unused) {
    differ();
    return NULL;
}

CASE(in_thread) { join(start(differ_in_thread, NULL)); }

static atomic_int released;

static void *spin(void *unused) {
    while (!released) {}
    return NULL;
}

// A thread that spins loses its turn only if it does so in every variant.
CASE(spinning_thread) {
    pthread_t thread = start(spin, NULL);
    if (ROGUE) spin(NULL);
    released = 1;
    join(thread);
}
