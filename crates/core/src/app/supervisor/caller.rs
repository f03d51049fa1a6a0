//! The process that started the core: its signals for the program, its job control, and its death.

use std::io;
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
use crate::os::stderr::{self, Stderr};
use crate::stream::Process;

/// How long after the core has had a signal the caller may relay the same one.
const ECHO: Duration = Duration::from_secs(2);

/// Those with which a daemon is stopped or reloaded.
const FOR_DAEMONS: [i32; 6] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

pub enum Order {
    Kill,
    Relay(RelayedSignal),
    ChildChanged,
    /// A service manager has taken the core for the daemon that outlived the caller, and has sent it this signal.
    ForDaemon(i32),
}

impl Order {
    /// The signal to pass on, if the program's first process has left others behind.
    pub fn for_daemons(&self) -> Option<i32> {
        match self {
            Self::Relay(RelayedSignal { signal, .. }) | Self::ForDaemon(signal) => Some(*signal),
            _ => None,
        }
        .filter(|signal| FOR_DAEMONS.contains(signal))
    }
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
    /// For the messages that the caller is no longer there to print.
    stderr: Stderr,
    is_service: bool,
}

impl Caller {
    pub fn new(channel: Channel, is_proxy: bool) -> io::Result<Self> {
        let (pid, signals) = (getppid(), Signals::new(SigSet::all())?);
        let pidfd = Some(crate::os::readable(proc::pidfd(pid.as_raw() as u32)?)?);
        let stderr = if stderr::may_stay_open() { Stderr::open() } else { Stderr::syslog() };
        let is_service = std::env::var("SYSTEMD_EXEC_PID").is_ok_and(|main| main == pid.to_string());
        let (channel, seen) = (Some(channel), Vec::new());
        Ok(Self { channel, pid, pidfd, is_proxy, signals, seen, asked_to_end: None, stderr, is_service })
    }

    /// Whether systemd will watch a daemon that the program leaves behind. It sees only its own children end.
    pub fn has_pid_file(&self) -> bool {
        self.is_service && std::env::var_os("PIDFILE").is_some()
    }

    pub fn flush(&self) {
        self.stderr.flush();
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
                } else if self.is_service && !self.is_waiting() && !self.has_pid_file() {
                    return Order::ForDaemon(signal);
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
    pub fn carry_out(&mut self, order: Order, leader: Option<(&Process, Option<u32>)>) {
        while let Some((signal, sender)) = self.signals.try_next() {
            self.note_signal(signal, sender);
        }
        children::reap();
        let Some((Process { child: leader, .. }, known)) = leader.filter(|_| self.is_proxy) else { return };
        let status = leader.status();
        leader.forget_pause();
        match status {
            Some(status) if libc::WIFSTOPPED(status) => {
                let stopped = FromCore::Stopped { signal: libc::WSTOPSIG(status) };
                self.channel.iter_mut().for_each(|channel| drop(channel.offer(&stopped)));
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
        let is_sent = async { self.channel.as_mut()?.send(&message).await.ok() }.await.is_some();
        match message {
            _ if is_sent => {}
            FromCore::Finished { outcome: Err(error), .. } => self.stderr.say(error),
            // Without a caller, it has been told already.
            FromCore::Finished { outcome: Ok(Finish { report, .. }), .. } if self.is_waiting() => {
                let fatal = report.divergences.last().filter(|it| it.response.action == Action::Aborted);
                fatal.into_iter().for_each(|divergence| self.stderr.say(divergence));
            }
            _ => {}
        }
        self.flush();
    }

    /// Never waits, so a caller that does not read misses events.
    pub fn offer(&mut self, event: Event) {
        match (&mut self.channel, event) {
            (Some(channel), Event::Warning(text)) => drop(channel.offer(&FromCore::Warning(text))),
            (Some(channel), event) => drop(channel.offer(&FromCore::Event(event))),
            (None, Event::Diverged(divergence)) => self.stderr.say(divergence),
            (None, Event::Warning(text)) => self.stderr.say(text),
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
