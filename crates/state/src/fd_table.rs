//! The descriptor table: each number, the open file behind it, and what is known of that file.
//!
//! A number that has no entry was inherited or received, or is closed.

use alloc::vec::Vec;
use core::ops::RangeInclusive;

use mvx_abi::procfs::{AddressFile, ProcFile};
use mvx_abi::relaxation::Target;

use crate::addresses::Tail;

/// Bounds the memory that a result from a hijacked leader can cost a follower.
const MAX_DESCRIPTORS: usize = 1 << 24;

/// An open file on which calls need more than to be compared and replicated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    /// Each variant has opened it for itself. A follower's descriptor for it is `real`.
    Own {
        real: Option<i32>,
    },
    /// A file of `/proc` that holds addresses, and has a `ProcView`.
    Addresses,
    Signalfd,
}

/// One variant's own text of a file of `/proc`.
#[derive(Clone)]
pub struct ProcView {
    pub file: ProcFile,
    pub kind: AddressFile,
    pub position: u64,
    /// As of the last read from the start.
    pub text: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FileKind {
    Regular,
    Tcp,
    /// Another socket, a pipe, or a source of events.
    Channel,
    #[default]
    Device,
}

/// Why writes to a file other than a TCP socket can be held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Holding {
    #[default]
    No,
    /// The file system has reserved room up to this offset.
    Append {
        reserved: u64,
    },
    Pipe,
    UnixStream,
    /// `/dev/null`. A write has no effect, and so need not even be held.
    Null,
}

/// Why a read need not wait for held output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Other,
    /// It knows nothing of other files, and tells whether a read would block.
    Pipe,
    /// `/dev/zero` or `/dev/urandom`: a read never blocks, and can be made again.
    Endless,
}

/// What the leader has asked its kernel, so that it need not ask at every call.
#[derive(Clone, Copy, Default)]
pub struct Status {
    pub kind: FileKind,
    pub source: Source,
    pub inode: u64,
    /// As last seen. Another process may have changed it.
    pub is_nonblocking: Option<bool>,
    /// The error of a held send, which the program has not been given yet.
    pub send_error: Option<u32>,
    /// How much room it had, and the queue's epoch at that time; or its batch, unless this is a TCP socket.
    pub room: (u32, u32),
    /// How many writes it has had in lock-step since mvx last looked whether they can be held.
    pub writes: u32,
    pub holding: Holding,
    /// Its destination, and how many channels had left the run when the core gave that.
    pub target: Option<(Target, u32)>,
    /// The core has been told that this channel leaves the run.
    pub has_left: bool,
    /// The core has been told that an address was masked here, or has passed through.
    pub is_reported: bool,
}

#[derive(Clone, Default)]
pub struct OpenFile {
    /// A regular file or a directory that was opened only to read.
    pub is_read_only: bool,
    /// No other process can have it: it was made here, since the last fork, and not passed on.
    pub is_private: bool,
    pub is_epoll: bool,
    /// One of the files that libc maps for a locale.
    pub is_locale_data: bool,
    /// How much its last huge write left unwritten.
    pub unwritten: u64,
    pub status: Option<Status>,
    pub view: Option<ProcView>,
    pub tail: Tail,
    special: Option<Special>,
    /// How many numbers lead to it.
    references: u32,
}

impl OpenFile {
    pub fn special(&self) -> Option<Special> {
        self.special
    }
}

#[derive(Clone, Default)]
pub struct FdTable {
    /// For each number, 0 or one more than the index of its file.
    numbers: Vec<u32>,
    files: Vec<OpenFile>,
    /// The indexes of the files to which no number leads.
    unused: Vec<u32>,
    special_bits: u64,
}

impl FdTable {
    #[inline]
    fn index(&self, fd: i32) -> Option<usize> {
        (*self.numbers.get(fd as u32 as usize)? as usize).checked_sub(1)
    }

    #[inline]
    pub fn get(&mut self, fd: i32) -> Option<&mut OpenFile> {
        self.index(fd).and_then(|index| self.files.get_mut(index))
    }

