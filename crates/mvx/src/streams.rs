//! A command's standard streams, which hold for all its runs as those of `std::process::Command` do.
//!
//! A `Stdio` can be neither copied nor examined. So the first core that gets one sends back the descriptor that it became.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::fs::{FileType, fstat};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

/// The streams of a run that does not set its own.
pub type Defaults = [fn() -> Stdio; 3];

pub const INHERITED: Defaults = [Stdio::inherit; 3];

#[derive(Debug, Default)]
enum Stream {
    #[default]
    Unset,
    Given(Stdio),
    Piped,
    Kept(OwnedFd),
}

/// A clone has the streams that were set by then.
#[derive(Clone, Debug, Default)]
pub struct Streams([Option<Arc<Mutex<Stream>>>; 3]);

impl Streams {
    pub fn set(&mut self, number: usize, stream: Stdio) {
        self.0[number] = Some(Arc::new(Stream::Given(stream).into()));
    }

    /// Starts a core with these streams, after `set_up`.
    pub fn spawn_core(self, defaults: Defaults, set_up: impl FnOnce(&mut Command)) -> io::Result<(Child, UnixStream)> {
        let shared = self.0.map(Option::unwrap_or_default);
        let mut streams = shared.each_ref().map(|stream| stream.lock().unwrap_or_else(PoisonError::into_inner));
        let is_new = streams.each_ref().map(|stream| matches!(**stream, Stream::Given(_)));
        let way_back = is_new.contains(&true).then(UnixDatagram::pair).transpose()?;
        let (receiver, sender) = way_back.unzip();
        let [stdin, stdout, stderr] = [0, 1, 2].map(|number| streams[number].for_run(defaults[number]));
        let (stdin, stdout, stderr) = (stdin?, stdout?, stderr?);
        let (core, socket) = mvx_core::spawn_core(|command| {
            set_up(command.stdin(stdin).stdout(stdout).stderr(stderr));
            sender.into_iter().for_each(|sender| send_back(command, sender, is_new));
        })?;

        let is_piped = [core.stdin.is_some(), core.stdout.is_some(), core.stderr.is_some()];
        for (number, descriptor) in std::iter::from_fn(|| receive(receiver.as_ref()?)) {
            *streams[number] = match is_piped[number] {
                true => Stream::Piped,
                false if is_awaited(&descriptor) => Stream::Unset,
                false => Stream::Kept(descriptor),
            };
        }
        Ok((core, socket))
    }
}

impl Stream {
    fn for_run(&mut self, default: fn() -> Stdio) -> io::Result<Stdio> {
        match self {
            Self::Piped => Ok(Stdio::piped()),
            Self::Kept(descriptor) => descriptor.try_clone().map(Into::into),
            _ => Ok(if let Self::Given(stream) = mem::take(self) { stream } else { default() }),
        }
    }
}

/// Whether somebody may wait for the program to close this. A copy that was kept would make that a deadlock.
fn is_awaited(descriptor: &OwnedFd) -> bool {
    let identity = |file: BorrowedFd<'_>| fstat(file).ok().map(|status| (status.st_dev, status.st_ino));
    let own = [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()].map(identity);
    let kind = fstat(descriptor).map(|status| FileType::from_raw_mode(status.st_mode));
    let has_peer = matches!(kind, Ok(FileType::Fifo | FileType::Socket)) || io::IsTerminal::is_terminal(descriptor);
    has_peer && !own.contains(&identity(descriptor.as_fd()))
}

#[allow(unsafe_code)]
fn send_back(command: &mut Command, sender: UnixDatagram, is_wanted: [bool; 3]) {
    let send = move || {
        for number in (0..3u8).filter(|number| is_wanted[usize::from(*number)]) {
            // SAFETY: the forked process has one thread, and a stream that is closed only makes the send fail.
            let stream = [unsafe { BorrowedFd::borrow_raw(number.into()) }];
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut rights = SendAncillaryBuffer::new(&mut space);
            rights.push(SendAncillaryMessage::ScmRights(&stream));
            let _ = net::sendmsg(&sender, &[IoSlice::new(&[number])], &mut rights, SendFlags::NOSIGNAL);
        }
        Ok(())
    };
    // SAFETY: the closure neither allocates nor locks.
    unsafe { command.pre_exec(send) };
}

/// All were sent before the core's exec, and so before its spawn returned.
fn receive(receiver: &UnixDatagram) -> Option<(usize, OwnedFd)> {
    let (mut number, mut space) = ([0], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    net::recvmsg(receiver, &mut [IoSliceMut::new(&mut number)], &mut rights, flags).ok()?;
    let RecvAncillaryMessage::ScmRights(mut descriptors) = rights.drain().next()? else { return None };
    Some((number[0].into(), descriptors.next()?))
}
