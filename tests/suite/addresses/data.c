// Prints an address of every kind of data, which agrees only if all have the same addresses in every variant.
#include "check.h"
#include <dlfcn.h>

static __thread int local = 7;

static void show(const char *what, void *address) {
    printf("%s %p\n", what, address);
    fflush(stdout);
}

static void *show_thread(void *unused) {
    show("stack", &unused), show("TLS", &local), show("errno", &errno), show("thread", (void *)pthread_self());
    CHECK(local++ == 7);
    return NULL;
}

static void on_signal(int signal) { show("signal stack", &signal); }

static void *outlive(void *first) {
    CHECK(join((pthread_t)first) == (void *)7);
    OK(setgid(getgid()));
    return NULL;
}

int main(int count, char **arguments) {
    show("arguments", arguments), show("argument", arguments[0]), show("environment", environ), show("heap", malloc(1));
    show_thread(NULL);
    join(start(show_thread, NULL));
    for (size_t size = PAGE; size <= 8L << 40; size <<= 1)
        show("mapping", OK(mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)));
    OK(sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL));
    handle(SIGUSR1, on_signal, SA_ONSTACK);
    raise(SIGUSR1);
    EXITS(CHILD(local = 7, show_thread(NULL)), 0);
    // libc must still find the first thread: to change its ids, for a new library's TLS, and to be joined.
    CHECK(dlopen("libstdc++.so.6", RTLD_NOW) && local == 8);
    OK(setgid(getgid()));
    start(outlive, (void *)pthread_self());
    pthread_exit((void *)7);
}