    /// For a number that the kernel has taken for an open one.
    #[inline]
    pub fn get_or_add(&mut self, fd: i32) -> Option<&mut OpenFile> {
        if self.index(fd).is_none() {
            self.grow_to(fd)?;
            let index = self.unused.pop().unwrap_or_else(|| {
                self.files.push(OpenFile::default());
                self.files.len() as u32 - 1
            });
            self.link(fd, index as usize);
        }
        self.get(fd)
    }

    /// The kernel has put a new open file at `fd`.
    pub fn open(&mut self, fd: i32) -> Option<&mut OpenFile> {
        self.close(fd as u32..=fd as u32, drop);
        let file = self.get_or_add(fd)?;
        file.is_private = true;
        Some(file)
    }

    /// `dup`, onto a number that is closed.
    pub fn duplicate(&mut self, from: i32, to: i32) {
        self.close(to as u32..=to as u32, drop);
        if let Some(index) = self.get_or_add(from).is_some().then(|| self.index(from)).flatten()
            && self.grow_to(to).is_some()
        {
            self.link(to, index);
        }
    }

    /// Gives `release` each file whose last number is in `range`.
    pub fn close(&mut self, range: RangeInclusive<u32>, mut release: impl FnMut(OpenFile)) {
        let mut was_special = false;
        for (_, number) in range.clone().zip(self.numbers.iter_mut().skip(*range.start() as usize)) {
            let Some(index) = core::mem::take(number).checked_sub(1) else { continue };
            let file = &mut self.files[index as usize];
            was_special |= file.special.is_some();
            file.references -= 1;
            if file.references == 0 {
                release(core::mem::take(file));
                self.unused.push(index);
            }
        }
        if was_special {
            self.find_special();
        }
    }

    pub fn set_special(&mut self, fd: i32, special: Special) {
        self.get_or_add(fd).into_iter().for_each(|file| file.special = Some(special));
        self.find_special();
    }

    /// Bit `fd % 64` is set for every special `fd`, so that most calls can be told from those without a lock.
    pub fn special_bits(&self) -> u64 {
        self.special_bits
    }

    pub fn iter(&self) -> impl Iterator<Item = (i32, &OpenFile)> {
        (0..self.numbers.len() as i32).filter_map(|fd| Some((fd, self.files.get(self.index(fd)?)?)))
    }

    /// The table of a child, which shares every open file with this process from now on.
    pub fn fork(&mut self) -> Self {
        self.files.iter_mut().for_each(|file| file.is_private = false);
        let mut child = self.clone();
        for file in &mut child.files {
            // The addresses in its parent's files are not the child's own.
            file.special = file.special.filter(|special| *special != Special::Addresses);
            (file.view, file.status, file.unwritten, file.tail) = (None, None, 0, Tail::default());
        }
        child.find_special();
        child
    }

    /// For a table that another process can change.
    pub fn forget_plain_files(&mut self) {
        let plain = Vec::from_iter(self.iter().filter(|(_, file)| file.special.is_none()).map(|(fd, _)| fd as u32));
        plain.into_iter().for_each(|fd| self.close(fd..=fd, drop));
    }

    /// At a hand-over: only a leader keeps a `Status` true, or a `Tail` that is not open.
    pub fn forget_statuses(&mut self) {
        for file in &mut self.files {
            (file.status, file.tail) = (None, if file.tail.is_open() { file.tail } else { Tail::default() });
        }
    }

    fn grow_to(&mut self, fd: i32) -> Option<()> {
        let index = usize::try_from(fd).ok().filter(|index| *index < MAX_DESCRIPTORS)?;
        if index >= self.numbers.len() {
            self.numbers.resize((index + 1).next_power_of_two().max(64), 0);
        }
        Some(())
    }

    fn link(&mut self, fd: i32, index: usize) {
        self.numbers[fd as usize] = index as u32 + 1;
        self.files[index].references += 1;
        self.special_bits |= u64::from(self.files[index].special.is_some()) << (fd % 64);
    }

    fn find_special(&mut self) {
        self.special_bits =
            self.iter().fold(0, |bits, (fd, file)| bits | u64::from(file.special.is_some()) << (fd % 64));
    }
}
