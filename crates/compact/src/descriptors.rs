//! Follows a log's calls to guess which static file, and where in it, a payload came from.
//!
//! A wrong guess costs a round trip and nothing else, since the other host checks the payload's hash.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use mvx_abi::record::{Frame, Tag};
use mvx_abi::table::TABLE;

/// Bounds both the descriptors and the unfinished calls of one log.
const MAX_TRACKED: usize = 1024;

#[derive(Clone)]
struct Open {
    path: Rc<Path>,
    position: u64,
}

/// A call between its `Enter` and its `Leave`.
enum Pending {
    Open(Rc<Path>),
    Duplicate(i32),
    Seek(i32),
    /// At this offset, or else at the descriptor's own.
    Read(i32, Option<u64>),
}

/// The record that the frames belong to.
#[derive(Default)]
enum Record {
    #[default]
    Other,
    Enter,
    /// An `openat` by this thread and from this directory, whose path is still to come.
    Opening(usize, i32),
    Read(Open),
}

/// One log's descriptors of static files.
#[derive(Default)]
pub struct Descriptors {
    open: HashMap<i32, Open>,
    pending: HashMap<usize, Pending>,
    record: Record,
}

impl Descriptors {
    /// What a child starts with.
    pub fn inherited(&self) -> Self {
        Self { open: self.open.clone(), ..Self::default() }
    }

    pub(crate) fn is_entering(&self) -> bool {
        matches!(self.record, Record::Enter | Record::Opening(..))
    }

    /// Takes each frame in order, and returns the file and offset of a payload that came from under `roots`.
    pub(crate) fn see(&mut self, frame: Frame<'_>, roots: &[PathBuf], pid: u32) -> Option<(Rc<Path>, u64)> {
        let head = frame.head;
        match (head.tag(), &mut self.record) {
            (Tag::Enter, _) if roots.is_empty() => self.record = Record::Enter,
            (Tag::Enter, _) => self.record = self.enter(frame).unwrap_or(Record::Enter),
            (Tag::Leave, _) => self.record = self.leave(frame).unwrap_or_default(),
            (Tag::End, _) => self.record = Record::Other,
            (Tag::Bytes, &mut Record::Opening(thread, directory)) => {
                let path = resolve(frame.payload, directory, pid)?;
                if roots.iter().any(|root| path.starts_with(root)) {
                    self.expect(thread, Pending::Open(path.into()));
                }
            }
            (Tag::Bytes, Record::Read(open)) => {
                return Some((open.path.clone(), open.position.checked_add(head.offset() as u64)?));
            }
            _ => {}
        }
        None
    }

    fn expect(&mut self, thread: usize, call: Pending) {
        // Threads that die in a call leave their entries behind.
        if self.pending.len() >= MAX_TRACKED {
            self.pending.clear();
        }
        self.pending.insert(thread, call);
    }

    fn enter(&mut self, frame: Frame<'_>) -> Option<Record> {
        let (spec, thread, first) = (TABLE.get(frame.head.index())?, frame.head.offset(), frame.word(0)? as i32);
        let call = match spec.name {
            "openat" | "openat2" => return Some(Record::Opening(thread, first)),

            _ if !self.open.contains_key(&first) => return None,
            "close" => return self.open.remove(&first).and(None),
            "dup" | "dup2" | "dup3" | "fcntl" if spec.returns_descriptor => Pending::Duplicate(first),
            "lseek" => Pending::Seek(first),
            "read" | "readv" => Pending::Read(first, None),
            "pread64" | "preadv" | "preadv2" => Pending::Read(first, frame.word(3).filter(|at| *at != u64::MAX)),
            _ => return None,
        };
        self.expect(thread, call);
        None
    }

    fn leave(&mut self, frame: Frame<'_>) -> Option<Record> {
        if self.open.is_empty() && self.pending.is_empty() {
            return None;
        }
        let call = self.pending.remove(&frame.head.offset());
        let result = frame.word(0).filter(|result| *result as i64 >= 0)?;
        let opened = match call {
            Some(Pending::Open(path)) => Some(Open { path, position: 0 }),
            Some(Pending::Duplicate(fd)) => self.open.get(&fd).cloned(),
            Some(Pending::Seek(fd)) => {
                self.open.get_mut(&fd)?.position = result;
                return None;
            }
            Some(Pending::Read(fd, offset)) => {
                let open = self.open.get_mut(&fd)?;
                let position = offset.unwrap_or(open.position);
                if offset.is_none() {
                    open.position = position.saturating_add(result);
                }
                return Some(Record::Read(Open { path: open.path.clone(), position }));
            }
            None => None,
        };
        if TABLE.get(frame.head.index())?.returns_descriptor {
            self.open.remove(&(result as i32));
        }
        if self.open.len() < MAX_TRACKED {
            self.open.insert(result as i32, opened?);
        }
        None
    }
}

/// The absolute path that process `pid` means. `..` is resolved by name, so that it cannot lead out of a root unseen.
fn resolve(path: &[u8], directory: i32, pid: u32) -> Option<PathBuf> {
    let path = Path::new(OsStr::from_bytes(path.get(..path.len().min(libc::PATH_MAX as usize))?));
    let mut resolved = match directory {
        _ if path.is_absolute() => PathBuf::new(),
        libc::AT_FDCWD => std::fs::read_link(format!("/proc/{pid}/cwd")).ok()?,
        directory => std::fs::read_link(format!("/proc/{pid}/fd/{directory}")).ok()?,
    };
    for component in path.components() {
        match component {
            Component::ParentDir => _ = resolved.pop(),
            Component::CurDir => {}
            name => resolved.push(name),
        }
    }
    Some(resolved)
}
