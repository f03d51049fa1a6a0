//! Keeps a variant's code at addresses that no other variant of the host has code at. The core lays out the bands.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};
use linux_raw_sys::errno::EPERM;
use linux_raw_sys::general::*;
use mvx_abi::control::{Ask, Layout, Policy, Settings};
use mvx_abi::generated::numbers;
use mvx_abi::guard::stack_limit_for;
use mvx_abi::{Call, Class};
use mvx_ring::pages::Phase;

use crate::arch::DATA_REGION;
use crate::control;
use crate::exchange::Note;
use crate::extent::Extent;
use crate::space::SPACE;
use crate::sys::{self, Errno};
use crate::thread::Thread;

static PROGRAM: Extent = Extent::empty();
/// Below this lies a program that is not PIE, as the core has told the report.
const LOW: u64 = 1 << 32;

fn range([start, end]: [u64; 2]) -> Range<u64> {
    start..end
}

/// Whether the kernel could have put this variant's code there, and no other's.
fn is_own(settings: &Settings, address: u64) -> bool {
    let (own, all) = (range(settings.band), range(settings.all_bands));
    match () {
        () if all.is_empty() => true,
        () if own.is_empty() => (DATA_REGION.start..).contains(&address) && !all.contains(&address),
        () => own.contains(&address),
    }
}

pub fn note_program(program: Range<u64>) {
    PROGRAM.set(program);
}

/// For each library at start-up.
pub fn note_library(thread: &Thread, address: u64) {
    if !is_own(&thread.process.settings, address) {
        control::tell(Ask::Unplaced, thread.pages.id, [0; 3]);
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

/// Each follower's programs start in every so many of these, and end in the same.
const SLOT: u64 = 1 << 32;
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
    let slot = own.start / SLOT;
    let is_in_own_slot = slot == own.end / SLOT
        && (slot + 1).checked_rem(settings.followers.into())
            == settings.variant.checked_rem(settings.followers).map(u64::from);
    let is_clear = own.end <= leaders[0] || leaders[1] <= own.start;
    if thread.leads || settings.band[1] == 0 {
        return None;
    } else if own.start < LOW || is_own(settings, own.start) || is_in_own_slot && is_clear {
        if settings.may_lead != 0 {
            control::tell(Ask::Placed, thread.pages.id, [0; 3]);
        }
        return None;
    } else if before.tries > MOST_TRIES + 1 {
        control::tell(Ask::Unplaced, thread.pages.id, [0; 3]);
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
    if flags & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0 || is_own(settings, hint) { hint } else { 0 }
}

/// Whether memory at an address of the program's choosing may become executable.
pub fn allow_code(thread: &Thread, address: u64) -> Result<(), Errno> {
    let settings = &thread.process.settings;
    let is_data = SPACE.lock().is_in_band(address);
    if is_data && settings.layout == Layout::SameData as u32 && !range(settings.all_bands).is_empty() {
        if thread.leads {
            control::tell(Ask::SharedCode, thread.pages.id, [0; 3]);
        }
        return if thread.process.policy == Policy::Strict { Err(Errno(EPERM)) } else { Ok(()) };
    }
    // The kernel's own heap, in the layout that uses it.
    let is_heap =
        || sys::plain(numbers::brk, [0]).is_ok_and(|end| address >= LOW && end.wrapping_sub(address) < 16 * LOW);
    if is_data || is_own(settings, address) || PROGRAM.holds(address) || is_heap() { Ok(()) } else { Err(Errno(EPERM)) }
}

/// Makes the next exec put its libraries into this variant's band, until this is dropped.
pub struct Placement([u64; 2]);

impl Placement {
    pub fn new(settings: &Settings) -> Option<Self> {
        let limit @ [_, hard] = sys::limit(RLIMIT_STACK);
        let wanted = (settings.band[1] != 0).then(|| stack_limit_for(settings.band[1], sys::random()))?;
        sys::set_limit(RLIMIT_STACK, [wanted, hard]).ok().map(|()| Self(limit))
    }
}

impl Drop for Placement {
    fn drop(&mut self) {
        let _ = sys::set_limit(RLIMIT_STACK, self.0);
    }
}
