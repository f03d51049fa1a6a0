//! Where the report goes, or the profiles of a trial. A regular file holds a whole report or what it held before, never part of one.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::model::Error;

use crate::os::output_file::{OutputFile, is_out_of_room, temporary_beside};
use crate::os::queued_file::QueuedFile;

pub struct ReportFile {
    /// What it is, and its path as the user gave it.
    name: String,
    destination: Destination,
}

enum Destination {
    /// A pipe, a terminal, or a descriptor of the caller's.
    Stream(QueuedFile),
    /// `file` is the one that `path` leads to, as far as this process knows.
    Regular { path: PathBuf, file: File },
}

fn unwritable(name: &str, error: &io::Error) -> Error {
    Error::options(format_args!("cannot write the {name}: {error}"))
}

impl ReportFile {
    /// Called before the run, so that a bad path stops it, and `/dev/stdout` is still the caller's.
    pub fn open(name: &Path, what: &str) -> Result<Self, Error> {
        let open = || {
            let (stream, path) = (OutputFile::open(name, File::options().append(true))?, std::path::absolute(name)?);
            let is_descriptor =
                ["/dev/std", "/dev/fd/", "/proc/"].iter().any(|it| path.to_string_lossy().starts_with(it));
            if is_descriptor || !path.metadata()?.is_file() {
                return Ok(Destination::Stream(QueuedFile::new(stream)));
            }
            Ok(Destination::Regular { file: File::options().write(true).open(&path)?, path: path.canonicalize()? })
        };
        let name = format!("{what} {}", name.display());
        Ok(Self { destination: open().map_err(|error| unwritable(&name, &error))?, name })
    }

    pub fn write(&mut self, text: &str) -> Result<(), Error> {
        let written = match &mut self.destination {
            Destination::Stream(stream) => stream.write(text.as_bytes()),
            Destination::Regular { path, file } => match replace(path, text.as_bytes()) {
                // The directory is not writable, or the file is a mount point.
                Err(error) if !is_out_of_room(&error) => overwrite(file, text.as_bytes()),
                replaced => replaced.map(|new| *file = new),
            },
        };
        written.map_err(|error| unwritable(&self.name, &error))
    }

    pub fn flush(&self) -> Result<(), Error> {
        let Destination::Stream(stream) = &self.destination else { return Ok(()) };
        stream.flush().map_err(|error| unwritable(&self.name, &error))
    }
}

fn replace(path: &Path, text: &[u8]) -> io::Result<File> {
    let mut new = temporary_beside(path)?;
    new.as_file_mut().write_all(text)?;
    // Some file systems, such as NFS, say only now that they are full.
    new.as_file().sync_data()?;
    Ok(new.persist(path)?)
}

/// Takes the room first, by filling it with line breaks, which leave an earlier report valid.
fn overwrite(file: &File, text: &[u8]) -> io::Result<()> {
    let status = file.metadata()?;
    if status.nlink() == 0 {
        return Err(io::Error::other("the file has been removed"));
    }
    let write = |bytes: &[u8], offset, length_on_failure| {
        let written = file.write_all_at(bytes, offset).and_then(|()| file.sync_data());
        written.inspect_err(|_| drop(file.set_len(length_on_failure)))
    };
    write(&vec![b'\n'; text.len().saturating_sub(status.len() as usize)], status.len(), status.len())?;
    // This can still fail where a write copies its blocks, as on btrfs.
    write(text, 0, 0)?;
    file.set_len(text.len() as u64)
}
