//! One log and its cursors, mapped.
#![allow(unsafe_code)]

use core::cell::UnsafeCell;

use mvx_abi::control::{CallHistory, MAX_VARIANTS, Settings};
use mvx_ring::answer::Answer;
use mvx_ring::pages::*;
use mvx_ring::patch_sites::PatchSiteCache;
use mvx_ring::{Mirror, Reader, Writer};

use super::follower::FollowerLog;
use super::leader::LeaderLog;
use super::wait::WaitStrategy;
use crate::arch::uaccess::address_of;
use crate::mm::Mapping;
use crate::monitor::Reply;
use crate::prelude::*;

/// Serial threads share it, and may use it only while they have the turn.
#[allow(clippy::large_enum_variant, reason = "a log has one, and is itself on the heap")]
pub enum Side {
    Leader(UnsafeCell<LeaderLog>),
    Follower(UnsafeCell<FollowerLog>),
}

pub struct Log {
    pub id: u32,
    pub leads: bool,
    // These point into the mappings, which are dropped after them.
    pub side: Side,
    page: &'static LogPage,
    status: &'static Status,
    /// Every follower's in the leader, and its own in a follower.
    cursors: [Option<Mapping>; MAX_VARIANTS],
    _frames: Mapping,
}

// SAFETY: the pages hold only atomics, and `side` is reached only by unsafe code.
unsafe impl Sync for Log {}
// SAFETY: as above.
unsafe impl Send for Log {}

impl Log {
    /// The descriptors of `reply` are the log and the cursors.
    pub fn map(id: u32, leads: bool, settings: &Settings, reply: &mut Reply) -> Result<Arc<Self>, Errno> {
        let frames = Mapping::mirrored(&reply.next_descriptor()?, HEADER_SIZE + LOG_CAPACITY, HEADER_SIZE, leads)?;
        let mut cursors = [const { None }; MAX_VARIANTS];
        for (cursor, file) in cursors.iter_mut().zip(reply.descriptors()) {
            *cursor = Some(Mapping::of_file(&file, CURSOR_SIZE, !leads)?);
        }
        // SAFETY: the frames are mapped twice in a row. The log keeps every mapping, and lends these references for
        // no longer than it lives. A `CallHistory` is plain data within its cursor, which only this log writes.
        let (side, page, status) = unsafe {
            let storage = Mirror::new((frames.range().start as *mut u8).add(HEADER_SIZE));
            let (page, host) = (&*core::ptr::from_ref(frames.page::<LogPage>()), WaitStrategy::new(leads));
            let mut pages = cursors.iter().flatten().map(|cursor| &*core::ptr::from_ref(cursor.page::<CursorPage>()));
            if leads {
                let writer = Writer::new(storage, host, &page.side, pages.map(|cursor| &cursor.side));
                (Side::Leader(LeaderLog::new(writer, page).into()), page, &page.status)
            } else {
                let cursor = pages.next().ok_or(Errno(EPROTO))?;
                let history = &mut *((address_of(cursor) + HISTORY_OFFSET as u64) as *mut CallHistory);
                let reader = Reader::new(storage, host, &cursor.side, &page.side);
                let log = FollowerLog::new(reader, history, cursor, settings.digest_key);
                (Side::Follower(log.into()), page, &cursor.status)
            }
        };
        status.seen_at.store(address_of(status), Relaxed);
        Ok(Arc::new(Self { id, leads, side, page, status, cursors, _frames: frames }))
    }

    #[inline]
    pub fn page(&self) -> &LogPage {
        self.page
    }

    /// This variant's own.
    #[inline]
    pub fn status(&self) -> &Status {
        self.status
    }

    /// How many calls this variant has logged or agreed to.
    pub fn calls(&self) -> u64 {
        self.cursor_pages().next().filter(|_| !self.leads).map_or(&self.page.side, |own| &own.side).calls()
    }

    pub fn patch_sites(&self) -> &PatchSiteCache {
        self.cursor_pages().next().filter(|_| !self.leads).map_or(&self.page.patch_sites, |own| &own.patch_sites)
    }

    fn cursor_pages(&self) -> impl Iterator<Item = &CursorPage> {
        self.cursors.iter().flatten().map(Mapping::page)
    }

    /// In the leader: the answers of the followers that dispute the last of `calls`.
    pub fn answers(&self, calls: u64) -> impl Iterator<Item = &Answer> {
        let disputing =
            self.cursor_pages().filter(move |cursor| cursor.side.calls() < calls && !cursor.side.is_closed());
        disputing.map(|cursor| &cursor.answer).filter(move |answer| answer.calls() == calls)
    }

    /// For another thread than the log's own: whether a follower has yet to agree to the first `calls`.
    pub fn lacks_agreement_to(&self, calls: u64) -> bool {
        self.cursor_pages().any(|cursor| cursor.side.calls() < calls && !cursor.side.is_closed())
    }
}
