//! Sockets, and the other ways in which processes exchange messages.

use super::refused::UNSEEN;

super::calls! {
    socket(domain: Is(&[AF_INET, AF_INET6]), kind: Bits, protocol: Is(&[IPPROTO_L2TP])) => Refused, with(EPROTONOSUPPORT, "its addresses have a field where the family has padding");
    socket(domain: Is(&[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK]), kind: Bits, protocol: Int) => Input, opens;
    socket(domain: Is(&[AF_XDP, AF_RDS])) => Refused, with(EAFNOSUPPORT, UNSEEN);
    socket(domain: Named(FAMILIES), kind: Bits, protocol: Int) => Critical, opens;
    socketpair(domain: Is(&[AF_UNIX]), kind: Bits, protocol: Int, fds: Out(plain(8))) => Input, by(MakePair);
    socketpair(domain: Named(FAMILIES), kind: Bits, protocol: Int, fds: Out(plain(8))) => Critical, by(MakePair);
    bind(fd: Fd, addr: Address(addrlen), addrlen: Int) => Critical;
    connect(fd: Fd, addr: Address(addrlen), addrlen: Int) => Critical, blocks;
    listen(fd: Fd, backlog: Int) => Critical;
    accept4(fd: Fd, addr: Out(bytes(Pointed(addrlen))), addrlen: InOut(INT), flags: Bits) => Input, blocks, opens;
    shutdown(fd: Fd, how: Int) => Output;
    getsockname(fd: Fd, addr: Out(bytes(Pointed(addrlen))), addrlen: InOut(INT)) => Input;
    getpeername(fd: Fd, addr: Out(bytes(Pointed(addrlen))), addrlen: InOut(INT)) => Input;
    sendto(fd: Fd, buf: In(bytes(Given(count))), count: Size, flags: Flags(MESSAGE_FLAGS), addr: Null) => Output, blocks;
    sendto(fd: Fd, buf: In(bytes(Given(count))), count: Size, flags: Flags(MESSAGE_FLAGS), addr: Address(addrlen), addrlen: Int) => Output, blocks;
    sendmsg(fd: Fd, msg: Send(None), flags: Flags(MESSAGE_FLAGS)) => Output, blocks, by(PassDescriptors);
    sendmmsg(fd: Fd, msgs: Send(Some(count)), count: Uint, flags: Flags(MESSAGE_FLAGS)) => Output, blocks, by(PassDescriptors);
    recvfrom(fd: Fd, buf: Out(bytes(Returned(count))), count: Size, flags: Has(MESSAGE_FLAGS, &[MSG_TRUNC]), addr: Null) => Input, blocks, by(Discard);
    recvfrom(fd: Fd, buf: Out(bytes(Returned(count))), count: Size, flags: Has(MESSAGE_FLAGS, &[MSG_TRUNC]), addr: Out(bytes(Pointed(addrlen))), addrlen: InOut(INT)) => Input, blocks, by(Discard);
    recvfrom(fd: Fd, buf: Out(bytes(Returned(count))), count: Size, flags: Flags(MESSAGE_FLAGS), addr: Null) => Input, blocks;
    recvfrom(fd: Fd, buf: Out(bytes(Returned(count))), count: Size, flags: Flags(MESSAGE_FLAGS), addr: Out(bytes(Pointed(addrlen))), addrlen: InOut(INT)) => Input, blocks;
    recvmsg(fd: Fd, msg: Receive(None), flags: Flags(MESSAGE_FLAGS)) => Input, blocks, by(PassDescriptors);
    recvmmsg(fd: Fd, msgs: Receive(Some(count)), count: Uint, flags: Flags(MESSAGE_FLAGS), timeout: InOut(one(TIMESPEC))) => Input, blocks, by(ReceiveMany);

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
    msgctl(id: Int, cmd: Is(&[IPC_STAT, MSG_STAT, MSG_STAT_ANY]), buf: Out(one(MSQID_DS))) => Input;
    msgctl(id: Int, cmd: Is(&[IPC_INFO, MSG_INFO]), buf: Out(one(MSG_LIMITS))) => Input;
    msgctl(id: Int, cmd: Is(&[IPC_SET]), buf: In(one(MSQID_REQUEST))) => Critical;
    msgctl(id: Int, cmd: Is(&[IPC_RMID])) => Critical;
    msgctl(id: Int, cmd: Int) => Refused, with(EINVAL, "mvx does not know this command");
    semget(key: Int, count: Int, flags: Mode) => Critical;
    semtimedop(id: Int, operations: In(array(SEMBUF, Given(count))), count: Uint, timeout: In(one(TIMESPEC))) => Output, blocks;
    semctl(id: Int, index: Int, cmd: Is(&[GETPID, GETVAL, GETNCNT, GETZCNT])) => Input;
    semctl(id: Int, index: Int, cmd: Is(&[SETVAL]), value: Int) => Output;
    semctl(id: Int, index: Any, cmd: Is(&[GETALL]), values: Out(each(2, Given(count))), count: Uint) => Input, by(AllSemaphores);
    semctl(id: Int, index: Any, cmd: Is(&[SETALL]), values: In(each(2, Given(count))), count: Uint) => Output, by(AllSemaphores);
    semctl(id: Int, index: Any, cmd: Is(&[IPC_STAT, SEM_STAT, SEM_STAT_ANY]), buf: Out(one(SEMID_DS))) => Input;
    semctl(id: Int, index: Any, cmd: Is(&[IPC_INFO, SEM_INFO]), buf: Out(one(SEM_LIMITS))) => Input;
    semctl(id: Int, index: Any, cmd: Is(&[IPC_SET]), buf: In(one(IPC_OWNER))) => Critical;
    semctl(id: Int, index: Any, cmd: Is(&[IPC_RMID])) => Critical;
    semctl(id: Int, index: Any, cmd: Int) => Refused, with(EINVAL, "mvx does not know this command");
}
