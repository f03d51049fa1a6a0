// Starts as on a kernel whose rseq feature size is 33. A resolver sets that up, since it runs before the shim.
#include "check.h"
#include <sys/rseq.h>

enum { FEATURE_SIZE = 33 };

static int is_set_up;

static struct rseq *area(void) { return (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset); }

static void nothing(void) {}

static void *resolve(void) {
    volatile unsigned *size = (unsigned *)&__rseq_size;
    is_set_up = !syscall(SYS_rseq, area(), *size < 32 ? 32 : *size, RSEQ_FLAG_UNREGISTER, RSEQ_SIG) &&
                !syscall(SYS_rseq, area(), FEATURE_SIZE, 0, RSEQ_SIG) &&
                !syscall(SYS_mprotect, (uintptr_t)size & -PAGE, PAGE, PROT_READ | PROT_WRITE);
    if (is_set_up) *size = FEATURE_SIZE;
    return nothing;
}

void resolved(void) __attribute__((ifunc("resolve")));

static void *tell_processor(void *unused) { return AGREE(sched_getcpu()), NULL; }

int main(void) {
    resolved();
    CHECK(is_set_up);
    tell_processor(NULL);
    join(start(tell_processor, NULL));
}
