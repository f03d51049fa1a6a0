// Clocks and random bytes, through the vDSO too, are the same in every variant.
#include "check.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <sys/time.h>
#include <sys/times.h>

int main(void) {
    for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_BOOTTIME; clock++) {
        struct timespec *now = guarded(sizeof *now);
        OK(clock_gettime(clock, now));
        RECEIVED_STRUCT(now, now->tv_sec, now->tv_nsec);
    }
    struct timeval day;
    struct tms spent;
    OK(gettimeofday(&day, NULL));
    CHECK(labs(time(NULL) - day.tv_sec) < 100);
    // The count of ticks wraps where it is narrow.
    clock_t ticks = times(&spent);
    AGREE_WHOLE(ticks);
    AGREE((uint32_t)ticks, spent.tms_utime, spent.tms_stime, spent.tms_cutime, spent.tms_cstime);
    AGREE(day.tv_sec, day.tv_usec), AGREE(sched_getcpu()), AGREE(arc4random());
    agree((void *)getauxval(AT_RANDOM), 16);
    char *bytes = guarded(32);
    CHECK(getrandom(bytes, 32, 0) == 32 && !untouched(bytes, 32));
    RECEIVED(bytes, 32);
    RECEIVED(bytes, OK(read(OK(open("/dev/urandom", O_RDONLY)), bytes, 32)));

    #if defined __x86_64__ && SAME_LAYOUT
    // The trap of this instruction gives way to a patch after some thousand calls.
    for (int i = 0; i < 10; i++) {
        AGREE(__builtin_ia32_rdtsc());
        for (int j = 0; j < 1000; j++) time(NULL);
    }
#endif

    // Only newer kernels have this entry. Refusing to describe its state is fine: callers then make the real call.
    long (*fast)(void *, size_t, unsigned, void *, size_t) =
        dlsym(dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD), "__vdso_getrandom");
    struct { unsigned size, protection, flags, reserved[13]; } state;
    if (fast && !fast(NULL, 0, 0, &state, ~0UL)) {
        CHECK(fast(bytes, 32, 0, OK(mmap(NULL, PAGE, state.protection, state.flags, -1, 0)), state.size) == 32);
        RECEIVED(bytes, 32);
    }
}
