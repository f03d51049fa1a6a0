//! The process that started the core: its signals for the program, its job control, and its death.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use nix::sys::signal::SigSet;
use nix::unistd::{Pid, getpgid, getpgrp, getppid};
use tokio::io::unix::AsyncFd;

use crate::model::report::Action;
use crate::model::{Error, Event, Finish, FromCore, RelayedSignal, ToCore};
use crate::os::channel::Channel;
use crate::os::children;
use crate::os::proc;
use crate::os::signal::{self, Signals};
use crate::stream::Process;

/// How long after the core has had a signal the caller may relay the same one.
const ECHO: Duration = Duration::from_secs(2);

/// Prints a message that the caller is no longer there to print.
fn say(text: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "mvx: {text}");
}

pub enum Order {
    Kill,
    Relay(RelayedSignal),
    ChildChanged,
}

pub struct Caller {
    /// None once the caller has stopped listening.
    channel: Option<Channel>,
    pid: Pid,
    /// None once the caller has been sent the outcome.
    pidfd: Option<AsyncFd<OwnedFd>>,
    is_proxy: bool,
    signals: Signals,
    /// The core shares the caller's process group. A signal that it gets too was sent to the whole group, and so
    /// has reached the program already.
    seen: Vec<(i32, u32, Instant)>,
    /// When it last passed on a signal that asks the program to end.
    asked_to_end: Option<Instant>,
}

impl Caller {
    pub fn new(channel: Channel, is_proxy: bool) -> io::Result<Self> {
        let (pid, signals) = (getppid(), Signals::new(SigSet::all())?);
        let pidfd = Some(crate::os::readable(proc::pidfd(pid.as_raw() as u32)?)?);
        Ok(Self { channel: Some(channel), pid, pidfd, is_proxy, signals, seen: Vec::new(), asked_to_end: None })
    }

    pub fn is_waiting(&self) -> bool {
        self.pidfd.is_some()
    }

    pub fn has_asked_to_end(&self, within: Duration) -> bool {
        self.asked_to_end.is_some_and(|time| time.elapsed() < within)
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Order {
        loop {
            tokio::select! {
                Some(message) = async { Some(self.channel.as_mut()?.receive().await) } => match message {
                    Some(ToCore::Relay(relayed)) => {
                        self.asked_to_end = relayed.asks_to_end().then(Instant::now).or(self.asked_to_end);
                        return Order::Relay(relayed);
                    }
                    Some(_) => return Order::Kill,
                    None => self.channel = None,
                },
                Some(_) = async { Some(self.pidfd.as_ref()?.readable().await) } => return Order::Kill,
                (signal, sender) = self.signals.next() => if self.note_signal(signal, sender) {
                    return Order::ChildChanged;
                },
            }
        }
    }

    /// Returns whether the signal is `SIGCHLD`.
    fn note_signal(&mut self, signal: i32, sender: u32) -> bool {
        self.seen.retain(|(_, _, time)| time.elapsed() < ECHO);
        if signal != libc::SIGCHLD && self.is_proxy {
            self.seen.push((signal, sender, Instant::now()));
        }
        signal == libc::SIGCHLD
    }

    /// `leader` is the first process, while it runs. With it comes the process whose id the program knows: the same,
    /// or after a hand-over one that passes its signals on, or none.
    pub async fn carry_out(&mut self, order: Order, leader: Option<(&Process, Option<u32>)>) {
        while let Some((signal, sender)) = self.signals.try_next() {
            self.note_signal(signal, sender);
        }
        children::reap();
        let Some((Process { child: leader, .. }, known)) = leader.filter(|_| self.is_proxy) else { return };
        let status = leader.status();
        leader.forget_pause();
        match status {
            Some(status) if libc::WIFSTOPPED(status) => {
                self.send(FromCore::Stopped { signal: libc::WSTOPSIG(status) }).await
            }
            Some(status) if libc::WIFCONTINUED(status) => signal::kill(self.pid.as_raw() as u32, libc::SIGCONT),
            Some(_) => return,
            None => {}
        }
        let Order::Relay(relayed @ RelayedSignal { signal, sender, .. }) = order else { return };
        let echo =
            self.seen.iter().position(|seen| (seen.0, seen.1) == (signal, sender)).map(|at| self.seen.remove(at));
        // Without mvx the program would lead the caller's group, and so could not have left it.
        let has_left = |pid: u32| getpgrp() == self.pid && getpgid(Some(Pid::from_raw(pid as i32))) != Ok(getpgrp());
        let has_missed_it = known.is_none_or(has_left);
        let was_for_group = echo.is_some() || relayed.is_from_terminal();
        if sender != std::process::id() && (!was_for_group || has_missed_it) {
            signal::relay(leader.0, relayed);
        }
    }

    pub async fn send(&mut self, message: FromCore) {
        if let Some(channel) = &mut self.channel
            && channel.send(&message).await.is_ok()
        {
            return;
        }
        let text = match message {
            FromCore::Warning(text) => text,
            FromCore::Finished { outcome: Err(error), .. } => error.to_string(),
            FromCore::Finished { outcome: Ok(Finish { report, .. }), .. } => match report.divergences.last() {
                Some(divergence) if divergence.response.action == Action::Aborted => divergence.to_string(),
                _ => return,
            },
            _ => return,
        };
        say(text);
    }

    /// Never waits, so a caller that does not read misses events.
    pub fn offer(&mut self, event: Event) {
        match (&mut self.channel, event) {
            (Some(channel), Event::Warning(text)) => drop(channel.offer(&FromCore::Warning(text))),
            (Some(channel), event) => drop(channel.offer(&FromCore::Event(event))),
            (None, Event::Diverged(divergence)) => say(divergence),
            (None, Event::Warning(text)) => say(text),
            (None, _) => {}
        }
    }

    /// A core that `lingers` leaves the caller's session, as a daemon does.
    pub async fn finish(&mut self, outcome: Result<Finish, Error>, lingers: bool) {
        if lingers {
            let _ = nix::unistd::setsid();
            let _ = std::env::set_current_dir("/");
        }
        self.send(FromCore::Finished { outcome, lingers }).await;
        (self.channel, self.pidfd) = (None, None);
    }
}
