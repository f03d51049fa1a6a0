//! Traces a thread for the length of one exec.

#![allow(unsafe_code)]

use std::task::Waker;

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use super::children;

pub struct Tracee {
    pub pid: u32,
    tid: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// The new program is loaded, and none of it has run.
    Exec,
    /// By `interrupt`.
    Interrupt,
}

fn id(number: u32) -> Pid {
    Pid::from_raw(number as i32)
}

/// For what `nix` lacks: real-time signals, and `PTRACE_LISTEN`.
fn resume(request: libc::c_long, tid: Pid, signal: i32) {
    // SAFETY: these requests take only integers.
    unsafe { libc::syscall(libc::SYS_ptrace, request, tid.as_raw(), 0, signal) };
}

impl Tracee {
    /// The thread goes on running.
    pub fn seize(pid: u32, tid: u32) -> nix::Result<Self> {
        super::restrictions::check_call("ptrace")?;
        ptrace::seize(id(tid), Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_EXITKILL)?;
        let tracee = Self { pid, tid };
        tracee.watch(None);
        Ok(tracee)
    }

    fn watch(&self, waker: Option<&Waker>) {
        [self.pid, self.tid].into_iter().for_each(|it| children::watch_tracee(it, waker));
    }

    pub fn interrupt(&self) {
        let _ = ptrace::interrupt(id(self.tid));
    }

    /// Passes signals and job control on as if nobody traced. `waker` is woken by `children::reap`.
    pub fn poll(&self, waker: Option<&Waker>) -> Option<Stop> {
        self.watch(waker);
        // An exec gives any thread the id of its process.
        let (tid, info) =
            [self.tid, self.pid].map(id).into_iter().find_map(|tid| Some((tid, ptrace::getsiginfo(tid).ok()?)))?;
        let is_event = |event: i32| info.si_code == event << 8 | info.si_signo;
        match info.si_signo {
            libc::SIGTRAP if is_event(libc::PTRACE_EVENT_EXEC) => return Some(Stop::Exec),
            libc::SIGTRAP if is_event(libc::PTRACE_EVENT_STOP) => return Some(Stop::Interrupt),
            _ if is_event(libc::PTRACE_EVENT_STOP) => resume(libc::PTRACE_LISTEN as _, tid, 0),
            signal => resume(libc::PTRACE_CONT as _, tid, signal),
        }
        None
    }

    /// After `Stop::Interrupt`.
    pub fn go_on(&self) {
        let _ = ptrace::cont(id(self.tid), None);
    }

    /// For a child with one thread. Returns false if it has ended instead, and leaves it to be reaped.
    pub fn wait_for_exec(&self) -> bool {
        loop {
            match waitid(Id::Pid(id(self.pid)), WaitPidFlag::WEXITED | WaitPidFlag::WSTOPPED | WaitPidFlag::WNOWAIT) {
                Ok(WaitStatus::Exited(..) | WaitStatus::Signaled(..)) | Err(Errno::ECHILD) => return false,
                _ => match self.poll(None) {
                    Some(Stop::Exec) => return true,
                    Some(Stop::Interrupt) => self.go_on(),
                    None => {}
                },
            }
        }
    }

    pub fn registers(&self) -> nix::Result<libc::user_regs_struct> {
        ptrace::getregs(id(self.pid))
    }

    pub fn set_registers(&self, registers: libc::user_regs_struct) -> nix::Result<()> {
        ptrace::setregs(id(self.pid), registers)
    }

    /// Even where the program itself could not write.
    pub fn write(&self, address: u64, bytes: &[u8]) -> nix::Result<()> {
        let mut words = (address..).step_by(8).zip(bytes.as_chunks().0);
        words.try_for_each(|(place, word)| ptrace::write(id(self.pid), place as _, i64::from_ne_bytes(*word)))
    }

    pub fn read(&self, address: u64) -> nix::Result<[u8; 8]> {
        ptrace::read(id(self.pid), address as _).map(i64::to_ne_bytes)
    }
}

impl Drop for Tracee {
    /// Detaches from a thread that is stopped.
    fn drop(&mut self) {
        for number in [self.tid, self.pid] {
            let _ = ptrace::detach(id(number), None);
            children::forget_tracee(number);
        }
    }
}
