// test: cc -fexceptions
// Cancelling a blocked thread unwinds through the call and runs its cleanup.
#include "check.h"

#include <sys/socket.h>

static void clean_up(void *text) { puts(text); }

static void *block(void *ends) {
    pthread_cleanup_push(clean_up, "cleaned up");
    put(((int *)ends)[1], "ready");
    read(((int *)ends)[1], &(char){0}, 1);
    pthread_cleanup_pop(0);
    return NULL;
}

int main(void) {
    prepare_unwinder();
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    for (int i = 0; i < 20; i++) {
        pthread_t thread = start(block, ends);
        READS(ends[0], "ready");
        CHECK(!pthread_cancel(thread) && join(thread) == PTHREAD_CANCELED);
    }
}
