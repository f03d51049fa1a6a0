//! Judges where an open file leads, and keeps track of the pipes and socket pairs that have left the run.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use mvx_abi::relaxation::{Destination, Target};
use rustix::fs::{FileType, OFlags, Stat};
use rustix::net::{AddressFamily, RecvFlags, SocketAddrAny, SocketAddrUnix, SocketType, sockopt};
use rustix::pipe::{PIPE_BUF, PipeFlags, SpliceFlags};

use crate::model::{ProgramRules, fits_any};
use crate::os::proc::path_of;

/// The kernel puts this much into one buffer of a Unix stream, even at the least `SO_SNDBUF`.
const SOCKET_ATOMIC_SIZE: u32 = 2048;
/// How many channels that have left are remembered. A forgotten one would carry marks out, and no address.
const MAX_OUTSIDE: usize = 1 << 16;
const SYSLOG: &str = "/dev/log";
const JOURNAL: &str = "/run/systemd/journal";

/// The bits of `Request::TargetOf`.
pub const STDOUT: u8 = 1;
pub const STDERR: u8 = 2;
const LISTS_LIBRARIES: u8 = 4;

/// A pipe by its inode. The two sockets of a pair have in common only the process that made them, so one that leaves
/// the run takes all of that process's pairs with it.
type Channel = u32;

#[derive(Clone, Default)]
pub struct Destinations {
    /// The devices and inodes of the run's standard output and standard error.
    streams: [Option<(u64, u64)>; 2],
    inherited: HashSet<Channel>,
    outside: HashSet<Channel>,
    oldest_first: VecDeque<Channel>,
}

pub fn identity(file: impl AsFd) -> Option<(u64, u64)> {
    rustix::fs::fstat(file).ok().map(|status| (status.st_dev, status.st_ino))
}

fn name_of(address: SocketAddrAny) -> Option<Vec<u8>> {
    let address = SocketAddrUnix::try_from(address).ok()?;
    address
        .path_bytes()
        .map(<[u8]>::to_vec)
        .or_else(|| Some([b"\0", address.abstract_name().filter(|name| !name.is_empty())?].concat()))
}

fn peer_of(socket: BorrowedFd<'_>) -> Option<SocketAddrAny> {
    rustix::net::getpeername(socket).ok().flatten()
}

/// `None` unless it is a pipe or an end of a socket pair, which have no name.
fn channel(file: BorrowedFd<'_>, status: &Stat) -> Option<Channel> {
    match FileType::from_raw_mode(status.st_mode) {
        FileType::Fifo => {
            path_of(file).as_os_str().as_bytes().starts_with(b"pipe:").then_some(status.st_ino as u32 | 1 << 31)
        }
        FileType::Socket if sockopt::socket_domain(file) == Ok(AddressFamily::UNIX) => {
            let ends = [rustix::net::getsockname(file).ok()?, peer_of(file)?];
            let maker = nix::sys::socket::getsockopt(&file, nix::sys::socket::sockopt::PeerCredentials).ok()?;
            ends.into_iter().all(|end| name_of(end).is_none()).then_some(maker.pid() as u32)
        }
        _ => None,
    }
}

/// Also in another root, as for a daemon that has a `/dev/log` of its own.
fn is_log_socket(name: &[u8]) -> bool {
    let path = Path::new(OsStr::from_bytes(name.split(|byte| *byte == 0).next().unwrap_or_default()));
    let is_syslog = path.ends_with(&SYSLOG[1..]) || Path::new(SYSLOG).canonicalize().is_ok_and(|real| real == path);
    is_syslog || path.parent().is_some_and(|it| it.to_string_lossy().split('.').next() == Some(JOURNAL))
}

/// The file's path as the core sees it, and as the process `pid` does.
fn paths(file: BorrowedFd<'_>, pid: u32) -> impl Iterator<Item = PathBuf> {
    let path = path_of(file);
    let bytes = path.as_os_str().as_bytes();
    let path = PathBuf::from(OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)));
    crate::os::proc::from_root_of(pid, &path).into_iter().chain([path])
}

