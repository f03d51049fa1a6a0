//! The process that started the core: its signals for the program, its job control, and its death.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use nix::sys::signal::SigSet;
use nix::unistd::{Pid, getpgid, getpgrp, getppid};
use tokio::io::unix::AsyncFd;

use crate::Error;
use crate::job::{Event, Finish, FromCore, Relayed, ToCore};
use crate::os::children::{self, Signals};
use crate::os::pipe::Pipe;
use crate::os::tether;
use crate::report::Action;
use crate::site::Running;

/// How long after the core has had a signal the caller's word of the same one may come.
const ECHO: Duration = Duration::from_secs(2);

/// For when the caller is gone.
fn say(text: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "mvx: {text}");
}

pub enum Order {
    Kill,
    Relay(Relayed),
    ChildChanged,
}

pub struct Caller {
    /// None once the caller has stopped listening.
    pipe: Option<Pipe>,
    pid: Pid,
    /// None once it has had its answer.
    life: Option<AsyncFd<OwnedFd>>,
    is_proxy: bool,
    signals: Signals,
    /// The core shares the caller's process group. A signal that it gets too was sent to the whole group, and so
    /// has reached the program already.
    witnessed: Vec<(i32, u32, Instant)>,
    /// When it last passed on a signal that asks the program to end.
    asked_to_end: Option<Instant>,
}

impl Caller {
    pub fn new(pipe: Pipe, is_proxy: bool) -> io::Result<Self> {
        let pid = getppid();
        let life = Some(crate::os::readable(tether::watch(pid.as_raw() as u32)?)?);
        Ok(Self {
            pipe: Some(pipe),
            pid,
            life,
            is_proxy,
            signals: Signals::new(SigSet::all())?,
            witnessed: Vec::new(),
            asked_to_end: None,
        })
    }

    pub fn is_waiting(&self) -> bool {
        self.life.is_some()
    }

    pub fn has_asked_to_end(&self, within: Duration) -> bool {
        self.asked_to_end.is_some_and(|time| time.elapsed() < within)
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Order {
        loop {
            tokio::select! {
                Some(message) = async { Some(self.pipe.as_mut()?.receive().await) } => match message {
                    Some(ToCore::Relay(relayed)) => {
                        self.asked_to_end = relayed.asks_to_end().then(Instant::now).or(self.asked_to_end);
                        return Order::Relay(relayed);
                    }
                    Some(_) => return Order::Kill,
                    None => self.pipe = None,
                },
                Some(_) = async { Some(self.life.as_ref()?.readable().await) } => return Order::Kill,
                (signal, sender) = self.signals.next() => if self.witness(signal, sender) {
                    return Order::ChildChanged;
                },
            }
        }
    }

    /// Returns whether the signal is news of a child.
    fn witness(&mut self, signal: i32, sender: u32) -> bool {
        self.witnessed.retain(|(_, _, time)| time.elapsed() < ECHO);
        if signal != libc::SIGCHLD && self.is_proxy {
            self.witnessed.push((signal, sender, Instant::now()));
        }
        signal == libc::SIGCHLD
    }

    /// `leader` is the first process, while it runs. With it comes the process whose id the program knows: the same,
    /// or after a hand-over one that passes its signals on, or none.
    pub async fn carry_out(&mut self, order: Order, leader: Option<(&Running, Option<u32>)>) {
        while let Some((signal, sender)) = self.signals.try_next() {
            self.witness(signal, sender);
        }
        children::reap();
        let Some((Running { child: leader, .. }, known)) = leader.filter(|_| self.is_proxy) else { return };
        let status = leader.status();
        leader.forget_pause();
        match status {
            Some(status) if libc::WIFSTOPPED(status) => {
                self.tell(FromCore::Stopped { signal: libc::WSTOPSIG(status) }).await
            }
            Some(status) if libc::WIFCONTINUED(status) => tether::signal(self.pid.as_raw() as u32, libc::SIGCONT),
            Some(_) => return,
            None => {}
        }
        let Order::Relay(relayed @ Relayed { signal, sender, .. }) = order else { return };
        let echo = self
            .witnessed
            .iter()
            .position(|seen| (seen.0, seen.1) == (signal, sender))
            .map(|index| self.witnessed.remove(index));
        // Without mvx the program would lead the caller's group, and so could not have left it.
        let has_left = |pid: u32| getpgrp() == self.pid && getpgid(Some(Pid::from_raw(pid as i32))) != Ok(getpgrp());
        let has_missed_it = known.is_none_or(has_left);
        if sender != std::process::id() && (echo.is_none() || has_missed_it) {
            tether::relay(leader.0, relayed);
        }
    }

    pub async fn tell(&mut self, message: FromCore) {
        if let Some(pipe) = &mut self.pipe
            && pipe.send(&message).await.is_ok()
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
        match (&mut self.pipe, event) {
            (Some(pipe), Event::Warning(text)) => drop(pipe.offer(&FromCore::Warning(text))),
            (Some(pipe), event) => drop(pipe.offer(&FromCore::Event(event))),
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
        self.tell(FromCore::Finished { outcome, lingers }).await;
        (self.pipe, self.life) = (None, None);
    }
}
