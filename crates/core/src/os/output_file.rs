//! Writes the files that mvx keeps for its user, so that a full disk leaves none of them half written.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, IsTerminal, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tempfile::NamedTempFile;

pub struct OutputFile {
    file: File,
    /// It is standard output or error, which the program writes to as well.
    is_shared: bool,
}

/// Whether a write failed because the disk, a quota or `RLIMIT_FSIZE` left no room.
pub fn is_out_of_room(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
}

/// A file that is to become `path` once it is whole. An error lacks its random name, so that equal failures read alike.
pub fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    Ok(NamedTempFile::new_in(path.parent().ok_or(ErrorKind::InvalidInput)?).map_err(|error| error.kind())?)
}

impl OutputFile {
    /// Only its owner may read a new file, since it will hold the program's data.
    ///
    /// A standard stream is taken as it is now. Opened anew, it would fail for a socket such as the journal's or for
    /// another user's pipe, and in a file mvx and the program would write over each other.
    pub fn open(path: &Path, options: &mut OpenOptions) -> io::Result<Self> {
        let stream = match path.to_str() {
            Some("/dev/stdout" | "/dev/fd/1" | "/proc/self/fd/1") => io::stdout().as_fd().try_clone_to_owned()?,
            Some("/dev/stderr" | "/dev/fd/2" | "/proc/self/fd/2") => io::stderr().as_fd().try_clone_to_owned()?,
            _ => return Ok(Self { file: options.create(true).mode(0o600).open(path)?, is_shared: false }),
        };
        Ok(Self { file: stream.into(), is_shared: true })
    }

    /// Whether a write can wait for a reader.
    pub fn has_reader(&self) -> bool {
        let is_channel = |status: Metadata| status.file_type().is_fifo() || status.file_type().is_socket();
        self.file.is_terminal() || self.file.metadata().is_ok_and(is_channel)
    }

    /// If this fails, a file of mvx's own is left without any of `lines`, so that it never ends in half of one.
    pub fn write_lines(&self, lines: &[u8]) -> io::Result<()> {
        let mut rest = lines;
        while !rest.is_empty() {
            match (&self.file).write(rest) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(length) => rest = &rest[length..],
                // The program may have made a stream that it shares non-blocking.
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    let _ = poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE);
                }
                Err(error) => {
                    let _ = self.remove_last((lines.len() - rest.len()) as u64);
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// Does nothing if another process has appended since, as one that shares a log may.
    fn remove_last(&self, length: u64) -> io::Result<()> {
        let end = (&self.file).stream_position()?;
        if !self.is_shared && length > 0 && end == self.file.metadata()?.len() {
            self.file.set_len(end.saturating_sub(length))?;
        }
        Ok(())
    }
}
