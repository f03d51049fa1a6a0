//! Memory files that the core shares with shims, and its own ends of a log for a follower on another host.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use memmap2::{MmapOptions, MmapRaw};
use mvx_abi::control::CallHistory;
use mvx_abi::record::{self, Brief, Tag};
use mvx_ring::pages::*;
use mvx_ring::{Host, Mirror, Reader, Rest, Side, Storage, Writer};
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::thread::futex;

pub fn memory_file(name: &str) -> io::Result<File> {
    Ok(rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?.into())
}

/// A memory file that starts with a `T`.
pub struct Shared<T> {
    file: File,
    read_only: File,
    map: MmapRaw,
    page: std::marker::PhantomData<T>,
}

impl<T: Page> Shared<T> {
    fn create(name: &str, size: usize, mapped: usize) -> io::Result<Self> {
        let file = memory_file(name)?;
        file.set_len(size.max(size_of::<T>()) as u64)?;
        // Or a variant could shrink it, and crash the core.
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW)?;
        let map = MmapOptions::new().len(mapped.max(size_of::<T>())).map_raw(&file)?;
        let read_only = File::open(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        Ok(Self { file, read_only, map, page: std::marker::PhantomData })
    }

    /// A mapping of a descriptor that is not `writable` cannot be made so.
    pub fn descriptor(&self, writable: bool) -> BorrowedFd<'_> {
        if writable { self.file.as_fd() } else { self.read_only.as_fd() }
    }

    /// The caller keeps `self` for as long as it uses the page.
    fn unbounded(&self) -> &'static T {
        // SAFETY: the mapping is aligned and large enough, and a `Page` is valid whatever its bytes.
        unsafe { &*self.map.as_ptr().cast() }
    }
}

impl<T: Page> std::ops::Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.unbounded()
    }
}

impl<T> AsFd for Shared<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Shared<VariantPage> {
    pub fn variant() -> io::Result<Self> {
        Self::create("mvx-variant", 0, 0)
    }
}

impl Shared<CursorPage> {
    pub fn cursor() -> io::Result<Self> {
        Self::create("mvx-cursor", CURSOR_SIZE, 0)
    }

    pub fn trail(&self) -> Box<CallHistory> {
        let mut trail = Box::new(<CallHistory as bytemuck::Zeroable>::zeroed());
        let _ = self.file.read_exact_at(bytemuck::bytes_of_mut(&mut *trail), HISTORY_OFFSET as u64);
        trail
    }

    /// Anything longer than a trail fails against the seal.
    pub fn set_trail(&self, bytes: &[u8]) {
        let _ = self.file.write_all_at(bytes, HISTORY_OFFSET as u64);
    }
}

impl Shared<LogPage> {
    pub fn log() -> io::Result<Self> {
        let log = Self::create("mvx-log", HEADER_SIZE + LOG_CAPACITY, HEADER_SIZE + 2 * LOG_CAPACITY)?;
        let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED);
        // SAFETY: this replaces the unused end of our own mapping.
        let mirror = unsafe {
            let place = log.map.as_mut_ptr().add(HEADER_SIZE + LOG_CAPACITY);
            libc::mmap(place.cast(), LOG_CAPACITY, protection, flags, log.file.as_raw_fd(), HEADER_SIZE as i64)
        };
        if mirror == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(log) }
    }

    /// A copy of at most `limit` bytes from `position` on, if the log still has them.
    pub fn copy_from(&self, position: u64, limit: usize) -> Option<Vec<u8>> {
        let length = self.side.position().checked_sub(position).filter(|length| *length <= LOG_CAPACITY as u64)?;
        Some(self.storage().read(position, limit.min(length as usize)).to_vec())
    }

    /// The start of the first call that is logged from `position` on.
    pub fn call_after(&self, position: u64) -> Option<Brief<512>> {
        let (storage, length) = (self.storage(), self.side.position().checked_sub(position)?);
        let frames =
            record::frames(storage.read(position, length as usize)).skip_while(|frame| frame.head.tag() != Tag::Enter);
        let mut brief = Brief::EMPTY;
        frames.take_while(|frame| frame.head.tag() != Tag::End).for_each(|frame| brief.push(frame, 256));
        Some(brief)
    }

    fn storage(&self) -> Mirror {
        // SAFETY: `log` has mapped the frames twice, and the users below keep `self`.
        unsafe { Mirror::new(self.map.as_mut_ptr().add(HEADER_SIZE)) }
    }
}

/// A core wakes others, but never sleeps on a futex itself.
pub struct Waker;

impl Host for Waker {
    fn rest(&mut self, _: u32) -> Rest {
        Rest::Awake
    }

    fn sleep(&mut self, _: &AtomicU32, _: u32, _: Rest) {}

    fn wake(&mut self, bell: &AtomicU32) {
        <Self as mvx_ring::turn::Futex>::wake(bell, i32::MAX as u32);
    }

    fn ring_doorbell(&mut self) {}
}

impl mvx_ring::turn::Futex for Waker {
    fn wait(_: &AtomicU32, _: u32, _: Option<Duration>) -> bool {
        true
    }

    fn wake(word: &AtomicU32, count: u32) -> bool {
        futex::wake(word, futex::Flags::empty(), count).is_ok_and(|woken| woken > 0)
    }
}

/// One end of a log, with the files that it points into.
pub struct End<T> {
    end: T,
    _files: (Rc<Shared<LogPage>>, Rc<Shared<CursorPage>>),
}

/// Reads a log in the place of a follower on another host.
pub type Tap = End<Reader<'static, Mirror, Waker>>;
/// Writes a log in the place of a leader on another host.
pub type Feed = End<Writer<'static, Mirror, Waker>>;

fn sides(log: &Shared<LogPage>, cursor: &Shared<CursorPage>) -> (&'static Side, &'static Side) {
    (&log.unbounded().side, &cursor.unbounded().side)
}

impl Tap {
    pub fn tap(log: Rc<Shared<LogPage>>, cursor: Rc<Shared<CursorPage>>) -> Self {
        let (writer, reader) = sides(&log, &cursor);
        reader.use_doorbell();
        let mut end = Reader::new(log.storage(), Waker, reader, writer);
        end.ask_for_more(Rest::Sleep);
        Self { end, _files: (log, cursor) }
    }
}

impl Feed {
    pub fn feed(log: Rc<Shared<LogPage>>, cursor: Rc<Shared<CursorPage>>) -> Self {
        let (writer, reader) = sides(&log, &cursor);
        writer.use_doorbell();
        Self { end: Writer::new(log.storage(), Waker, writer, [reader]), _files: (log, cursor) }
    }
}

impl<T> End<T> {
    pub fn get(&mut self) -> &mut T {
        &mut self.end
    }
}
