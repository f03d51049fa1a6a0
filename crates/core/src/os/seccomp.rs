//! Confines a new process before its first exec, and answers the calls that its filter holds for the core.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::io::{self, IoSliceMut};
use std::mem::zeroed;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::rc::Rc;
use std::task::{Context, Poll};

use libc::{c_char, c_long};
use mvx_abi::seccomp::Instruction;
use nix::errno::Errno;
use rustix::event::{PollFd, PollFlags, Timespec};
use tokio::io::unix::AsyncFd;

#[derive(Default)]
pub struct Confinement {
    pub filter: Option<Vec<Instruction>>,
    pub wants_listener: bool,
    /// The filter lets through a call that has this as its sixth argument. The exec wipes it from memory.
    pub pass: u64,
    /// For Landlock.
    pub ruleset: Option<OwnedFd>,
    /// For the exec alone, to place the libraries.
    pub stack_limit: Option<u64>,
    pub stops_randomization: bool,
}

/// Sets `no_new_privs` only if the attempt fails without it, as it does without `CAP_SYS_ADMIN`.
fn privileged_or_not(attempt: impl Fn() -> c_long) -> nix::Result<c_long> {
    match Errno::result(attempt()) {
        Err(Errno::EPERM | Errno::EACCES) => {
            nix::sys::prctl::set_no_new_privs().and_then(|()| Errno::result(attempt()))
        }
        outcome => outcome,
    }
}

impl Confinement {
    /// In the child of a fork. Once it is confined, it can reach its parent only through `report`. It sends its
    /// listener, and then the error of an exec that has failed.
    ///
    /// # Safety
    /// `arguments` and `environment` are null-terminated arrays of C strings.
    pub unsafe fn exec(
        &self,
        path: &CStr,
        [arguments, environment]: [*const *const c_char; 2],
        report: RawFd,
    ) -> Errno {
        let listener = match self.apply() {
            Ok(listener) => listener,
            Err(error) => return error,
        };
        self.send_status(report, 0, listener);
        // SAFETY: the caller vouches for both arrays, `path` is a C string, and `exit_group` takes only integers.
        unsafe {
            libc::syscall(libc::SYS_execve, path.as_ptr(), arguments, environment, 0, 0, self.pass);
            self.send_status(report, Errno::last_raw(), None);
            libc::syscall(libc::SYS_exit_group, 127, 0, 0, 0, 0, self.pass);
        }
        Errno::last()
    }

    fn apply(&self) -> nix::Result<Option<RawFd>> {
        if let Some(ruleset) = &self.ruleset {
            // SAFETY: the call takes only integers.
            privileged_or_not(|| unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })?;
        }
        let Some(filter) = &self.filter else { return Ok(None) };
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
        let install = |flags: libc::c_ulong| {
            // Without this flag some kernels would slow the whole process down, against speculation.
            let flags = flags | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
            // SAFETY: the kernel only reads the program.
            privileged_or_not(|| unsafe {
                libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
            })
        };
        if !self.wants_listener {
            return install(0).map(|_| None);
        }
        // With the second flag, from Linux 5.19 on, no signal takes a thread away from an answer that is on its way.
        let listening = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        match install(listening | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
            Err(Errno::EINVAL) => install(listening),
            outcome => outcome,
        }
        .map(|listener| Some(listener as RawFd))
    }

    fn send_status(&self, report: RawFd, mut error: i32, descriptor: Option<RawFd>) {
        #[repr(C)]
        struct Rights(libc::cmsghdr, RawFd);
        let mut data = libc::iovec { iov_base: (&raw mut error).cast(), iov_len: size_of_val(&error) };
        // SAFETY: all zeros are valid headers, and the message points to buffers of the lengths that it gives.
        unsafe {
            let (mut message, mut rights): (libc::msghdr, _) = (zeroed(), Rights(zeroed(), descriptor.unwrap_or(-1)));
            (rights.0.cmsg_len, rights.0.cmsg_level, rights.0.cmsg_type) =
                (libc::CMSG_LEN(4) as _, libc::SOL_SOCKET, libc::SCM_RIGHTS);
            (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
            if descriptor.is_some() {
                (message.msg_control, message.msg_controllen) = ((&raw mut rights).cast(), size_of::<Rights>() as _);
            }
            libc::syscall(libc::SYS_sendmsg, report, &message, 0, 0, 0, self.pass);
        }
    }
}

