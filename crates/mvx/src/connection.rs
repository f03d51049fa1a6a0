//! Starts a core, and exchanges messages with it.

use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process;

use mvx_core::model::report::Action;
use mvx_core::model::{FromCore, Job, ToCore};
use nix::sys::signal::Signal;
use nix::sys::socket::{MsgFlags, send};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use crate::streams::{Defaults, Streams};
use crate::{Divergence, Error, ErrorKind, Event, Report};

pub fn failure(what: &str, error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::System, format_args!("cannot {what}: {error}"))
}

/// Whether this process is a variant under mvx.
#[allow(unsafe_code)]
pub fn is_protected() -> bool {
    // SAFETY: the name is a C string. The shim defines it, and lets no program run that it does not check.
    !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"MVX_SHIM_IS_LOADED".as_ptr()) }.is_null()
}

/// All that one run starts with.
pub struct Launch {
    pub job: Job,
    pub streams: (Streams, Defaults),
    /// For the caller to show, once the run has started.
    pub warnings: Vec<String>,
    pub user: Option<u32>,
    pub group: Option<u32>,
}

impl Launch {
    /// Returns the core's process, which has the piped streams; the way to it; and the leader's pid.
    pub fn start(self) -> Result<(process::Child, Connection, u32), Error> {
        if is_protected() {
            let advice = "this process is under mvx already, as is all that it starts; run the program directly";
            let program = self.job.program.display();
            return Err(Error::new(ErrorKind::Unmonitorable, format_args!("cannot monitor {program}: {advice}")));
        }
        let mut words = std::iter::once(&self.job.program).chain(&self.job.arguments).chain(&self.job.environment);
        if words.any(|word| word.as_encoded_bytes().contains(&0)) {
            let program = self.job.program.display();
            let problem = format_args!("cannot run {program}: its name, an argument or a variable holds a NUL byte");
            return Err(Error::new(ErrorKind::Options, problem));
        }
        let (streams, defaults) = self.streams;
        let spawned = streams.spawn_core(defaults, |command| {
            self.user.map(|user| command.uid(user));
            self.group.map(|group| command.gid(group));
        });
        let (core, socket) = spawned.map_err(|error| match std::fs::exists("/proc/self/exe") {
            Ok(true) => failure("start the core", error),
            _ => failure("start the core", "it needs /proc; in a systemd unit, leave that out of InaccessiblePaths="),
        })?;
        let connection = Connection { core: Pid::from_raw(core.id() as i32), socket };
        let error = match connection.send(&ToCore::Run(Box::new(self.job))).map(|()| connection.receive()) {
            Ok(FromCore::Started { pid }) => return Ok((core, connection, pid)),
            Ok(FromCore::Finished { outcome: Err(error), .. }) => error,
            Ok(_) => failure("start the program", "the core did not say that it runs"),
            Err(error) => failure("reach the core", error),
        };
        let _ = connection.send(&ToCore::Kill);
        let _ = connection.socket.shutdown(std::net::Shutdown::Both);
        connection.reap();
        Err(error)
    }
}

#[derive(Debug)]
pub struct Connection {
    pub core: Pid,
    pub socket: UnixStream,
}

impl Connection {
    pub fn send(&self, message: &ToCore) -> io::Result<()> {
        let mut frame = Vec::new();
        mvx_link::encode_frame(message, &mut frame).map_err(io::Error::other)?;
        let mut rest = &frame[..];
        while !rest.is_empty() {
            // Without a signal, which is the host's business.
            match send(self.socket.as_raw_fd(), rest, MsgFlags::MSG_NOSIGNAL) {
                Err(nix::Error::EINTR) => {}
                sent => rest = &rest[sent?..],
            }
        }
        Ok(())
    }

    /// The core's next message. The last is always `Finished`.
    pub fn receive(&self) -> FromCore {
        self.read_message().unwrap_or_else(|error| {
            // A core that has closed its socket is about to be a zombie.
            let is_closed = matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset);
            let wait = if is_closed { WaitPidFlag::empty() } else { WaitPidFlag::WNOHANG };
            let status = waitid(Id::Pid(self.core), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT | wait);
            let cause = match status {
                Ok(WaitStatus::Signaled(_, Signal::SIGSYS, _)) => {
                    ": a seccomp filter killed it; in a systemd unit, SystemCallFilter= must allow @system-service"
                }
                _ => "",
            };
            let error = Error::new(
                ErrorKind::System,
                format_args!("the core has died, and taken every variant with it{cause}"),
            );
            FromCore::Finished { outcome: Err(error), lingers: false }
        })
    }

    /// Reads no further than the message, so that the socket's readiness tells of the next.
    fn read_message(&self) -> io::Result<FromCore> {
        let mut length = [0; 4];
        (&self.socket).read_exact(&mut length)?;
        let mut frame = length.to_vec();
        (&self.socket).take(u32::from_le_bytes(length).into()).read_to_end(&mut frame)?;
        Ok(mvx_link::decode_frame(&frame).map_err(io::Error::other)?.ok_or(io::ErrorKind::UnexpectedEof)?.0)
    }

    /// Waits for the core to end. The host may have reaped it, and nothing is lost by that.
    pub fn reap(&self) {
        while nix::sys::wait::waitpid(self.core, None) == Err(nix::Error::EINTR) {}
    }
}

/// The program's first process, if the event changes it.
pub fn new_pid(event: &Event) -> Option<u32> {
    match event {
        Event::Restarted { pid } | Event::NewLeader { pid, .. } => Some(*pid),
        _ => None,
    }
}

/// Those that no event has told of.
pub fn fatal_divergences(report: &Report) -> impl Iterator<Item = &Divergence> {
    report.divergences.iter().filter(|divergence| divergence.response.action == Action::Aborted)
}
