//! A file that the leader has mapped, as the core reads it for followers.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use bytes::Bytes;
use mvx_abi::request::file_version;
use mvx_compact::{Copies, DigestKey};
use rustix::fs::SeekFrom;
use serde::{Deserialize, Serialize};

use crate::os::proc::{descriptor_path, path_of};
use crate::os::stored_fd::StoredFd;

/// The most that is read at once, so that other events do not wait long.
const MOST_DATA: u64 = 4 << 20;
const PIECE: u64 = 64 << 10;

/// A range of a file, without the pieces that are all zeros.
#[derive(Clone, Serialize, Deserialize)]
pub struct Contents {
    pub range: Range<u64>,
    /// Of the whole file.
    pub size: u64,
    pub pieces: Vec<(u64, Bytes)>,
    /// Set if the follower's host may take pieces from its own file of this path.
    pub path: Option<PathBuf>,
    /// The offset, length and hash of each such piece.
    references: Vec<(u64, usize, [u8; 32])>,
}

impl Contents {
    /// For a static file: puts references in the place of pieces.
    pub fn shrink(&mut self, key: &DigestKey) {
        let long = self.pieces.extract_if(.., |(_, data)| data.len() >= mvx_compact::BLOCK);
        self.references = long.map(|(offset, data)| (offset, data.len(), mvx_compact::hash(key, &data))).collect();
    }

    /// Undoes `shrink`, if this host's file has the same bytes.
    pub fn expand(&mut self, copies: &Copies) -> Option<()> {
        let path = self.path.as_ref().filter(|_| self.references.len() as u64 <= MOST_DATA / PIECE)?;
        for (offset, length, hash) in &self.references {
            let mut piece = vec![0; (*length).min(PIECE as usize)];
            copies.read(path, *offset, hash, &mut piece)?;
            self.pieces.push((*offset, piece.into()));
        }
        self.pieces.sort_by_key(|(offset, _)| *offset);
        self.references.clear();
        Some(())
    }

    pub fn is_whole(&self) -> bool {
        self.references.is_empty()
    }
}

pub struct Source {
    file: StoredFd,
    /// The descriptor is the core's own, and only for reading. Otherwise it shares the program's open file.
    pub is_reopened: bool,
    first_version: u32,
}

fn version(file: &File) -> io::Result<u32> {
    file.metadata().map(|it| file_version(it.ctime(), it.ctime_nsec() as u32, it.size()))
}

impl Source {
    /// The program's open file holds its locks, and a follower must get no more than to read. So the file is opened
    /// again, unless the core may not, or that would break a lease.
    pub fn new(programs: OwnedFd) -> io::Result<Self> {
        let reopened = (!crate::os::has_write_lease(programs.as_fd()))
            .then(|| File::open(descriptor_path(&programs)).ok())
            .flatten();
        let (is_reopened, file) = (reopened.is_some(), reopened.unwrap_or_else(|| programs.into()));
        Ok(Self { first_version: version(&file)?, file: StoredFd::new(file)?, is_reopened })
    }

    /// Always the same open file, so that the kernel merges a follower's mappings as it does the leader's.
    pub fn file(&self) -> io::Result<File> {
        self.file.get().map(File::from)
    }

    pub fn version(&self) -> io::Result<u32> {
        version(&self.file()?)
    }

    pub fn path(&self) -> Option<PathBuf> {
        self.file().ok().map(path_of)
    }

    /// Its path, if it has been written since it was first mapped.
    pub fn changed_path(&self) -> Option<PathBuf> {
        self.file().ok().filter(|file| version(file).is_ok_and(|now| now != self.first_version)).map(path_of)
    }

    /// The start of `wanted`, or all of it.
    pub fn read(&self, wanted: Range<u64>) -> io::Result<Contents> {
        let file = self.file()?;
        let (size, mut pieces, mut offset, mut budget) =
            (file.metadata()?.len(), Vec::new(), wanted.start, MOST_DATA / PIECE);
        while offset < wanted.end.min(size) && budget > 0 {
            // Finding holes moves the file's position.
            match self.is_reopened.then(|| rustix::fs::seek(&file, SeekFrom::Data(offset))) {
                Some(Ok(data)) if data >= offset + PIECE => offset += (data - offset) / PIECE * PIECE,
                Some(Err(rustix::io::Errno::NXIO)) => offset = size,
                _ => {
                    let mut piece = vec![0; PIECE.min(wanted.end - offset) as usize];
                    let length = file.read_at(&mut piece, offset)?;
                    piece.truncate(length);
                    pieces.extend((piece[..] != ZEROS[..length]).then(|| (offset, piece.into())));
                    (offset, budget) = (offset + PIECE, budget - 1);
                }
            }
        }
        Ok(Contents {
            range: wanted.start..if offset >= size { wanted.end } else { offset.min(wanted.end) },
            size,
            pieces,
            path: None,
            references: Vec::new(),
        })
    }
}

static ZEROS: [u8; PIECE as usize] = [0; _];
