//! Memory. Addresses are each variant's own, and are never compared.

super::calls! {
    mmap(address: Any, length: Size, prot: Has(PROTECTIONS, &[PROT_EXEC]), flags: Has(MAP_FLAGS, &[MAP_ANONYMOUS])) => Critical, by(Map);
    mmap(address: Any, length: Size, prot: Has(PROTECTIONS, &[PROT_EXEC]), flags: Flags(MAP_FLAGS), fd: Fd, offset: Offset) => Critical, by(Map);
    mmap(address: Any, length: Size, prot: Flags(PROTECTIONS), flags: Has(MAP_FLAGS, &[MAP_ANONYMOUS])) => Local, by(Map);
    mmap(address: Any, length: Size, prot: Flags(PROTECTIONS), flags: Has(MAP_FLAGS, &[MAP_SHARED]), fd: Fd, offset: Offset) => Critical, by(Map);
    mmap(address: Any, length: Size, prot: Flags(PROTECTIONS), flags: Flags(MAP_FLAGS), fd: Fd, offset: Offset) => Input, by(Map);
    mprotect(address: Any, length: Size, prot: Has(PROTECTIONS, &[PROT_EXEC])) => Critical, by(Protect);
    mprotect(address: Any, length: Size, prot: Flags(PROTECTIONS)) => Local, by(Protect);
    munmap(address: Any, length: Size) => Local, by(Unmap);
    mremap(address: Any, length: Size, new_length: Size, flags: Bits, new_address: Any) => Local, by(Remap);
    brk(address: Any) => Local, by(Break);
    madvise(address: Any, length: Size, advice: Is(OWN_MEMORY_ADVICE.constants)) => Local, by(OnRange);
    madvise(address: Any, length: Size, advice: Is(&[MADV_HWPOISON, MADV_SOFT_OFFLINE])) => Refused, with(EINVAL, "each variant would take pages from the whole host");
    madvise(address: Any, length: Size, advice: Int) => Critical, by(OnRange);
    msync(address: Any, length: Size, flags: Bits) => Output, blocks;
    mincore(address: Any, length: Size, vec: Out(bytes(PagesOf(length)))) => Input;
    mlock(address: Any, length: Size) => Input, repeated;
    mlock2(address: Any, length: Size, flags: Bits) => Input, repeated;
    munlock(address: Any, length: Size) => Input, repeated;
    mlockall(flags: Bits) => Input, repeated;
    munlockall() => Input, repeated;
    mbind(address: Any, length: Size, mode: Int, nodes: Any, maxnode: Size, flags: Has(NODE_FLAGS, &[MPOL_MF_MOVE_ALL])) => Refused, with(EPERM, "it moves the pages of other processes");
    mbind(address: Any, length: Size, mode: Int, nodes: Any, maxnode: Size, flags: Bits) => Local;
    set_mempolicy(mode: Int, nodes: Any, maxnode: Size) => Local;
    set_mempolicy_home_node(address: Any, length: Size, node: Size, flags: Size) => Local;
    get_mempolicy(mode: Out(INT), nodes: Out(bytes(NodesFor(maxnode))), maxnode: Size, address: Any, flags: Size) => Input;
    mseal(address: Any, length: Size, flags: Size) => Local, by(OnRange);
    // Runtimes probe for protection keys and do without, so this is not worth a warning.
    pkey_alloc() => Local, by(Absent);

    shmget(key: Int, size: Size, flags: Bits) => Critical;
    shmat(id: Int, address: Any, flags: Mode) => Critical, by(AttachSegment);
    shmdt(address: Any) => Output, by(DetachSegment);
    shmctl(id: Int, cmd: Is(&[IPC_STAT, SHM_STAT, SHM_STAT_ANY]), buf: Out(one(SHMID_DS))) => Input;
    shmctl(id: Int, cmd: Is(&[IPC_INFO]), buf: Out(one(SHM_LIMITS))) => Input;
    shmctl(id: Int, cmd: Is(&[SHM_INFO]), buf: Out(one(SHM_USAGE))) => Input;
    shmctl(id: Int, cmd: Is(&[IPC_SET]), buf: In(one(IPC_OWNER))) => Critical;
    shmctl(id: Int, cmd: Is(&[IPC_RMID, SHM_LOCK, SHM_UNLOCK])) => Critical;
    shmctl(id: Int, cmd: Int) => Refused, with(EINVAL, "mvx does not know this command");
}
