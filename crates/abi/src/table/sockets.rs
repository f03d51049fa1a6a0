//! Sockets, and the other ways in which processes exchange messages.

super::calls! {
    socket(domain: Named(FAMILIES), kind: Bits, protocol: Int) => Input, opens;
    socketpair(domain: Named(FAMILIES), kind: Bits, protocol: Int, fds: Out(plain(8))) => Input, by(MakePair);
    bind(fd: Fd, addr: Address(addrlen), addrlen: Int) => Critical;
    connect(fd: Fd, addr: Address(addrlen), addrlen: Int) => Critical, blocks;
    listen(fd: Fd, backlog: Int) => Critical;
    accept4(fd: Fd, addr: Out(bytes(Pointed(addrlen))), addrlen: InOut(INT), flags: Bits) => Input, blocks, opens;
    shutdown(fd: Fd, how: Int) => Output;
    getsockname(fd: Fd, addr: Out(bytes(Pointed(addrlen))), addrlen: InOut(INT)) => Input;
    getpeername(fd: Fd, addr: Out(bytes(Pointed(addrlen))), addrlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Int, optname: Int, optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    setsockopt(fd: Fd, level: Is(&[SOL_SOCKET]), optname: Is(&[SO_ATTACH_FILTER, SO_ATTACH_REUSEPORT_CBPF]), optval: InThrough(FILTER_PROGRAM, 8), optlen: Int) => Critical;
    setsockopt(fd: Fd, level: Is(&[SOL_SOCKET]), optname: Is(&[SO_RCVTIMEO, SO_SNDTIMEO]), optval: In(bytes(Given(optlen))), optlen: Int) => Output, by(OpenFileState);
    // What servers set for each connection. As output, these can join the held queue.
    setsockopt(fd: Fd, level: Is(&[SOL_SOCKET]), optname: Is(&[SO_KEEPALIVE, SO_LINGER, SO_SNDBUF, SO_RCVBUF]), optval: In(bytes(Given(optlen))), optlen: Int) => Output;
    setsockopt(fd: Fd, level: Is(&[SOL_TCP]), optname: Is(&[TCP_NODELAY, TCP_CORK, TCP_QUICKACK, TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT, TCP_USER_TIMEOUT, TCP_NOTSENT_LOWAT]), optval: In(bytes(Given(optlen))), optlen: Int) => Output;
    setsockopt(fd: Fd, level: Is(&[SOL_IP]), optname: Is(&[IP_TOS]), optval: In(bytes(Given(optlen))), optlen: Int) => Output;
    setsockopt(fd: Fd, level: Int, optname: Int, optval: In(bytes(Given(optlen))), optlen: Int) => Critical;
    sendto(fd: Fd, buf: In(bytes(Given(count))), count: Size, flags: Flags(MESSAGE_FLAGS), addr: Null) => Output, blocks;
    sendto(fd: Fd, buf: In(bytes(Given(count))), count: Size, flags: Flags(MESSAGE_FLAGS), addr: Address(addrlen), addrlen: Int) => Output, blocks;
    sendmsg(fd: Fd, msg: Send(None), flags: Flags(MESSAGE_FLAGS)) => Output, blocks, by(PassDescriptors);
    sendmmsg(fd: Fd, msgs: Send(Some(count)), count: Uint, flags: Flags(MESSAGE_FLAGS)) => Output, blocks, by(PassDescriptors);
    recvfrom(fd: Fd, buf: Out(bytes(Returned(count))), count: Size, flags: Flags(MESSAGE_FLAGS), addr: Null) => Input, blocks;
    recvfrom(fd: Fd, buf: Out(bytes(Returned(count))), count: Size, flags: Flags(MESSAGE_FLAGS), addr: Out(bytes(Pointed(addrlen))), addrlen: InOut(INT)) => Input, blocks;
    recvmsg(fd: Fd, msg: Receive(None), flags: Flags(MESSAGE_FLAGS)) => Input, blocks, by(PassDescriptors);
    recvmmsg(fd: Fd, msgs: Receive(Some(count)), count: Uint, flags: Flags(MESSAGE_FLAGS), timeout: InOut(one(TIMESPEC))) => Input, blocks, by(PassDescriptors);

    mq_open(name: Path, flags: Has(OPEN_FLAGS, &[O_CREAT]), mode: Mode, attr: In(one(MQ_SIZES))) => Critical, opens;
    mq_open(name: Path, flags: Flags(OPEN_FLAGS)) => Critical, opens;
    mq_unlink(name: Path) => Critical;
    mq_timedsend(fd: Fd, buf: In(bytes(Given(count))), count: Size, priority: Uint, deadline: In(one(TIMESPEC))) => Output, blocks;
    mq_timedreceive(fd: Fd, buf: Out(bytes(Returned(count))), count: Size, priority: Out(INT), deadline: In(one(TIMESPEC))) => Input, blocks;
    mq_getsetattr(fd: Fd, new: Null, old: Out(one(MQ_ATTR))) => Input;
    mq_getsetattr(fd: Fd, new: In(one(MQ_FLAGS)), old: Out(one(MQ_ATTR))) => Output;
    mq_notify(fd: Fd, event: In(one(SIGEVENT))) => Critical, by(SignalEvent);

    msgget(key: Int, flags: Mode) => Critical;
    msgsnd(id: Int, buf: In(bytes(AfterWord(count))), count: Size, flags: Bits) => Output, blocks;
    msgrcv(id: Int, buf: Out(bytes(ReturnedAfterWord(count))), count: Size, kind: Long, flags: Bits) => Input, blocks;
    msgctl(id: Int, cmd: Is(&[IPC_STAT]), buf: Out(one(MSQID_DS))) => Input;
    msgctl(id: Int, cmd: Is(&[IPC_SET]), buf: In(one(MSQID_REQUEST))) => Critical;
    msgctl(id: Int, cmd: Is(&[IPC_RMID])) => Critical;
    msgctl(id: Int, cmd: Int) => Refused, with(EINVAL, "mvx does not know this command");
    semget(key: Int, count: Int, flags: Mode) => Critical;
    semtimedop(id: Int, operations: In(array(SEMBUF, Given(count))), count: Uint, timeout: In(one(TIMESPEC))) => Output, blocks;
    semctl(id: Int, index: Int, cmd: Is(&[GETPID, GETVAL, GETNCNT, GETZCNT])) => Input;
    semctl(id: Int, index: Int, cmd: Is(&[SETVAL]), value: Int) => Output;
    semctl(id: Int, index: Any, cmd: Is(&[GETALL]), values: Out(each(2, Given(count))), count: Uint) => Input, by(AllSemaphores);
    semctl(id: Int, index: Any, cmd: Is(&[SETALL]), values: In(each(2, Given(count))), count: Uint) => Output, by(AllSemaphores);
    semctl(id: Int, index: Any, cmd: Is(&[IPC_STAT]), buf: Out(one(SEMID_DS))) => Input;
    semctl(id: Int, index: Any, cmd: Is(&[IPC_SET]), buf: In(one(IPC_OWNER))) => Critical;
    semctl(id: Int, index: Any, cmd: Is(&[IPC_RMID])) => Critical;
    semctl(id: Int, index: Any, cmd: Int) => Refused, with(EINVAL, "mvx does not know this command");
}
