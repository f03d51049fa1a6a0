//! Signals, and the timers that raise them.

super::calls! {
    rt_sigaction(signal: Named(SIGNALS), new: In(one(SIGACTION)), old: Any, size: Size) => Input, by(SignalAction);
    rt_sigprocmask(how: Any, new: Null, old: Any, size: Size) => Input, by(SignalMask);
    rt_sigprocmask(how: Int, new: In(SIGNAL_SET), old: Any, size: Size) => Input, by(SignalMask);
    rt_sigreturn() => Input, by(SignalReturn);
    sigaltstack(new: Any, old: Any) => Local, by(SignalStack);
    rt_sigpending(set: Out(bytes(Given(size))), size: Size) => Input, by(SignalsPending);
    rt_sigsuspend(mask: Mask, size: Size) => Input, blocks;
    rt_sigtimedwait(set: In(SIGNAL_SET), info: Out(SIGINFO), timeout: In(one(TIMESPEC)), size: Size) => Input, blocks, by(SignalWait);
    signalfd4(fd: Fd, mask: In(SIGNAL_SET), size: Size, flags: Bits) => Input, opens, by(SignalDescriptor);

    kill(pid: Int, signal: Named(SIGNALS)) => Critical;
    tkill(tid: Int, signal: Named(SIGNALS)) => Critical;
    tgkill(pid: Int, tid: Int, signal: Named(SIGNALS)) => Critical;
    rt_sigqueueinfo(pid: Int, signal: Named(SIGNALS), info: In(SIGINFO)) => Critical, by(SignalQueue);
    rt_tgsigqueueinfo(pid: Int, tid: Int, signal: Named(SIGNALS), info: In(SIGINFO)) => Critical, by(SignalQueue);
    pidfd_send_signal(fd: Fd, signal: Named(SIGNALS), info: In(SIGINFO), flags: Bits) => Critical, by(SignalQueue);

    getitimer(which: Int, value: Out(one(ITIMERVAL))) => Input;
    setitimer(which: Int, new: In(one(ITIMERVAL)), old: Out(one(ITIMERVAL))) => Input;
    timer_create(clock: Named(CLOCKS), event: In(one(SIGEVENT)), timer: Out(INT)) => Input, by(SignalEvent);
    timer_settime(timer: Int, flags: Bits, new: In(one(ITIMERSPEC)), old: Out(one(ITIMERSPEC))) => Input;
    timer_gettime(timer: Int, value: Out(one(ITIMERSPEC))) => Input;
    timer_getoverrun(timer: Int) => Input;
    timer_delete(timer: Int) => Input, by(DeleteTimer);
}
