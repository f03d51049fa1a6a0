//! Calls that never run under mvx, and why.

pub(super) const UNSEEN: &str = "the kernel would act on shared memory, with no call to check";
const FOREIGN: &str = "it reaches into another process, whose addresses differ between variants";
const BLINDING: &str = "it could blind the monitor or lock it out";
const KERNEL: &str = "it hands code or hardware to the caller";
const OPAQUE: &str = "its arguments cannot be compared by their meaning";
const INTERNAL: &str = "only the kernel itself may make it";
const OBSOLETE: &str = "Linux has dropped or deprecated it";

super::calls! {
    io_uring_setup() => Refused, because(UNSEEN);
    io_uring_enter() => Refused, because(UNSEEN);
    io_uring_register() => Refused, because(UNSEEN);
    userfaultfd() => Refused, because(UNSEEN);
    perf_event_open() => Refused, because(UNSEEN);
    memfd_secret() => Refused, because(UNSEEN);
    remap_file_pages() => Refused, because(UNSEEN);

    ptrace() => Refused, because(FOREIGN);
    process_vm_readv() => Refused, because(FOREIGN);
    process_vm_writev() => Refused, because(FOREIGN);
    process_madvise() => Refused, because(FOREIGN);
    pidfd_getfd() => Refused, because(FOREIGN);
    kcmp() => Refused, because(FOREIGN);
    migrate_pages() => Refused, because(FOREIGN);
    move_pages() => Refused, because(FOREIGN);

    lsm_set_self_attr() => Refused, because(BLINDING);
    modify_ldt() => Refused, because(BLINDING);
    set_thread_area() => Refused, because(BLINDING);
    get_thread_area() => Refused, because(BLINDING);
    pkey_free() => Refused, because(BLINDING);
    pkey_mprotect() => Refused, because(BLINDING);
    map_shadow_stack() => Refused, because(BLINDING);
    pivot_root() => Refused, because(BLINDING);

    init_module() => Refused, because(KERNEL);
    finit_module() => Refused, because(KERNEL);
    delete_module() => Refused, because(KERNEL);
    kexec_load() => Refused, because(KERNEL);
    kexec_file_load() => Refused, because(KERNEL);
    bpf() => Refused, because(KERNEL);
    iopl() => Refused, because(KERNEL);
    ioperm() => Refused, because(KERNEL);
    uselib() => Refused, because(KERNEL);

    quotactl() => Refused, because(OPAQUE);
    quotactl_fd() => Refused, because(OPAQUE);
    futex_waitv() => Refused, because(OPAQUE);
    futex_requeue() => Refused, because(OPAQUE);

    restart_syscall() => Refused, because(INTERNAL);
    uprobe() => Refused, because(INTERNAL);
    uretprobe() => Refused, because(INTERNAL);

    _sysctl() => Refused, because(OBSOLETE);
    sysfs() => Refused, because(OBSOLETE);
    ustat() => Refused, because(OBSOLETE);
    create_module() => Refused, because(OBSOLETE);
    get_kernel_syms() => Refused, because(OBSOLETE);
    query_module() => Refused, because(OBSOLETE);
    nfsservctl() => Refused, because(OBSOLETE);
    getpmsg() => Refused, because(OBSOLETE);
    putpmsg() => Refused, because(OBSOLETE);
    afs_syscall() => Refused, because(OBSOLETE);
    tuxcall() => Refused, because(OBSOLETE);
    security() => Refused, because(OBSOLETE);
    vserver() => Refused, because(OBSOLETE);
    lookup_dcookie() => Refused, because(OBSOLETE);
    epoll_ctl_old() => Refused, because(OBSOLETE);
    epoll_wait_old() => Refused, because(OBSOLETE);
}