/// A process can have only one listener, and a container's runtime may have taken it. So a spare thread tries.
pub fn can_listen() -> bool {
    let allow_all = Instruction::statement(libc::BPF_RET as u16, libc::SECCOMP_RET_ALLOW);
    let trial = Confinement { filter: Some(vec![allow_all]), wants_listener: true, ..Confinement::default() };
    // SAFETY: the call takes only integers.
    let is_unfiltered = unsafe { libc::prctl(libc::PR_GET_SECCOMP) } == 0;
    let listens = move || trial.apply().is_ok_and(|listener| listener.is_some_and(|it| nix::unistd::close(it).is_ok()));
    is_unfiltered || std::thread::Builder::new().spawn(listens).is_ok_and(|thread| thread.join().unwrap_or(false))
}

/// Reads what `Confinement::exec` has sent, once its process has exec'd or ended.
pub fn receive_status(report: &OwnedFd) -> io::Result<Option<Listener>> {
    let (mut listener, mut error) = (None, [0; 4]);
    while let Ok(super::Packet { length: 1.., mut descriptors, .. }) =
        super::receive_packet(report, &mut [IoSliceMut::new(&mut error)], rustix::net::RecvFlags::DONTWAIT)
    {
        listener = descriptors.pop().or(listener);
        if error != [0; 4] {
            return Err(io::Error::from_raw_os_error(i32::from_ne_bytes(error)));
        }
    }
    listener.map(|listener| Ok(Listener(Rc::new(super::readable(listener)?)))).transpose()
}

pub struct Listener(Rc<AsyncFd<OwnedFd>>);

/// A call that the kernel holds.
pub struct Notification {
    listener: Rc<AsyncFd<OwnedFd>>,
    id: u64,
    pub tid: u32,
    pub number: u32,
    pub arguments: [u64; 6],
    pub caller: u64,
}

impl Listener {
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Option<Notification> {
        loop {
            let Poll::Ready(Ok(mut ready)) = self.0.poll_read_ready(context) else { return None };
            // The request below would block, whatever the descriptor's flags.
            let mut polled = [PollFd::from_borrowed_fd(self.0.as_fd(), PollFlags::IN)];
            rustix::event::poll(&mut polled, Some(&Timespec::default())).ok()?;
            if polled[0].revents().contains(PollFlags::HUP) {
                return None;
            } else if !polled[0].revents().contains(PollFlags::IN) {
                ready.clear_ready();
                continue;
            }
            // SAFETY: the kernel wants the struct zeroed, and fills it.
            let (result, libc::seccomp_notif { id, pid, data, .. }) = unsafe {
                let mut received: libc::seccomp_notif = zeroed();
                (libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut received), received)
            };
            if result == 0 {
                let (listener, number, caller) = (self.0.clone(), data.nr as u32, data.instruction_pointer);
                return Some(Notification { listener, id, tid: pid, number, arguments: data.args, caller });
            }
        }
    }
}

impl Notification {
    fn answer(&self, error: i32, flags: libc::c_ulong) -> bool {
        let answer = libc::seccomp_notif_resp { id: self.id, val: 0, error: -error, flags: flags as u32 };
        // SAFETY: the kernel only reads the answer.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) == 0 }
    }

    /// Returns whether the thread was still waiting.
    pub fn allow(&self) -> bool {
        self.answer(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE)
    }

    pub fn is_waiting(&self) -> bool {
        // SAFETY: the kernel only reads the id.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &self.id) == 0 }
    }

    /// Sends the thread of process `pid` into its shim, from just before the call.
    pub fn trap(&self, pid: u32) -> bool {
        const RESTART_AFTER_HANDLER: i32 = 513;
        let mut info = [0i32; 32];
        info[..3].copy_from_slice(&[libc::SIGSYS, 0, mvx_abi::gate::TRAPPED_CODE]);
        // SAFETY: the kernel only reads the description, which is as large as a `siginfo`.
        let sent = unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, pid, self.tid, libc::SIGSYS, &info) };
        self.answer(if sent == 0 { RESTART_AFTER_HANDLER } else { libc::ENOSYS }, 0)
    }
}
