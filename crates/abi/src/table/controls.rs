//! `fcntl` and `prctl`, command by command.

super::calls! {
    fcntl(fd: Fd, cmd: Is(&[F_GETFL])) => Input, by(OpenFlags);
    fcntl(fd: Fd, cmd: Is(&[F_GETFD, F_GETOWN, F_GETSIG, F_GETLEASE, F_GETPIPE_SZ, F_GET_SEALS, F_CREATED_QUERY])) => Input;
    fcntl(fd: Fd, cmd: Is(&[F_DUPFD_QUERY]), other: Fd) => Input;
    fcntl(fd: Fd, cmd: Is(&[F_SETFD]), arg: Bits) => Input;
    // It makes the caller the owner of the open file.
    fcntl(fd: Fd, cmd: Is(&[F_NOTIFY]), arg: Bits) => Critical;
    fcntl(fd: Fd, cmd: Is(&[F_SETPIPE_SZ]), arg: Bits) => Output;
    fcntl(fd: Fd, cmd: Is(&[F_SETFL]), flags: Flags(OPEN_FLAGS)) => Output, by(OpenFileState);
    fcntl(fd: Fd, cmd: Is(&[F_DUPFD, F_DUPFD_CLOEXEC]), arg: Int) => Input, opens, by(Duplicate);
    fcntl(fd: Fd, cmd: Is(&[F_SETOWN, F_SETSIG, F_ADD_SEALS]), arg: Int) => Critical;
    fcntl(fd: Fd, cmd: Is(&[F_SETLEASE]), arg: Int) => Critical, by(FileLock);
    fcntl(fd: Fd, cmd: Is(&[F_GETLK]), lock: Update(one(FLOCK_REQUEST), one(FLOCK))) => Input;
    fcntl(fd: Fd, cmd: Is(&[F_SETLK]), lock: In(one(FLOCK_REQUEST))) => Output, by(FileLock);
    fcntl(fd: Fd, cmd: Is(&[F_SETLKW]), lock: In(one(FLOCK_REQUEST))) => Output, blocks, by(FileLock);
    // These read `l_pid` too.
    fcntl(fd: Fd, cmd: Is(&[F_OFD_GETLK]), lock: InOut(one(FLOCK))) => Input;
    fcntl(fd: Fd, cmd: Is(&[F_OFD_SETLK]), lock: In(one(FLOCK))) => Output, by(FileLock);
    fcntl(fd: Fd, cmd: Is(&[F_OFD_SETLKW]), lock: In(one(FLOCK))) => Output, blocks, by(FileLock);
    fcntl(fd: Fd, cmd: Is(&[F_GETOWN_EX, F_GET_RW_HINT]), arg: Out(plain(8))) => Input;
    fcntl(fd: Fd, cmd: Is(&[F_SETOWN_EX, F_SET_RW_HINT]), arg: In(plain(8))) => Critical;
    fcntl(fd: Fd, cmd: Int) => Refused, with(EINVAL, "mvx does not know this command");

    prctl(option: Is(&[PR_GET_DUMPABLE, PR_GET_KEEPCAPS, PR_GET_NO_NEW_PRIVS, PR_GET_SECUREBITS, PR_GET_TIMERSLACK, PR_GET_THP_DISABLE, PR_GET_TIMING, PR_MCE_KILL_GET, PR_GET_IO_FLUSHER])) => Input;
    prctl(option: Is(&[PR_CAPBSET_READ, PR_GET_SPECULATION_CTRL]), arg: Size) => Input;
    prctl(option: Is(&[PR_SET_TIMERSLACK, PR_SET_TIMING]), arg: Size) => Input;
    prctl(option: Is(&[PR_GET_PDEATHSIG, PR_GET_CHILD_SUBREAPER]), arg: Out(INT)) => Input;
    prctl(option: Is(&[PR_GET_NAME]), name: Out(plain(16))) => Input;
    prctl(option: Is(&[PR_SET_NAME]), name: Text(15)) => Output;
    prctl(option: Is(&[PR_SET_DUMPABLE, PR_SET_KEEPCAPS, PR_SET_NO_NEW_PRIVS, PR_SET_SECUREBITS, PR_CAPBSET_DROP]), arg: Size) => Critical, repeated;
    prctl(option: Is(&[PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, PR_SET_PTRACER, PR_SET_IO_FLUSHER]), arg: Size) => Critical;
    prctl(option: Is(&[PR_CAP_AMBIENT, PR_SET_SPECULATION_CTRL, PR_MCE_KILL]), operation: Size, arg: Size) => Critical, repeated;
    prctl(option: Is(&[PR_SET_THP_DISABLE, PR_SET_VMA])) => Local;
    prctl(option: Is(&[PR_GET_SECCOMP])) => Local, by(SeccompMode);
    prctl(option: Is(&[PR_SET_SECCOMP]), mode: Is(&[SECCOMP_MODE_FILTER]), filter: InThrough(FILTER_PROGRAM, 8)) => Critical, gated, by(Seccomp);
    prctl(option: Is(&[PR_SET_SECCOMP]), mode: Int) => Critical, gated, by(Seccomp);
    prctl(option: Is(&[PR_SET_SYSCALL_USER_DISPATCH, PR_SET_TSC, PR_SET_MM])) => Refused, with(EINVAL, "it could blind the monitor");
    prctl(option: Int) => Refused, with(EINVAL, "mvx does not know this option");
}
