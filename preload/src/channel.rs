//! One log and its cursors, mapped: a variant's end of the exchange for one process, or one parallel thread.
#![allow(unsafe_code)]

use core::sync::atomic::AtomicU32;
use core::time::Duration;

use linux_raw_sys::errno::EPROTO;
use mvx_abi::control::{CallHistory, MAX_VARIANTS};
use mvx_abi::generated::numbers;
use mvx_abi::request::Request;
use mvx_ring::pages::*;
use mvx_ring::patch_sites::PatchSiteCache;
use mvx_ring::turn::Futex as _;
use mvx_ring::{Host, Mirror, Reader, Rest, Side, Writer};

use crate::control;
use crate::exchange::Held;
use crate::sys::{self, Errno, Fd, Futex, Mapping};

pub struct Leader {
    pub writer: Writer<'static, Mirror, Patience>,
    pub held: Held,
}

pub struct Follower {
    pub reader: Reader<'static, Mirror, Patience>,
    pub trail: &'static mut CallHistory,
}

#[allow(clippy::large_enum_variant, reason = "a channel has one, and is itself boxed")]
pub enum End {
    Leader(Leader),
    Follower(Follower),
}

/// The parts of a channel that any thread may use at any time. They live as long as the `Channel`.
#[derive(Clone, Copy)]
pub struct Pages {
    pub id: u32,
    pub log: &'static LogPage,
    /// This variant's own.
    pub status: &'static Status,
    pub memo: &'static PatchSiteCache,
}

pub struct Channel {
    pub end: End,
    pub pages: Pages,
    cursors: [Option<Mapping>; MAX_VARIANTS],
    _log: Mapping,
}

/// The page at the start of `mapping`, which the caller keeps for as long as it uses the page.
pub fn page<T: Page>(mapping: &Mapping) -> &'static T {
    assert!(size_of::<T>() <= mapping.length);
    // SAFETY: mappings are aligned, and a `Page` is valid whatever its bytes.
    unsafe { &*(mapping.address as *const T) }
}

impl Channel {
    /// `files` are the log, and every cursor for the leader or its own for a follower.
    pub fn map(id: u32, leads: bool, mut files: impl Iterator<Item = Fd>) -> Result<Self, Errno> {
        let file = files.next().ok_or(Errno(EPROTO))?;
        let mut log = Mapping::of_file(&file, HEADER_SIZE + 2 * LOG_CAPACITY, leads)?;
        log.overlay(HEADER_SIZE + LOG_CAPACITY, LOG_CAPACITY, leads, &file, HEADER_SIZE)?;
        let mut cursors = [const { None }; MAX_VARIANTS];
        for (cursor, file) in cursors.iter_mut().zip(files) {
            *cursor = Some(Mapping::of_file(&file, CURSOR_SIZE, !leads)?);
        }
        // SAFETY: mapped twice just above, and kept in the channel.
        let storage = unsafe { Mirror::new((log.address as *mut u8).add(HEADER_SIZE)) };
        let (log_page, host) = (page::<LogPage>(&log), Patience { log: id, leads, eager: 0 });
        let (end, status, memo) = if leads {
            let sides = cursors.iter().flatten().map(|cursor| &page::<CursorPage>(cursor).side);
            let writer = Writer::new(storage, host, &log_page.side, sides);
            (End::Leader(Leader { writer, held: Held::default() }), &log_page.status, &log_page.patch_sites)
        } else {
            let mapping = cursors[0].as_ref().ok_or(Errno(EPROTO))?;
            let cursor = page::<CursorPage>(mapping);
            // SAFETY: the trail is plain data within the mapping, and only this channel writes it.
            let trail = unsafe { &mut *((mapping.address + HISTORY_OFFSET as u64) as *mut CallHistory) };
            let reader = Reader::new(storage, host, &cursor.side, &log_page.side);
            (End::Follower(Follower { reader, trail }), &cursor.status, &cursor.patch_sites)
        };
        status.seen_at.store(core::ptr::from_ref(status) as usize as u64, core::sync::atomic::Ordering::Relaxed);
        Ok(Self { end, pages: Pages { id, log: log_page, status, memo }, cursors, _log: log })
    }

    pub fn followers(&self) -> [Option<&'static Side>; MAX_VARIANTS] {
        self.cursors.each_ref().map(|cursor| Some(&page::<CursorPage>(cursor.as_ref()?).side))
    }
}

/// How a variant waits for another.
///
/// With few cores, a waiter that spins takes the time from the one that it waits for. So it spins only while the
/// two are in lock-step, and then gives its core away between looks.
pub struct Patience {
    log: u32,
    leads: bool,
    /// For how many more waits a follower expects that the leader will need it at once.
    pub eager: u32,
}

const SPINS: u32 = 40;
const YIELDS: u32 = 30;
const NAPS: u32 = 8;
const NAP: Duration = Duration::from_micros(500);

impl Host for Patience {
    #[inline]
    fn rest(&mut self, round: u32) -> Rest {
        if round == 0 {
            self.eager = self.eager.saturating_sub(1);
        }
        let awake = if self.leads || self.eager > 0 { SPINS + YIELDS } else { 0 };
        if round >= awake {
            return if self.leads || round - awake >= NAPS { Rest::Sleep } else { Rest::Nap };
        }
        if round < SPINS {
            core::hint::spin_loop();
        } else {
            let _ = sys::plain(numbers::sched_yield, []);
        }
        Rest::Awake
    }

    fn sleep(&mut self, bell: &AtomicU32, seen: u32, rest: Rest) {
        Futex::wait(bell, seen, (rest == Rest::Nap).then_some(NAP));
    }

    fn wake(&mut self, bell: &AtomicU32) {
        Futex::wake(bell, MAX_VARIANTS as u32);
    }

    fn ring_doorbell(&mut self) {
        control::tell(Request::Doorbell, self.log);
    }

    #[inline]
    fn looks_twice(&self) -> bool {
        true
    }
}
