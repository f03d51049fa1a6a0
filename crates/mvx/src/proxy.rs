//! Stands in for the program towards whoever started this process: its signals, its stops and its end.
#![allow(unsafe_code)]

use std::convert::Infallible;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};

use mvx_core::job::{FromCore, Proxy, Relayed, ToCore};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::child::failure;
use crate::{Child, Error};

pub fn stand_in(start: impl FnOnce(Proxy) -> Result<Child, Error>) -> Result<Infallible, Error> {
    let before =
        SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK).map_err(|error| failure("block signals", error))?;
    // SAFETY: the set is valid, and no handler is installed.
    let (blocked_signals, ignores_sigpipe) = unsafe {
        let blocked = (1..=64).filter(|number| libc::sigismember(before.as_ref(), *number) == 1);
        (
            blocked.map(|number| 1 << (number - 1)).sum(),
            signal(Signal::SIGPIPE, SigHandler::SigDfl) == Ok(SigHandler::SigIgn),
        )
    };
    let mut child = start(Proxy { blocked_signals, ignores_sigpipe, parent: std::os::unix::process::parent_id() })?;
    let has_stderr = release_descriptors(&child).map_err(|error| failure("close the program's descriptors", error))?;
    let say = |text: &dyn std::fmt::Display| _ = has_stderr.then(|| writeln!(io::stderr(), "mvx: {text}"));
    relay(&mut child, say).map_err(|error| failure("pass on signals", error))?;
    child.disown();
    let finish = child.finish()?;
    finish.report.divergences.iter().for_each(|divergence| say(divergence));
    if libc::WIFSIGNALED(finish.status) {
        // The program has left any core file; this process's would replace it.
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
        take_default_action(libc::WTERMSIG(finish.status));
        std::process::exit(128 + libc::WTERMSIG(finish.status));
    }
    std::process::exit(libc::WEXITSTATUS(finish.status))
}

/// Whoever waits for the program to close a descriptor must not wait for this process too. Standard error stays.
fn release_descriptors(child: &Child) -> io::Result<bool> {
    let socket = child.socket().as_raw_fd() as u32;
    for (first, last) in
        [(0, 1), (3, socket - 1), (socket + 1, u32::MAX)].into_iter().filter(|(first, last)| first <= last)
    {
        // SAFETY: this process does nothing more but wait, and uses none of these again.
        nix::Error::result(unsafe { libc::close_range(first, last, 0) })?;
    }
    Ok(nix::fcntl::fcntl(io::stderr(), nix::fcntl::F_GETFD).is_ok())
}

fn relay(child: &mut Child, say: impl Fn(&dyn std::fmt::Display)) -> io::Result<()> {
    let signals = SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
    loop {
        let mut ready = [child.socket(), signals.as_fd()].map(|source| PollFd::new(source, PollFlags::POLLIN));
        match poll(&mut ready, PollTimeout::NONE) {
            Err(nix::Error::EINTR) => continue,
            polled => polled?,
        };
        let has_message = ready[0].any() == Some(true);
        while let Some(info) = signals.read_signal()? {
            // The kernel's news of the core is not for the program.
            if info.ssi_signo != libc::SIGCHLD as u32 || info.ssi_code <= 0 {
                let (signal, code, sender, user) = (info.ssi_signo as i32, info.ssi_code, info.ssi_pid, info.ssi_uid);
                let _ = child.send(&ToCore::Relay(Relayed { signal, code, sender, user, value: info.ssi_ptr }));
            }
        }
        match has_message.then(|| child.receive()) {
            Some(None) => return Ok(()),
            Some(Some(FromCore::Warning(text))) => say(&text),
            // The program may have been continued since the core saw it stop.
            Some(Some(FromCore::Stopped { signal })) if mvx_core::is_stopped(child.id()) => take_default_action(signal),
            _ => {}
        }
    }
}

fn take_default_action(number: i32) {
    let only: u64 = 1 << (number - 1);
    // SAFETY: no handler is installed, and the kernel only reads the mask.
    unsafe {
        libc::signal(number, libc::SIG_DFL);
        libc::kill(libc::getpid(), number);
        for how in [libc::SIG_UNBLOCK, libc::SIG_BLOCK] {
            libc::syscall(libc::SYS_rt_sigprocmask, how, &only, 0, size_of_val(&only));
        }
    }
}
