//! Where mvx's messages go: standard error, or syslog if that is of no use.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;

use rustix::fs::{FileType, fstat};
use rustix::net::{AddressFamily, sockopt};

use super::output_file::OutputFile;
use super::queued_file::QueuedFile;

/// The facility `daemon`, at the level `err`.
const PRIORITY: u8 = 27;

/// Never waits for a reader, but in `flush`.
pub struct Stderr(Option<QueuedFile>);

fn is_unix_socket(file: impl AsFd) -> Option<bool> {
    Some(sockopt::socket_domain(file).ok()? == AddressFamily::UNIX)
}

/// Whether nobody waits for standard error to be closed. A pipe's reader does, and so does one that has given each
/// stream a socket pair in the place of a pipe.
pub fn may_stay_open() -> bool {
    let (output, error) = (io::stdout(), io::stderr());
    let Ok(status) = fstat(&error) else { return false };
    let is_apart = is_unix_socket(&output) == Some(true) && fstat(&output).is_ok_and(|it| it.st_ino != status.st_ino);
    let is_log = is_unix_socket(&error) == Some(true) && (!is_apart || std::env::var_os("JOURNAL_STREAM").is_some());
    is_log || error.is_terminal() || FileType::from_raw_mode(status.st_mode) == FileType::RegularFile
}

impl Stderr {
    /// Under inetd, standard error leads to the client, who must not be told the addresses in a divergence.
    pub fn open() -> Self {
        let file = OutputFile::open("/dev/stderr".as_ref(), &mut File::options()).ok();
        Self(file.filter(|_| is_unix_socket(io::stderr()) != Some(false)).map(QueuedFile::new))
    }

    pub fn syslog() -> Self {
        Self(None)
    }

    pub fn say(&self, text: impl Display) {
        let _ = match &self.0 {
            Some(file) => file.write(format!("mvx: {text}\n").as_bytes()),
            None => to_syslog(&text.to_string()),
        };
    }

    pub fn flush(&self) {
        self.0.iter().for_each(|file| drop(file.flush()));
    }
}

/// One datagram, since a socket's queue may hold as few as ten.
fn to_syslog(text: &str) -> io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(true)?;
    socket.send_to(format!("<{PRIORITY}>mvx[{}]: {text}", std::process::id()).as_bytes(), "/dev/log").map(drop)
}
