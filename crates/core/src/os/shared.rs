//! Memory files that the core shares with shims, and its own ends of a log for a follower on another host.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use memmap2::{MmapOptions, MmapRaw};
use mvx_abi::control::CallHistory;
use mvx_abi::record::{self, Brief, Tag};
use mvx_ring::pages::*;
use mvx_ring::{Host, Mirror, Reader, Rest, Side, Stop, Storage, Urgency, Writer};
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::thread::futex;

use super::stored_fd::StoredFd;

pub fn memory_file(name: &str) -> io::Result<File> {
    Ok(rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?.into())
}

/// A memory file that starts with a `T`.
pub struct Shared<T> {
    file: StoredFd,
    map: MmapRaw,
    page: std::marker::PhantomData<T>,
}

impl<T: Page> Shared<T> {
    fn create(name: &str, size: usize, mapped: usize) -> io::Result<Self> {
        let file = memory_file(name)?;
        file.set_len(size.max(size_of::<T>()) as u64)?;
        // Without the seals a variant could shrink the file, and the core would get SIGBUS.
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW)?;
        let map = MmapOptions::new().len(mapped.max(size_of::<T>())).map_raw(&file)?;

        Ok(Self { file: StoredFd::new(file)?, map, page: std::marker::PhantomData })
    }

    /// A mapping of a descriptor that is not `writable` cannot be made so.
    pub fn open(&self, writable: bool) -> io::Result<File> {
        let file = self.file.get()?;
        if writable { Ok(file.into()) } else { File::open(super::proc::descriptor_path(&file)) }
    }
}

impl<T: Page> std::ops::Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the mapping is aligned and large enough, and a `Page` is valid whatever its bytes.
        unsafe { &*self.map.as_ptr().cast() }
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

    pub fn history(&self) -> Box<CallHistory> {
        let mut history = Box::new(<CallHistory as bytemuck::Zeroable>::zeroed());
        let _ = self
            .open(true)
            .and_then(|file| file.read_exact_at(bytemuck::bytes_of_mut(&mut *history), HISTORY_OFFSET as u64));
        history
    }

    /// The file is sealed at its size, so a write that is too long fails.
    pub fn set_history(&self, bytes: &[u8]) {
        let _ = self.open(true).and_then(|file| file.write_all_at(bytes, HISTORY_OFFSET as u64));
    }
}

impl Shared<LogPage> {
    pub fn log() -> io::Result<Self> {
        let log = Self::create("mvx-log", HEADER_SIZE + LOG_CAPACITY, HEADER_SIZE + 2 * LOG_CAPACITY)?;
        let (file, protection, flags) =
            (log.open(true)?, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED);
        // SAFETY: this replaces the unused end of our own mapping.
        let mirror = unsafe {
            let address = log.map.as_mut_ptr().add(HEADER_SIZE + LOG_CAPACITY);
            libc::mmap(address.cast(), LOG_CAPACITY, protection, flags, file.as_raw_fd(), HEADER_SIZE as i64)
        };
        if mirror == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(log) }
    }

    /// A copy of at most `limit` bytes from `position` on, if the log still has them.
    pub fn copy_from(&self, position: u64, limit: usize) -> Option<Vec<u8>> {
        let length = self.side.position().checked_sub(position).filter(|length| *length <= LOG_CAPACITY as u64)?;
        // SAFETY: `self` outlives the view.
        Some(unsafe { self.storage() }.read(position, limit.min(length as usize)).to_vec())
    }

    /// The start of the first call that is logged from `position` on.
    pub fn call_after(&self, position: u64) -> Option<Brief<512>> {
        // SAFETY: `self` outlives the view.
        let (storage, length) = (unsafe { self.storage() }, self.side.position().checked_sub(position)?);
        let frames =
            record::frames(storage.read(position, length as usize)).skip_while(|frame| frame.head.tag() != Tag::Enter);
        let mut brief = Brief::EMPTY;
        frames.take_while(|frame| frame.head.tag() != Tag::End).for_each(|frame| brief.push(frame, 256));
        Some(brief)
    }

    /// # Safety
    /// The view must not be used after `self` is dropped.
    unsafe fn storage(&self) -> Mirror {
        // SAFETY: `log` has mapped the frames twice, and the caller keeps that mapping.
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

type Pages = (Rc<Shared<LogPage>>, Rc<Shared<CursorPage>>);

/// The frames of a log, the writer's side and the reader's side.
///
/// # Safety
/// None of them may be used after `pages` is dropped.
unsafe fn views((log, cursor): &Pages) -> (Mirror, &'static Side, &'static Side) {
    // SAFETY: the mappings never move, and the caller keeps them.
    unsafe { (log.storage(), &*std::ptr::from_ref(&log.side), &*std::ptr::from_ref(&cursor.side)) }
}

pub struct Batch {
    pub bytes: Vec<u8>,
    /// How many calls the log now holds, unless nothing has changed.
    pub calls: Option<u64>,
}

/// Reads a log as a follower would: for one on another host, or for the trace.
pub struct LogReader(Reader<'static, Mirror, Waker>, #[expect(dead_code, reason = "keeps the mappings")] Pages);

impl LogReader {
    pub fn new(pages: Pages) -> Self {
        // SAFETY: the views are stored with the pages, are dropped first, and are never handed out.
        let (storage, writer, own) = unsafe { views(&pages) };
        own.use_doorbell();
        let mut reader = Reader::new(storage, Waker, own, writer);
        reader.ask_for_more(Rest::Sleep);
        Self(reader, pages)
    }

    /// All new records, or `None`. In that case `rest` tells the leader whether to ring for the next ones.
    pub fn read(&mut self, rest: Rest) -> Result<Option<Batch>, Stop> {
        if self.0.ask_for_more(rest) {
            return Ok(None);
        }
        // A copy, since a hijacked leader could change the bytes while they are parsed.
        self.0.take_all().map(|(bytes, calls)| Some(Batch { bytes: bytes.to_vec(), calls }))
    }

    /// Shows the leader how far the log has been checked.
    pub fn acknowledge(&mut self, position: u64, calls: u64) {
        self.0.report(position, calls);
    }
}

/// Writes a log for a leader on another host.
pub struct LogWriter(Writer<'static, Mirror, Waker>, #[expect(dead_code, reason = "keeps the mappings")] Pages);

impl LogWriter {
    pub fn new(pages: Pages) -> Self {
        // SAFETY: the views are stored with the pages, are dropped first, and are never handed out.
        let (storage, own, reader) = unsafe { views(&pages) };
        own.use_doorbell();
        Self(Writer::new(storage, Waker, own, [reader]), pages)
    }

    /// Returns false if the log has no room.
    pub fn write(&mut self, bytes: &[u8], calls: u64) -> bool {
        self.0.append(bytes, calls).then(|| self.0.publish(Urgency::Waiting)).is_some()
    }

    /// For as long as the core looks at the follower by itself.
    pub fn ask_for_nothing(&mut self) {
        self.0.ask_for((u64::MAX, 0));
    }

    /// Asks a follower that has come this far to ring when the leader may next be waiting for it: for its agreement,
    /// for room, or for all records to be acted on.
    pub fn ask_for_progress(&mut self, position: u64, calls: u64) {
        let room = position + LOG_CAPACITY as u64 / 4;
        self.0.ask_for(match self.0.position() {
            end if calls < self.0.calls() && end <= room => (0, self.0.calls()),
            end if position < end => (end.min(room), 0),
            _ => (u64::MAX, 0),
        });
    }
}
