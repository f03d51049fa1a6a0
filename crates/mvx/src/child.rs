//! A run in progress, and what it leaves.

use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, ChildStderr, ChildStdin, ChildStdout, ExitStatus, Stdio};

use mvx_core::job::{Finish, FromCore, Job, ToCore};
use nix::sys::socket::{MsgFlags, send};

use crate::{Divergence, Error, ErrorKind, Report};

/// Running variants. They go on if this is dropped, and end with the calling process.
#[derive(Debug)]
pub struct Child {
    /// The program's standard input, if it was piped.
    pub stdin: Option<ChildStdin>,
    /// The program's standard output, if it was piped.
    pub stdout: Option<ChildStdout>,
    /// The program's standard error, if it was piped.
    pub stderr: Option<ChildStderr>,
    core: Option<process::Child>,
    socket: UnixStream,
    pid: u32,
    outcome: Option<Result<Finish, Error>>,
}

/// What a finished run leaves.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output {
    /// The program's own, or an exit with 123 after a divergence.
    pub status: ExitStatus,
    /// What the leader wrote to its standard output.
    pub stdout: Vec<u8>,
    /// What the leader wrote to its standard error.
    pub stderr: Vec<u8>,
    /// Why the variants were stopped, if they were.
    pub divergence: Option<Divergence>,
    /// The whole report.
    pub report: Report,
}

pub(crate) fn failure(what: &str, error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::System, format_args!("cannot {what}: {error}"))
}

impl Child {
    pub(crate) fn start(job: Job, [stdin, stdout, stderr]: [Stdio; 3]) -> Result<Self, Error> {
        let spawned = mvx_core::spawn_core(|command| _ = command.stdin(stdin).stdout(stdout).stderr(stderr));
        let (mut core, socket) = spawned.map_err(|error| failure("start the core", error))?;
        let (stdin, stdout, stderr) = (core.stdin.take(), core.stdout.take(), core.stderr.take());
        let mut child = Self { stdin, stdout, stderr, core: Some(core), socket, pid: 0, outcome: None };
        child.send(&ToCore::Run(Box::new(job))).map_err(|error| failure("reach the core", error))?;
        match child.receive() {
            Some(FromCore::Started { pid }) => child.pid = pid,
            _ => drop(child.wait()?),
        }
        Ok(child)
    }

    pub(crate) fn send(&self, message: &ToCore) -> io::Result<()> {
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

    /// The core's next message, or `None` once the outcome is known.
    pub(crate) fn receive(&mut self) -> Option<FromCore> {
        if self.outcome.is_some() {
            return None;
        }
        let (outcome, lingers) = match self.read_message() {
            Ok(FromCore::Finished { outcome, lingers }) => (outcome, lingers),
            Ok(message) => return Some(message),
            Err(_) => (Err(Error::new(ErrorKind::System, "the core has died, and taken every variant with it")), false),
        };
        self.outcome = Some(outcome);
        if !lingers {
            self.core.take().map(|mut core| core.wait());
        }
        None
    }

    /// Reads no further than the message, so that the socket's readiness tells of the next.
    fn read_message(&mut self) -> io::Result<FromCore> {
        let mut length = [0; 4];
        self.socket.read_exact(&mut length)?;
        let mut frame = length.to_vec();
        (&self.socket).take(u32::from_le_bytes(length).into()).read_to_end(&mut frame)?;
        Ok(mvx_link::decode_frame(&frame).map_err(io::Error::other)?.ok_or(io::ErrorKind::UnexpectedEof)?.0)
    }

    pub(crate) fn socket(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// Leaves the core to whoever inherits it, for a process that is about to end.
    pub(crate) fn disown(&mut self) {
        self.core = None;
    }

    /// The id of the leader's first process.
    pub fn id(&self) -> u32 {
        self.pid
    }

    /// Kills every process of every variant.
    pub fn kill(&mut self) -> Result<(), Error> {
        // A core that cannot be reached has ended the run already.
        let _ = self.send(&ToCore::Kill);
        Ok(())
    }

    /// Closes the program's standard input, and waits for its first process to end.
    pub fn wait(&mut self) -> Result<ExitStatus, Error> {
        self.finish().map(|finish| ExitStatus::from_raw(finish.status))
    }

    pub(crate) fn finish(&mut self) -> Result<&Finish, Error> {
        self.stdin = None;
        while self.receive().is_some() {}
        match &self.outcome {
            Some(outcome) => outcome.as_ref().map_err(Clone::clone),
            None => Err(failure("learn how the run ended", "the core said nothing")),
        }
    }

    /// The report, once [`wait`](Self::wait) has succeeded.
    pub fn report(&self) -> Option<&Report> {
        Some(&self.outcome.as_ref()?.as_ref().ok()?.report)
    }

    /// As [`wait`](Self::wait), and collects the streams that were piped.
    pub fn wait_with_output(mut self) -> Result<Output, Error> {
        fn read_all(stream: Option<impl Read>) -> io::Result<Vec<u8>> {
            let mut bytes = Vec::new();
            stream.map(|mut stream| stream.read_to_end(&mut bytes)).transpose()?;
            Ok(bytes)
        }
        self.stdin = None;
        let (stdout, stderr) = (self.stdout.take(), self.stderr.take());
        let streams = std::thread::scope(|scope| {
            let stderr = scope.spawn(|| read_all(stderr));
            io::Result::Ok((read_all(stdout)?, stderr.join().map_err(|_| io::ErrorKind::Other)??))
        });
        let (stdout, stderr) = streams.map_err(|error| failure("read the program's output", error))?;
        let Finish { status, report } = self.finish()?;
        let divergence = report.divergences.first().cloned();
        Ok(Output { status: ExitStatus::from_raw(*status), stdout, stderr, divergence, report: report.clone() })
    }
}

impl Drop for Child {
    /// A core that is still at work must not be left a zombie.
    fn drop(&mut self) {
        if let Some(mut core) = self.core.take() {
            let _ = std::thread::Builder::new().name("mvx-reaper".into()).spawn(move || core.wait());
        }
    }
}
