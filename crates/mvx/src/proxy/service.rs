//! systemd's protocols. The manager knows this process as the service's main one, and the program must not notice.

use std::ffi::{OsStr, OsString};
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::OwnedFd;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;

use mvx_abi::control::{PID_MARK, PID_VARIABLES};
use nix::fcntl::{F_DUPFD_CLOEXEC, fcntl};
use nix::sys::socket::{self, AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag, SockType};
use nix::sys::socket::{UnixAddr, UnixCredentials, sockopt};

const SOCKET_VARIABLE: &str = "NOTIFY_SOCKET";
/// The limits of systemd and of the kernel.
const MAX_MESSAGE: usize = 4096;
const MAX_DESCRIPTORS: usize = 253;
/// How far a sender's ancestry is followed, and how many messages may delay a signal.
const MAX_DEPTH: usize = 64;
const MAX_BATCH: usize = 64;

/// By default a manager hears only the main process, so the program's notifications go through this one.
pub struct Notifications {
    pub socket: OwnedFd,
    manager: UnixAddr,
}

/// Rewrites the entries of the program's `environment` that were meant for this process.
pub fn take_over(environment: &mut Vec<OsString>) -> nix::Result<Option<Notifications>> {
    for name in PID_VARIABLES {
        let own = format!("{name}{}", std::process::id());
        let entries = environment.iter_mut().filter(|entry| **entry == *own);
        entries.for_each(|entry| *entry = format!("{name}{PID_MARK}").into());
    }
    // It would keep the sockets from the leader, whose pidfd has no id yet. `LISTEN_PID` alone is enough for them.
    if let Some(own) = own_pidfd_id().map(|id| format!("LISTEN_PIDFDID={id}")) {
        environment.retain(|entry| *entry != *own);
    }
    let entry_for =
        |address: &[u8]| OsStr::from_bytes(&[SOCKET_VARIABLE.as_bytes(), b"=", address].concat()).to_owned();
    let inherited = std::env::var_os(SOCKET_VARIABLE).map(|address| entry_for(address.as_bytes()));
    let entry = environment.iter_mut().find(|entry| Some(&**entry) == inherited.as_ref());
    let Some((entry, manager)) = entry.zip(manager()) else { return Ok(None) };

    let socket = socket::socket(AddressFamily::Unix, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: the copy is new. A closed standard stream must stay closed.
    let socket = unsafe { std::os::fd::FromRawFd::from_raw_fd(fcntl(socket, F_DUPFD_CLOEXEC(3))?) };
    let notifications = Notifications { socket, manager };
    socket::setsockopt(&notifications.socket, sockopt::PassCred, &true)?;
    // The kernel chooses an abstract name.
    socket::bind(notifications.socket.as_raw_fd(), &UnixAddr::new_unnamed())?;
    let address: UnixAddr = socket::getsockname(notifications.socket.as_raw_fd())?;
    *entry = entry_for(&[b"@", address.as_abstract().unwrap_or_default()].concat());
    Ok(Some(notifications))
}

fn own_pidfd_id() -> Option<u64> {
    let pidfd = rustix::process::pidfd_open(rustix::process::getpid(), rustix::process::PidfdFlags::empty());
    Some(rustix::fs::fstat(pidfd.ok()?).ok()?.st_ino)
}

fn is_pidfd_of(descriptor: RawFd, pid: u32) -> bool {
    let details = std::fs::read_to_string(format!("/proc/self/fdinfo/{descriptor}")).unwrap_or_default();
    details.lines().any(|line| line == format!("Pid:\t{pid}"))
}

fn manager() -> Option<UnixAddr> {
    match std::env::var_os(SOCKET_VARIABLE)?.as_bytes() {
        [b'@', name @ ..] => UnixAddr::new_abstract(name).ok(),
        path @ [b'/', ..] => UnixAddr::new(path).ok(),
        _ => None,
    }
}

impl Notifications {
    pub fn with_socket(socket: OwnedFd) -> Option<Self> {
        Some(Self { socket, manager: manager()? })
    }

    /// Passes on what has arrived. `leader` is the program's first process.
    pub fn pass_on(&self, leader: u32) {
        let _ = (0..MAX_BATCH).try_for_each(|_| self.pass_one(leader));
    }

    fn pass_one(&self, leader: u32) -> nix::Result<()> {
        let (mut text, mut space) = ([0; MAX_MESSAGE], nix::cmsg_space!([RawFd; MAX_DESCRIPTORS], UnixCredentials));
        let (mut sender, mut descriptors, mut parts) = (0, Vec::new(), [IoSliceMut::new(&mut text)]);
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_CMSG_CLOEXEC;
        let message = socket::recvmsg::<()>(self.socket.as_raw_fd(), &mut parts, Some(&mut space), flags)?;
        for control in message.cmsgs()? {
            match control {
                ControlMessageOwned::ScmCredentials(credentials) => sender = credentials.pid() as u32,
                ControlMessageOwned::ScmRights(rights) => descriptors.extend(rights),
                _ => {}
            }
        }
        let (length, is_whole) = (message.bytes, !message.flags.contains(MsgFlags::MSG_TRUNC));
        // Any local process can reach an abstract socket.
        if is_whole && (sender == leader || is_descendant(sender)) {
            // The manager must go on watching this process, whose status tells of a divergence.
            let (claim, lines) = (format!("MAINPID={leader}"), text[..length].split_inclusive(|byte| *byte == b'\n'));
            let has_leaders_pidfd = matches!(descriptors[..], [only] if is_pidfd_of(only, leader));
            let is_pidfd_claim = |line: &[u8]| has_leaders_pidfd && line.trim_ascii_end() == b"MAINPIDFD=1";
            let passed = if lines.clone().any(is_pidfd_claim) { &[][..] } else { &descriptors };
            let kept = lines.filter(|line| line.trim_ascii_end() != claim.as_bytes() && !is_pidfd_claim(line));
            let (text, rights) = (kept.collect::<Vec<_>>().concat(), [ControlMessage::ScmRights(passed)]);
            let (socket, parts, rights) =
                (self.socket.as_raw_fd(), [IoSlice::new(&text)], &rights[..passed.len().min(1)]);
            let _ = socket::sendmsg(socket, &parts, rights, MsgFlags::MSG_NOSIGNAL, Some(&self.manager));
        }
        descriptors.into_iter().try_for_each(nix::unistd::close)
    }
}

/// The core adopts the program's orphans, so all its processes descend from this one.
fn is_descendant(pid: u32) -> bool {
    let parent = |pid: &u32| {
        let status = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let after_name = str::from_utf8(status.rsplit(|byte| *byte == b')').next()?).ok()?;
        after_name.split_ascii_whitespace().nth(1)?.parse().ok()
    };
    std::iter::successors(Some(pid), parent).take(MAX_DEPTH).any(|ancestor| ancestor == std::process::id())
}