impl Destinations {
    /// For a run that inherits the core's standard streams, and `others`.
    pub fn new<'a>(others: impl Iterator<Item = BorrowedFd<'a>>) -> Self {
        let (input, output, error) = (io::stdin(), io::stdout(), io::stderr());
        let channel = |file: BorrowedFd<'_>| channel(file, &rustix::fs::fstat(file).ok()?);
        let streams = [input.as_fd(), output.as_fd(), error.as_fd()].map(channel);
        let inherited = streams.into_iter().chain(others.map(channel)).flatten().collect();
        Self { streams: [identity(&output), identity(&error)], inherited, ..Self::default() }
    }

    fn is_outside(&self, channel: Channel) -> bool {
        self.inherited.contains(&channel) || self.outside.contains(&channel)
    }

    /// For the process `pid`, of whose standard `streams` it may be, and a call that sends to the Unix socket `name`.
    pub fn judge(
        &self,
        file: BorrowedFd<'_>,
        (pid, streams): (u32, u8),
        name: &[u8],
        rules: &ProgramRules,
    ) -> io::Result<Target> {
        let status = rustix::fs::fstat(file)?;
        let (kind, own) = (FileType::from_raw_mode(status.st_mode), Some((status.st_dev, status.st_ino)));
        let (is_socket, is_file) = (kind == FileType::Socket, kind == FileType::RegularFile);
        let channel = channel(file, &status)
            .filter(|channel| name.is_empty() && streams & LISTS_LIBRARIES == 0 && !self.is_outside(*channel));
        let is_stream = |bit: u8| streams & bit != 0 || self.streams[usize::from(bit) - 1] == own;
        let peer = || Some(name.to_vec()).filter(|name| !name.is_empty()).or_else(|| name_of(peer_of(file)?));
        let destination = match () {
            () if is_socket && sockopt::socket_domain(file)? != AddressFamily::UNIX => Destination::Network,
            () if streams & LISTS_LIBRARIES != 0 => Destination::Log,
            () if channel.is_some() => Destination::Run,
            () if is_stream(STDERR) || file.is_terminal() => Destination::Log,
            () if is_file && rustix::fs::fcntl_getfl(file)?.contains(OFlags::APPEND) => Destination::Log,
            () if is_socket && peer().is_some_and(|name| is_log_socket(&name)) => Destination::Log,
            () if is_file => Destination::File,
            () => Destination::Other,
        };
        let fits = |patterns: &[String]| {
            !patterns.is_empty() && paths(file, pid).any(|path| path.is_absolute() && fits_any(patterns, &path))
        };
        let is_masked = match destination {
            Destination::Network | Destination::Run => false,
            Destination::Log => rules.masks_logs,
            _ => rules.masks_stdout && is_stream(STDOUT) || fits(&rules.masked_files),
        };
        let has_messages = is_socket && sockopt::socket_type(file)? != SocketType::STREAM;
        let atomic_size = if is_socket { SOCKET_ATOMIC_SIZE } else { PIPE_BUF as u32 };
        Ok(Target {
            destination: destination as u8,
            is_masked: is_masked.into(),
            is_unchecked: (is_file && fits(&rules.unchecked_files)).into(),
            has_messages: has_messages.into(),
            channel: channel.unwrap_or(0),
            atomic_size: channel.filter(|_| !has_messages).map_or(0, |_| atomic_size),
        })
    }

    /// Serves `Request::ChannelLeaves` from the process `pid`. Returns the channel, if it was in the run until now.
    pub fn leave(&mut self, file: BorrowedFd<'_>, pid: u32, is_opened: bool) -> Option<Channel> {
        let channel = channel(file, &rustix::fs::fstat(file).ok()?).filter(|channel| !self.is_outside(*channel))?;
        let (path, descriptors) =
            (path_of(file), || std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten());
        let links = || descriptors().flatten().filter(|entry| entry.path().read_link().is_ok_and(|link| link == path));
        if is_opened && links().count() > 1 {
            return None;
        }
        self.outside.insert(channel);
        self.oldest_first.push_back(channel);
        if self.oldest_first.len() > MAX_OUTSIDE {
            self.oldest_first.pop_front().map(|oldest| self.outside.remove(&oldest));
        }
        Some(channel)
    }
}

/// Up to `length` bytes of a pipe or a stream socket after the first `skipped`, which all stay there.
pub fn peek(file: BorrowedFd<'_>, skipped: usize, length: usize) -> io::Result<Vec<u8>> {
    /// More than a socket's buffer holds.
    const MOST_SKIPPED: usize = 16 << 20;
    let mut bytes = vec![0; skipped.min(MOST_SKIPPED) + length];
    let got = match sockopt::socket_type(file) {
        Ok(SocketType::STREAM) => rustix::net::recv(file, &mut bytes, RecvFlags::PEEK | RecvFlags::DONTWAIT)?.0,
        Ok(_) => 0,
        Err(_) => {
            let (reading, writing) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
            rustix::pipe::tee(file, &writing, bytes.len(), SpliceFlags::NONBLOCK)?;
            rustix::io::read(reading, &mut bytes)?
        }
    };
    Ok(bytes.get(skipped..got).unwrap_or_default().to_vec())
}
