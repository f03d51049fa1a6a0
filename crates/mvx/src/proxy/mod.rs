//! Stands in for the program towards whoever started this process: its signals, its stops and its end.
#![allow(unsafe_code)]

mod afresh;
mod service;

use std::convert::Infallible;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use mvx_core::Stderr;
use mvx_core::model::{Finish, FromCore, Proxy, RelayedSignal, ToCore};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::connection::{self, Connection, Launch, failure};
use crate::{Error, Event};
use service::Notifications;

pub struct StandIn {
    connection: Connection,
    notifications: Option<Notifications>,
    /// The leader's first process.
    pid: u32,
}

impl StandIn {
    /// Starts the program, and leaves every signal blocked. A failure leaves the signals as they were.
    pub fn start(mut launch: Launch) -> Result<Self, Error> {
        let notifications = service::take_over(&mut launch.job.environment)
            .map_err(|error| failure("listen for the service's notifications", error))?;
        let blocked = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
        let before = blocked.map_err(|error| failure("block signals", error))?;
        // SAFETY: the set is valid, and no handler is installed.
        let (blocked_signals, on_sigpipe) = unsafe {
            let blocked = (1..=64).filter(|number| libc::sigismember(before.as_ref(), *number) == 1);
            (blocked.map(|number| 1 << (number - 1)).sum(), signal(Signal::SIGPIPE, SigHandler::SigDfl))
        };
        let (ignores_sigpipe, parent) = (on_sigpipe == Ok(SigHandler::SigIgn), std::os::unix::process::parent_id());
        launch.job.proxy = Some(Proxy { blocked_signals, ignores_sigpipe, parent });
        let warnings = std::mem::take(&mut launch.warnings);
        let started = launch.start().inspect_err(|_| {
            // SAFETY: this is the handler that the process had.
            let _ = on_sigpipe.and_then(|handler| unsafe { signal(Signal::SIGPIPE, handler) });
            let _ = before.thread_set_mask();
        });
        let (_, connection, pid) = started?;
        let stderr = Stderr::open();
        warnings.iter().for_each(|text| stderr.say(text));
        stderr.flush();
        Ok(Self { connection, notifications, pid })
    }

    /// Ends this process as the program ends.
    pub fn serve(mut self) -> Result<Infallible, Error> {
        let kept = self.descriptors().map(|kept| kept.as_raw_fd() as u32).collect();
        // SAFETY: this process does nothing more but wait.
        unsafe { release_descriptors(kept) }.map_err(|error| failure("close the program's descriptors", error))?;
        let stderr = Stderr::open();
        let (outcome, lingers) = self.relay(&stderr).map_err(|error| failure("pass on signals", error))?;
        if !lingers {
            self.connection.reap();
        }
        if let Ok(Finish { report, .. }) = &outcome {
            report.trial.iter().for_each(|findings| stderr.say(findings));
            connection::fatal_divergences(report).for_each(|divergence| stderr.say(divergence));
        }
        stderr.flush();
        let finish = outcome?;
        if libc::WIFSIGNALED(finish.status) {
            // The program has left any core file; this process's would replace it.
            let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
            take_default_action(libc::WTERMSIG(finish.status));
            std::process::exit(128 + libc::WTERMSIG(finish.status));
        }
        std::process::exit(libc::WEXITSTATUS(finish.status))
    }

    /// The core's socket first.
    fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        [self.connection.socket.as_fd()].into_iter().chain(self.notifications.iter().map(|relay| relay.socket.as_fd()))
    }

    /// Returns the outcome, and whether the core lingers.
    fn relay(&mut self, stderr: &Stderr) -> io::Result<(Result<Finish, Error>, bool)> {
        let signals = SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        loop {
            let sources = self.descriptors().chain([signals.as_fd()]);
            let mut ready: Vec<_> = sources.map(|source| PollFd::new(source, PollFlags::POLLIN)).collect();
            match poll(&mut ready, PollTimeout::NONE) {
                Err(nix::Error::EINTR) => continue,
                polled => polled?,
            };
            while let Some(info) = signals.read_signal()? {
                // The kernel's `SIGCHLD` for the core is not for the program.
                if info.ssi_signo != libc::SIGCHLD as u32 || info.ssi_code <= 0 {
                    let (signal, code, sender, user) =
                        (info.ssi_signo as i32, info.ssi_code, info.ssi_pid, info.ssi_uid);
                    let relayed = RelayedSignal { signal, code, sender, user, value: info.ssi_ptr };
                    let _ = self.connection.send(&ToCore::Relay(relayed));
                }
            }
            self.notifications.iter().for_each(|notifications| notifications.pass_on(self.pid));
            match (ready[0].any() == Some(true)).then(|| self.connection.receive()) {
                Some(FromCore::Finished { outcome, lingers }) => return Ok((outcome, lingers)),
                Some(FromCore::Warning(text)) => stderr.say(text),
                Some(FromCore::Event(Event::Diverged(divergence))) => stderr.say(divergence),
                Some(FromCore::Event(event)) => self.pid = connection::new_pid(&event).unwrap_or(self.pid),
                // The program may have been continued since the core saw it stop.
                Some(FromCore::Stopped { signal }) if mvx_core::is_stopped(self.pid) => take_default_action(signal),
                _ => {}
            }
        }
    }
}

/// Whoever waits for the program to close a descriptor must not wait for this process too. Standard error stays.
///
/// # Safety
/// The process uses no descriptor but those `kept` afterwards.
unsafe fn release_descriptors(mut kept: Vec<u32>) -> io::Result<()> {
    kept.extend([2, u32::MAX]);
    kept.sort();
    let mut first = 0;
    for next_kept in kept {
        if first < next_kept {
            // SAFETY: the caller's promise.
            nix::Error::result(unsafe { libc::close_range(first, next_kept - 1, 0) })?;
        }
        first = next_kept.saturating_add(1);
    }
    Ok(())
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
