//! A file that mvx writes for its user: the log, the report or the trace.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

pub struct Outlet(pub File);

impl Outlet {
    /// Only its owner may read a new file, since it will hold the program's data.
    ///
    /// A standard stream is taken as it is now. Opened anew, it would fail for a socket such as the journal's or for
    /// another user's pipe, and in a file mvx and the program would write over each other.
    pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<Self> {
        let file = match path.to_str() {
            Some("/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1") => io::stdout().as_fd().try_clone_to_owned()?.into(),
            Some("/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2") => io::stderr().as_fd().try_clone_to_owned()?.into(),
            _ => options.create(true).mode(0o600).open(path)?,
        };
        Ok(Self(file))
    }
}

impl Write for &Outlet {
    /// Waits for room, since the program may have made a stream that it shares non-blocking.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match (&self.0).write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let _ = poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE);
                }
                written => return written,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
