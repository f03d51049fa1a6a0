//! Files, directories and descriptors.

use super::exchanges::{Exchange, Length, answered};
use crate::generated::constants::EOVERFLOW;
use crate::generated::structs::{FILE_HANDLE_ROOM, NO_FIELDS};

const NEW_HANDLE: &Exchange = &answered(FILE_HANDLE_ROOM).filling("handle_bytes", 1).also_with(EOVERFLOW);

/// The bytes of a call that fails otherwise stay each variant's own.
const fn mount_id(size: usize) -> Exchange {
    answered(NO_FIELDS).with_list(Length::Bytes(size), Length::Bytes(size)).also_with(EOVERFLOW)
}

super::calls! {
    openat(dir: Fd, path: Path, flags: Has(OPEN_FLAGS, &[O_CREAT, __O_TMPFILE]), mode: Mode) => Critical, blocks, opens, by(Open);
    openat(dir: Fd, path: Path, flags: Has(OPEN_FLAGS, &[O_WRONLY, O_RDWR, O_TRUNC])) => Critical, blocks, opens, by(Open);
    openat(dir: Fd, path: Path, flags: Flags(OPEN_FLAGS)) => Input, blocks, opens, by(Open);
    openat2(dir: Fd, path: Path, how: In(bytes(Given(size))), size: Size) => Critical, blocks, opens, by(OpenAsDescribed);
    name_to_handle_at(dir: Fd, path: Path, handle: InPlace(NEW_HANDLE), mount: InPlace(&mount_id(8)), flags: Has(HANDLE_FLAGS, &[AT_HANDLE_MNT_ID_UNIQUE])) => Input;
    name_to_handle_at(dir: Fd, path: Path, handle: InPlace(NEW_HANDLE), mount: InPlace(&mount_id(4)), flags: Bits) => Input;
    open_by_handle_at(mount: Fd, handle: Any, flags: Has(OPEN_FLAGS, &[O_TRUNC])) => Refused, with(EPERM, "the followers' copies of a mapped file would not shrink with it");
    open_by_handle_at(mount: Fd, handle: InPlace(&given(FILE_HANDLE).reading("handle_bytes", 1)), flags: Flags(OPEN_FLAGS)) => Critical, blocks, opens;
    memfd_create(name: Text(250), flags: Bits) => Input, opens;
    close(fd: Fd) => Output, by(Close);
    close_range(first: Uint, last: Uint, flags: Bits) => Output, by(CloseRange);
    dup(fd: Fd) => Input, opens, by(Duplicate);
    dup3(fd: Fd, newfd: Int, flags: Flags(OPEN_FLAGS)) => Output, opens, by(DuplicateOnto);
    pipe2(fds: Out(plain(8)), flags: Flags(OPEN_FLAGS)) => Input, by(MakePair);

    read(fd: Fd, buf: Out(bytes(Returned(count))), count: Size) => Input, blocks, by(Read);
    pread64(fd: Fd, buf: Out(bytes(Returned(count))), count: Size, offset: Offset) => Input;
    readv(fd: Fd, iov: Scatter(iovcnt), iovcnt: Int) => Input, blocks;
    preadv(fd: Fd, iov: Scatter(iovcnt), iovcnt: Int, offset: Offset) => Input;
    preadv2(fd: Fd, iov: Scatter(iovcnt), iovcnt: Int, offset: Offset, high: Any, flags: Bits) => Input, blocks;
    write(fd: Fd, buf: In(bytes(Given(count))), count: Size) => Output, blocks, by(WriteFile);
    pwrite64(fd: Fd, buf: In(bytes(Given(count))), count: Size, offset: Offset) => Output, by(WriteFile);
    writev(fd: Fd, iov: Gather(iovcnt), iovcnt: Int) => Output, blocks, by(WriteFile);
    pwritev(fd: Fd, iov: Gather(iovcnt), iovcnt: Int, offset: Offset) => Output, by(WriteFile);
    pwritev2(fd: Fd, iov: Gather(iovcnt), iovcnt: Int, offset: Offset, high: Any, flags: Bits) => Output, blocks, by(WriteFile);
    sendfile(out_fd: Fd, in_fd: Fd, offset: InOut(INT64), count: Size) => Output, blocks, by(WriteFile);
    splice(in_fd: Fd, in_offset: InOut(INT64), out_fd: Fd, out_offset: InOut(INT64), count: Size, flags: Bits) => Output, blocks, by(WriteFile);
    copy_file_range(in_fd: Fd, in_offset: InOut(INT64), out_fd: Fd, out_offset: InOut(INT64), count: Size, flags: Bits) => Output, by(WriteFile);
    tee(in_fd: Fd, out_fd: Fd, count: Size, flags: Bits) => Output, blocks;
    vmsplice(fd: Fd, iov: Any, iovcnt: Size, flags: Bits) => Output, by(Emulated);
    lseek(fd: Fd, offset: Offset, whence: Named(WHENCE)) => Output, by(OpenFileState);
    ftruncate(fd: Fd, length: Offset) => Critical, by(WriteFile);
    truncate(path: Path, length: Offset) => Critical, by(Truncate);
    fallocate(fd: Fd, mode: Bits, offset: Offset, length: Offset) => Critical, by(WriteFile);
    flock(fd: Fd, operation: Bits) => Output, blocks, by(FileLock);
    fsync(fd: Fd) => Output, blocks;
    fdatasync(fd: Fd) => Output, blocks;
    sync() => Output, blocks;
    syncfs(fd: Fd) => Output, blocks;
    sync_file_range(fd: Fd, offset: Offset, length: Offset, flags: Bits) => Output, blocks;
    fadvise64(fd: Fd, offset: Offset, length: Offset, advice: Is(FILE_ADVICE.constants)) => Input;
    fadvise64(fd: Fd, offset: Offset, length: Offset, advice: Int) => Refused, with(EINVAL, "mvx does not know this advice");
    readahead(fd: Fd, offset: Offset, count: Size) => Input;
    cachestat(fd: Fd, range: In(plain(16)), stat: Out(plain(40)), flags: Bits) => Input;

    // A context is an address. What the requests say is compared in the calls that carry them out.
    io_setup(count: Uint, context: Any) => Input, by(Emulated);
    io_destroy(context: Any) => Input, by(Emulated);
    io_submit(context: Any, count: Long, requests: Any) => Output, by(Emulated);
    io_cancel(context: Any, request: Any) => Output, by(Emulated);
    io_getevents(context: Any, least: Long, most: Long, events: Any, timeout: In(one(TIMESPEC))) => Input, by(Emulated);
    io_pgetevents(context: Any, least: Long, most: Long, events: Any, timeout: In(one(TIMESPEC)), mask: Any) => Input, by(Emulated);

    statx(dir: Fd, path: Path, flags: Flags(AT_FLAGS), mask: Bits, buf: Out(plain(256))) => Input;
    statfs(path: Path, buf: Out(one(STATFS))) => Input;
    fstatfs(fd: Fd, buf: Out(one(STATFS))) => Input;
    faccessat(dir: Fd, path: Path, mode: Mode) => Input;
    faccessat2(dir: Fd, path: Path, mode: Mode, flags: Bits) => Input;
    readlinkat(dir: Fd, path: Path, buf: Out(bytes(Returned(size))), size: Int) => Input;
    getdents(fd: Fd, buf: Out(bytes(Returned(count))), count: Uint) => Input, by(ListDirectory);
    getdents64(fd: Fd, buf: Out(bytes(Returned(count))), count: Uint) => Input, by(ListDirectory);
    getcwd(buf: Out(bytes(Returned(size))), size: Size) => Input;
    chdir(path: Path) => Input, by(ChangeDirectory);
    fchdir(fd: Fd) => Input, by(ChangeDirectory);
    chroot(path: Path) => Critical, gated, by(ChangeRoot);
    umask(mask: Mode) => Input;

    mkdirat(dir: Fd, path: Path, mode: Mode) => Critical;
    mknodat(dir: Fd, path: Path, mode: Mode, device: Uint) => Critical;
    unlinkat(dir: Fd, path: Path, flags: Flags(AT_FLAGS)) => Critical;
    renameat(olddir: Fd, oldpath: Path, newdir: Fd, newpath: Path) => Critical;
    renameat2(olddir: Fd, oldpath: Path, newdir: Fd, newpath: Path, flags: Bits) => Critical;
    linkat(olddir: Fd, oldpath: Path, newdir: Fd, newpath: Path, flags: Flags(AT_FLAGS)) => Critical;
    symlinkat(target: Path, dir: Fd, path: Path) => Critical;
    fchmod(fd: Fd, mode: Mode) => Critical;
    fchmodat(dir: Fd, path: Path, mode: Mode) => Critical;
    fchmodat2(dir: Fd, path: Path, mode: Mode, flags: Flags(AT_FLAGS)) => Critical;
    fchown(fd: Fd, owner: Int, group: Int) => Critical;
    fchownat(dir: Fd, path: Path, owner: Int, group: Int, flags: Flags(AT_FLAGS)) => Critical;
    utimensat(dir: Fd, path: Path, times: In(array(TIMESPEC, Fixed(2))), flags: Flags(AT_FLAGS)) => Critical, by(SetTimes);

    getxattr(path: Path, name: Text(256), value: Out(bytes(Returned(size))), size: Size) => Input;
    lgetxattr(path: Path, name: Text(256), value: Out(bytes(Returned(size))), size: Size) => Input;
    fgetxattr(fd: Fd, name: Text(256), value: Out(bytes(Returned(size))), size: Size) => Input;
    getxattrat(dir: Fd, path: Path, flags: Flags(AT_FLAGS), name: Text(256), value: Out(bytes(Returned(size))), size: Size) => Input, by(AttributeAt);
    listxattr(path: Path, list: Out(bytes(Returned(size))), size: Size) => Input;
    llistxattr(path: Path, list: Out(bytes(Returned(size))), size: Size) => Input;
    flistxattr(fd: Fd, list: Out(bytes(Returned(size))), size: Size) => Input;
    listxattrat(dir: Fd, path: Path, flags: Flags(AT_FLAGS), list: Out(bytes(Returned(size))), size: Size) => Input;
    setxattr(path: Path, name: Text(256), value: In(bytes(Given(size))), size: Size, flags: Bits) => Critical;
    lsetxattr(path: Path, name: Text(256), value: In(bytes(Given(size))), size: Size, flags: Bits) => Critical;
    fsetxattr(fd: Fd, name: Text(256), value: In(bytes(Given(size))), size: Size, flags: Bits) => Critical;
    setxattrat(dir: Fd, path: Path, flags: Flags(AT_FLAGS), name: Text(256), value: InThrough(XATTR_VALUE, 1), size: Is(&[SIZEOF_XATTR_ARGS])) => Critical;
    setxattrat(dir: Fd, path: Any, flags: Any, name: Any, value: Any, size: Size) => Refused, with(EINVAL, "mvx does not know a struct of this size");
    removexattr(path: Path, name: Text(256)) => Critical;
    lremovexattr(path: Path, name: Text(256)) => Critical;
    fremovexattr(fd: Fd, name: Text(256)) => Critical;
    removexattrat(dir: Fd, path: Path, flags: Flags(AT_FLAGS), name: Text(256)) => Critical;
    file_getattr(dir: Fd, path: Path, attr: Out(bytes(Given(size))), size: Size, flags: Flags(AT_FLAGS)) => Input;
    file_setattr(dir: Fd, path: Path, attr: In(bytes(Given(size))), size: Size, flags: Flags(AT_FLAGS)) => Critical;

    mount(source: Path, target: Path, fstype: Path, flags: Size, data: In(plain(PATH_MAX))) => Critical, by(Mount);
    umount2(target: Path, flags: Bits) => Critical;
    mount_setattr(dir: Fd, path: Path, flags: Bits, attr: In(bytes(Given(size))), size: Size) => Critical;
    move_mount(olddir: Fd, oldpath: Path, newdir: Fd, newpath: Path, flags: Bits) => Critical;
    open_tree(dir: Fd, path: Path, flags: Bits) => Critical, opens;
    open_tree_attr(dir: Fd, path: Path, flags: Bits, attr: In(bytes(Given(size))), size: Size) => Critical, opens;
    fsopen(name: Path, flags: Bits) => Critical, opens;
    fspick(dir: Fd, path: Path, flags: Bits) => Critical, opens;
    fsconfig(fd: Fd, command: Is(&[FSCONFIG_SET_BINARY]), key: Text(256), value: In(bytes(Given(aux))), aux: Int) => Critical;
    fsconfig(fd: Fd, command: Uint, key: Text(256), value: Path, aux: Int) => Critical;
    fsmount(fd: Fd, flags: Bits, attributes: Bits) => Critical, opens;
    listmount(request: In(bytes(Stated(request, 4))), ids: Out(each(8, Returned(count))), count: Size, flags: Bits) => Input;
    statmount(request: In(bytes(Stated(request, 4))), buf: Out(bytes(StatedUpTo(size))), size: Size, flags: Bits) => Input;
    swapon(path: Path, flags: Bits) => Critical;
    swapoff(path: Path) => Critical;
    acct(path: Path) => Critical;
}
