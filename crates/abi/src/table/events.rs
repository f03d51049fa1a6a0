//! Waiting for descriptors, time and other threads.

super::calls! {
    ppoll(fds: Update(array(POLL_REQUEST, Given(nfds)), array(POLL_ANSWER, Given(nfds))), nfds: Uint, timeout: InOut(one(TIMESPEC)), mask: Null) => Input, blocks;
    ppoll(fds: Update(array(POLL_REQUEST, Given(nfds)), array(POLL_ANSWER, Given(nfds))), nfds: Uint, timeout: InOut(one(TIMESPEC)), mask: Mask, size: Size) => Input, blocks;
    pselect6(nfds: Int, readfds: InOut(bytes(BitsFor(nfds))), writefds: InOut(bytes(BitsFor(nfds))), exceptfds: InOut(bytes(BitsFor(nfds))), timeout: InOut(one(TIMESPEC)), mask: Mask) => Input, blocks, by(SelectWithMask);
    epoll_create1(flags: Bits) => Input, opens;
    epoll_ctl(epfd: Fd, op: Is(&[EPOLL_CTL_ADD, EPOLL_CTL_MOD]), fd: Fd, event: In(one(EPOLL_REQUEST))) => Input, by(EpollControl);
    epoll_ctl(epfd: Fd, op: Is(&[EPOLL_CTL_DEL]), fd: Fd) => Input;
    epoll_ctl(epfd: Fd, op: Int) => Refused, with(EINVAL, "mvx does not know this operation");
    epoll_pwait(epfd: Fd, events: Out(array(EPOLL_EVENT, Returned(maxevents))), maxevents: Int, timeout: Int, mask: Null) => Input, blocks, by(EpollWait);
    epoll_pwait(epfd: Fd, events: Out(array(EPOLL_EVENT, Returned(maxevents))), maxevents: Int, timeout: Int, mask: Mask, size: Size) => Input, blocks, by(EpollWait);
    epoll_pwait2(epfd: Fd, events: Out(array(EPOLL_EVENT, Returned(maxevents))), maxevents: Int, timeout: In(one(TIMESPEC)), mask: Mask, size: Size) => Input, blocks, by(EpollWait);
    eventfd2(value: Uint, flags: Bits) => Input, opens;
    inotify_init1(flags: Bits) => Input, opens;
    inotify_add_watch(fd: Fd, path: Path, mask: Bits) => Input;
    inotify_rm_watch(fd: Fd, watch: Int) => Input;
    fanotify_init(flags: Bits, open_flags: Flags(OPEN_FLAGS)) => Critical, opens;
    fanotify_mark(fd: Fd, flags: Bits, mask: Offset, dir: Fd, path: Path) => Critical;

    clock_gettime(clock: Named(CLOCKS), time: Out(one(TIMESPEC))) => Input, by(Clock);
    clock_getres(clock: Named(CLOCKS), resolution: Out(one(TIMESPEC))) => Input;
    gettimeofday(time: Out(one(TIMEVAL)), zone: Out(plain(8))) => Input;
    times(buf: Out(one(TMS))) => Input;
    clock_settime(clock: Named(CLOCKS), time: In(one(TIMESPEC))) => Critical;
    settimeofday(time: In(one(TIMEVAL)), zone: In(plain(8))) => Critical;
    adjtimex(buf: Update(one(TIMEX_REQUEST), one(TIMEX))) => Critical, by(AdjustClock);
    clock_adjtime(clock: Named(CLOCKS), buf: Update(one(TIMEX_REQUEST), one(TIMEX))) => Critical, by(AdjustClock);
    nanosleep(duration: In(one(TIMESPEC)), remaining: Remainder(one(TIMESPEC))) => Input, blocks;
    clock_nanosleep(clock: Named(CLOCKS), flags: Has(TIMER_FLAGS, &[TIMER_ABSTIME]), deadline: In(one(TIMESPEC))) => Input, blocks;
    clock_nanosleep(clock: Named(CLOCKS), flags: Bits, duration: In(one(TIMESPEC)), remaining: Remainder(one(TIMESPEC))) => Input, blocks;
    timerfd_create(clock: Named(CLOCKS), flags: Bits) => Input, opens;
    timerfd_settime(fd: Fd, flags: Bits, new: In(one(ITIMERSPEC)), old: Out(one(ITIMERSPEC))) => Input;
    timerfd_gettime(fd: Fd, value: Out(one(ITIMERSPEC))) => Input;

    futex(address: Any, op: Operation(&[FUTEX_WAKE]), count: Int) => Input, by(Futex);
    futex(address: Any, op: Operation(&[FUTEX_WAIT_BITSET]), value: Uint, deadline: In(one(TIMESPEC)), other: Any, bits: Bits) => Input, blocks, by(Futex);
    futex(address: Any, op: Operation(&[FUTEX_WAIT]), value: Uint, timeout: In(one(TIMESPEC))) => Input, blocks, by(Futex);
    futex(address: Any, op: Operation(&[FUTEX_WAKE_BITSET]), count: Int, timeout: Any, other: Any, bits: Bits) => Input, by(Futex);
    futex(address: Any, op: Operation(&[FUTEX_REQUEUE]), count: Int, moved: Int, other: Any) => Input, by(Futex);
    futex(address: Any, op: Operation(&[FUTEX_CMP_REQUEUE, FUTEX_WAKE_OP]), count: Int, other_count: Int, other: Any, value: Uint) => Input, by(Futex);
    futex(address: Any, op: Operation(&[FUTEX_LOCK_PI, FUTEX_LOCK_PI2]), value: Any, deadline: In(one(TIMESPEC))) => Input, blocks, by(Futex);
    futex(address: Any, op: Operation(&[FUTEX_TRYLOCK_PI, FUTEX_UNLOCK_PI])) => Input, by(Futex);
    futex(address: Any, op: Bits) => Refused, because("the kernel would change a second word while other threads run");
    futex_wake(address: Any, mask: Size, count: Int, flags: Bits) => Input, by(Futex);
    futex_wait(address: Any, value: Size, mask: Size, flags: Bits, deadline: In(one(TIMESPEC)), clock: Named(CLOCKS)) => Input, blocks, by(Futex);
    sched_yield() => Input, blocks, by(Yield);
    membarrier(command: Int, flags: Bits) => Local;
}
