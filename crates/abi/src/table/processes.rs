//! Processes and threads: their life, ids, limits and scheduling.

super::calls! {
    clone(flags: Flags(CLONE_FLAGS), stack: Any, parent_tid: Any, child_tid: Any, tls: Any) => Critical, gated, by(Clone);
    clone3() => Local, by(Absent);
    execve(path: Path, argv: Texts, envp: Texts) => Critical, gated, by(Exec);
    execveat(dir: Fd, path: Path, argv: Texts, envp: Texts, flags: Flags(AT_FLAGS)) => Critical, gated, by(Exec);
    exit(status: Int) => Critical, by(ExitThread);
    exit_group(status: Int) => Critical, by(ExitProcess);
    wait4(pid: Int, status: Out(INT), options: Bits, usage: Out(one(RUSAGE))) => Input, blocks, may_find_nothing;
    waitid(kind: Int, id: Int, info: Update(NOTHING, one(SIGINFO_WAITED)), options: Bits, usage: Out(one(RUSAGE))) => Input, blocks;
    set_tid_address(address: Any) => Local, by(TidAddress);
    set_robust_list(head: Any, size: Size) => Local, by(RobustList);
    get_robust_list(pid: Int, head: Any, size: Any) => Local, by(RobustList);
    // With it the kernel would tell each variant its own processor, without a call.
    rseq() => Local, by(Absent);
    arch_prctl(operation: Int, address: Any) => Local, by(ArchControl);
    personality(persona: Uint) => Critical, by(Personality);
    unshare(flags: Has(CLONE_FLAGS, &[CLONE_FILES])) => Critical, gated, by(UnshareFiles);
    unshare(flags: Flags(CLONE_FLAGS)) => Critical, gated;
    setns(fd: Fd, kind: Flags(CLONE_FLAGS)) => Critical, gated;
    pidfd_open(pid: Int, flags: Bits) => Input, opens;
    process_mrelease(fd: Fd, flags: Bits) => Critical;

    getpid() => Input;
    getppid() => Input, by(ParentId);
    gettid() => Input;
    getpgid(pid: Int) => Input;
    getsid(pid: Int) => Input;
    setpgid(pid: Int, pgid: Int) => Critical;
    setsid() => Critical;
    getuid() => Input;
    geteuid() => Input;
    getgid() => Input;
    getegid() => Input;
    getresuid(ruid: Out(INT), euid: Out(INT), suid: Out(INT)) => Input;
    getresgid(rgid: Out(INT), egid: Out(INT), sgid: Out(INT)) => Input;
    getgroups(size: Int, list: Out(each(4, Returned(size)))) => Input;
    setuid(uid: Int) => Critical, gated, repeated;
    setgid(gid: Int) => Critical, gated, repeated;
    setreuid(ruid: Int, euid: Int) => Critical, gated, repeated;
    setregid(rgid: Int, egid: Int) => Critical, gated, repeated;
    setresuid(ruid: Int, euid: Int, suid: Int) => Critical, gated, repeated;
    setresgid(rgid: Int, egid: Int, sgid: Int) => Critical, gated, repeated;
    setfsuid(uid: Int) => Critical, gated, repeated;
    setfsgid(gid: Int) => Critical, gated, repeated;
    setgroups(size: Int, list: In(each(4, Given(size)))) => Critical, gated, repeated;
    // This only asks for the version, and the rest of the header is not read.
    capget(header: InOut(INT), data: Null) => Input;
    capget(header: InOut(one(CAP_HEADER)), data: Out(each(12, Given(sets))), sets: Uint) => Input, by(Capabilities);
    capset(header: InOut(one(CAP_HEADER)), data: In(each(12, Given(sets))), sets: Uint) => Critical, gated, repeated, by(Capabilities);

    prlimit64(pid: Int, resource: Named(LIMITS), new: Null, old: Out(one(RLIMIT))) => Input, by(Limit);
    prlimit64(pid: Int, resource: Named(LIMITS), new: In(one(RLIMIT)), old: Out(one(RLIMIT))) => Critical, by(Limit);
    getrusage(who: Int, usage: Out(one(RUSAGE))) => Input;
    getcpu(cpu: Out(INT), node: Out(INT)) => Input;
    getpriority(which: Int, who: Int) => Input;
    setpriority(which: Int, who: Int, priority: Int) => Critical, repeated;
    ioprio_get(which: Int, who: Int) => Input;
    ioprio_set(which: Int, who: Int, priority: Int) => Critical, repeated;
    sched_getaffinity(pid: Int, size: Uint, mask: Out(bytes(Returned(size)))) => Input;
    sched_setaffinity(pid: Int, size: Uint, mask: In(bytes(Given(size)))) => Critical, repeated;
    sched_getparam(pid: Int, param: Out(INT)) => Input;
    sched_setparam(pid: Int, param: In(INT)) => Critical, repeated;
    sched_getscheduler(pid: Int) => Input;
    sched_setscheduler(pid: Int, policy: Int, param: In(INT)) => Critical, repeated;
    sched_getattr(pid: Int, attr: Out(bytes(Given(size))), size: Uint, flags: Bits) => Input;
    // With `E2BIG` the kernel writes the size that it knows.
    sched_setattr(pid: Int, attr: Update(bytes(Stated(attr, 48)), INT), flags: Bits) => Critical, repeated;
    sched_get_priority_max(policy: Int) => Input;
    sched_get_priority_min(policy: Int) => Input;
    sched_rr_get_interval(pid: Int, interval: Out(one(TIMESPEC))) => Input;
}
