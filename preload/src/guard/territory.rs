//! Keeps a variant's code at addresses that no other variant of the host has code at. The core lays out the bands.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};
use linux_raw_sys::errno::EPERM;
use linux_raw_sys::general::*;
use mvx_abi::address_plan::CodePlan;
use mvx_abi::control::{Layout, Policy, Settings};
use mvx_abi::generated::numbers;
use mvx_abi::procfs::AddressFile;
use mvx_abi::request::Request;
use mvx_abi::{Call, Class};
use mvx_ring::pages::Phase;

use super::maps;
use crate::control;
use crate::exchange::Note;
use crate::extent::Extent;
use crate::space::{SPACE, whole_pages};
use crate::sys::{self, Errno};
use crate::thread::Thread;

static PROGRAM: Extent = Extent::empty();
static HEAP_START: AtomicU64 = AtomicU64::new(u64::MAX);
/// Below this lies a program that is not PIE, as the core has told the report.
const LOW: u64 = 1 << 32;

pub fn note_program(program: Range<u64>) {
    PROGRAM.set(program.start & !(sys::page_size() - 1)..whole_pages(program.end));
    HEAP_START.store(sys::plain(numbers::brk, [0]).unwrap_or(u64::MAX) & !(sys::page_size() - 1), Relaxed);
}

/// For each library at start-up.
pub fn note_library(thread: &Thread, address: u64) {
    if !thread.process.settings.code.is_own(address) {
        control::tell(Request::CodeMisplaced, thread.pages.id);
    }
}

/// How far a follower has come in finding its program a place.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Search {
    leaders: [u64; 2],
    /// Where the last try put the program.
    last: u64,
    tries: u64,
}

const MOST_TRIES: u64 = 24;

/// The kernel puts a program anywhere in one range, whatever the variant. So a follower runs its program again until
/// it lies clear of the leader's, in a slot that no other follower takes. If the kernel will not move it, the loader
/// maps it among the libraries. Returns the search to go on with, and whether the loader is needed.
pub fn seek_place(thread: &mut Thread, before: Search) -> Option<(Search, bool)> {
    let (settings, own) = (&thread.process.settings, PROGRAM.get());
    let mut leaders = before.leaders;
    if before.tries == 0 {
        let call = Call::event(Call::START, 0);
        thread.check(&call, Class::Input);
        thread.leave(&call, 0);
        leaders = thread.share(Note::Word, [own.start, own.end]);
        thread.end_record();
        thread.publish();
    }
    let is_in_own_slot = CodePlan::is_own_slot(&own, settings.variant, settings.followers);
    let is_clear = own.end <= leaders[0] || leaders[1] <= own.start;
    if thread.leads || !settings.code.moves_libraries() {
        return None;
    } else if own.start < LOW || settings.code.is_own(own.start) || is_in_own_slot && is_clear {
        if settings.may_lead != 0 {
            control::tell(Request::CodePlaced, thread.pages.id);
        }
        return None;
    } else if before.tries > MOST_TRIES + 1 {
        control::tell(Request::CodeMisplaced, thread.pages.id);
        return None;
    }
    thread.pages.status.set(Phase::Loading);
    Some((
        Search { leaders, last: own.start, tries: before.tries + 1 },
        own.start == before.last || before.tries >= MOST_TRIES,
    ))
}

/// Memory that the program asks for, and that is to be executable, gets its place from the kernel.
pub fn keep_hint(settings: &Settings, hint: u64, flags: u32) -> u64 {
    if flags & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0 || settings.code.is_own(hint) { hint } else { 0 }
}

/// Whether `range` lies where only this variant can have code.
fn is_all_own(settings: &Settings, range: &Range<u64>) -> bool {
    let last = range.end.saturating_sub(1).max(range.start);
    let is_within = |own: Range<u64>| own.contains(&range.start) && own.contains(&last);
    // The kernel's own heap, which follows the program, in the layout that uses it.
    let heap = || HEAP_START.load(Relaxed)..whole_pages(sys::plain(numbers::brk, [0]).unwrap_or(0));
    settings.code.is_all_own(range) || is_within(PROGRAM.get()) || range.start >= LOW && is_within(heap())
}

fn is_data(range: &Range<u64>) -> bool {
    let space = SPACE.lock();
    space.is_in_band(range.start) && space.is_in_band(range.end.saturating_sub(1).max(range.start))
}

fn is_common(settings: &Settings) -> bool {
    settings.layout == Layout::SameData as u32 && settings.code.keeps_code_apart()
}

/// Whether memory at an address of the program's choosing may become executable.
pub fn allow_code(thread: &Thread, range: &Range<u64>) -> Result<(), Errno> {
    let settings = &thread.process.settings;
    match is_data(range) {
        true if is_common(settings) => {
            if thread.leads {
                control::tell(Request::SharedCode, thread.pages.id);
            }
            if thread.process.policy == Policy::Strict { Err(Errno(EPERM)) } else { Ok(()) }
        }
        is_data if is_data || is_all_own(settings, range) => Ok(()),
        _ => Err(Errno(EPERM)),
    }
}

/// Whether the mapping at `from` may move to a place of the program's choosing.
pub fn allow_move(thread: &Thread, from: u64, to: &Range<u64>) -> Result<(), Errno> {
    let settings = &thread.process.settings;
    let is_apart = if is_data(to) { !is_common(settings) } else { is_all_own(settings, to) };
    let is_code = || crate::calls::open_own(thread, AddressFile::Maps).and_then(|own| maps::is_executable(&own, from));
    if is_apart || is_code() == Ok(false) { Ok(()) } else { allow_code(thread, to) }
}

/// Makes the next exec put its libraries into this variant's band, until this is dropped.
pub struct Placement([u64; 2]);

impl Placement {
    pub fn new(settings: &Settings) -> Option<Self> {
        let limit @ [_, hard] = sys::limit(RLIMIT_STACK);
        let wanted =
            settings.code.moves_libraries().then(sys::random).and_then(|random| settings.code.stack_limit(random))?;
        sys::set_limit(RLIMIT_STACK, [wanted, hard]).ok().map(|()| Self(limit))
    }
}

impl Drop for Placement {
    fn drop(&mut self) {
        let _ = sys::set_limit(RLIMIT_STACK, self.0);
    }
}
