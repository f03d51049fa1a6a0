//! Gives a follower's program addresses of its own.

use linux_raw_sys::general::*;
use mvx_abi::address_plan::{CodePlan, REACH};
use mvx_abi::procfs::AddressFile;
use mvx_abi::request::Request;
use mvx_ring::pages::Phase;
use mvx_state::ranges::overlap;

use super::initial_stack::{Auxiliary, Vectors, change_bounds};
use crate::check::{CallError, Checker};
use crate::mm::near_code::{PROGRAM, with_reach};
use crate::monitor::{self, OrFail};
use crate::patch::library::Library;
use crate::prelude::*;
use crate::syscalls::memory::code::LOW;
use crate::syscalls::process::exec;
use crate::syscalls::process::exec_state::{ExecState, Placement};
use crate::task::own_files;
use crate::{mm, sys};

const MOST_TRIES: u64 = 24;

/// The kernel puts a program anywhere in one range, whatever the variant. So a follower execs its program again, with
/// these `vectors`, until it lies clear of the leader's, in a slot that no other follower takes. If the kernel will not
/// move it, the loader maps it among the libraries.
pub fn place_program(checker: &mut Checker<'_>, last: ExecState, vectors: [u64; 2]) -> Result<(), CallError> {
    let before = last.placement;
    let (settings, own, mut leaders) = (&checker.process.settings, PROGRAM.get(), before.leaders);
    if before.tries == 0 {
        leaders = checker.share_before(&Call::event(Call::START, 0), [own.start, own.end])?;
        checker.publish();
    }
    let is_clear = !overlap(&with_reach(&own), &with_reach(&(leaders[0]..leaders[1])));
    // One follower needs no slot, as no other could be in its way.
    let has_slot = is_clear
        && (settings.followers == 1 || CodePlan::is_own_slot(&with_reach(&own), settings.variant, settings.followers));
    if checker.leads() || !settings.code.moves_libraries() {
        return Ok(());
    } else if own.start < LOW || settings.code.is_own(own.start) || has_slot {
        if settings.may_lead != 0 {
            monitor::notify(Request::CodePlaced);
        }
    } else if before.tries > MOST_TRIES + 1 {
        monitor::notify(Request::CodeMisplaced);
    } else {
        checker.thread.log().status().set(Phase::Loading);
        let mut state =
            ExecState { reloads: last.reloads, ..ExecState::new(checker.thread, 0, Call::START, vectors[0]) };
        state.placement = Placement { leaders, last: own.start, tries: before.tries + 1 };
        // AArch64's kernel usually has no more than 1 GiB to choose from.
        let has_little_choice = !is_clear && own.start.abs_diff(before.last) < REACH;
        let through_loader = own.start == before.last || has_little_choice || before.tries >= MOST_TRIES;
        exec::run_own_program(checker, state, vectors, through_loader).or_fail("move a follower's program");
    }
    Ok(())
}

/// For an injected shim. Nothing of the `images` has run, so a follower moves them among its libraries. `entry` moves
/// with them.
pub fn move_images(checker: &mut Checker<'_>, vectors: &Vectors, images: &[Library], entry: &mut u64) {
    let (thread, settings) = (checker.thread, &checker.process.settings);
    if checker.leads() || !settings.code.moves_libraries() {
        return;
    }
    let mut move_all = || {
        let maps = own_files::read_whole(own_files::open_own(thread, AddressFile::Maps)?.0)?;
        let mappings = Vec::from_iter(own_files::mappings(&maps).map(|(range, _)| range));
        let is_kernels_choice_own = || reserve(0, 1).is_ok_and(|page| settings.code.is_own(page));
        if !is_kernels_choice_own() {
            fill_holes(&mappings, settings.code.library_end(sys::random()), vectors.arguments)?;
        }
        for image in images.iter().filter(|it| it.base != 0 && !settings.code.is_own(it.extent.start)) {
            let old = mm::page_of(image.extent.start)..mm::whole_pages(image.extent.end);
            // First, since its headers move too.
            let parts = Vec::from_iter(mappings.iter().filter(|it| image.has_segment_in(it)).cloned());
            let shift = move_image(&parts, &old)?;
            let moved = |address: u64| if old.contains(&address) { address.wrapping_add(shift) } else { address };
            for key in [Auxiliary::Headers, Auxiliary::Loader, Auxiliary::Entry] {
                vectors.get(key).inspect(|address| vectors.set(key, moved(*address)));
            }
            *entry = moved(*entry);
            // An end may lie just past the image.
            change_bounds(|bounds| {
                if old.contains(&bounds[0]) {
                    bounds[..4].iter_mut().for_each(|it| *it = it.wrapping_add(shift))
                }
            });
        }
        Ok::<_, Errno>(is_kernels_choice_own())
    };
    if move_all() != Ok(true) {
        monitor::notify(Request::CodeMisplaced);
    }
    if settings.may_lead != 0 {
        monitor::notify(Request::CodePlaced);
    }
}

fn reserve(address: u64, length: u64) -> Result<u64, Errno> {
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | if address == 0 { 0 } else { MAP_FIXED_NOREPLACE };
    mm::mmap([address, length, PROT_NONE.into(), flags.into(), u64::MAX, 0])
}

/// For a setuid program the kernel ignores the raised `RLIMIT_STACK`. It takes the highest free place, so this leaves
/// none between `end` and the room of the `stack`.
fn fill_holes(mappings: &[Range<u64>], end: u64, stack: u64) -> Result<(), Errno> {
    const ALIGNMENT_GAP: u64 = 4 << 20;
    let above = Vec::from_iter(mappings.iter().filter(|it| it.start > end && it.end < stack));
    let starts = [end].into_iter().chain(above.iter().map(|it| it.end));
    let ends = above.iter().map(|it| it.start).chain(above.last().map(|last| last.end + ALIGNMENT_GAP));
    // What has been mapped since the list was read lies in the holes too, so those are filled around it.
    starts.zip(ends).try_for_each(|(start, end)| fill(start..end))
}

fn fill(range: Range<u64>) -> Result<(), Errno> {
    let middle = mm::page_of(range.start.midpoint(range.end));
    match (!range.is_empty()).then(|| reserve(range.start, range.end - range.start)) {
        Some(Err(Errno(EEXIST))) if middle > range.start => {
            fill(range.start..middle).and_then(|()| fill(middle..range.end))
        }
        Some(Err(error)) if error != Errno(EEXIST) => Err(error),
        _ => Ok(()),
    }
}

/// Returns how far it has moved.
#[allow(unsafe_code)]
fn move_image(mappings: &[Range<u64>], old: &Range<u64>) -> Result<u64, Errno> {
    const ALIGNMENT: u64 = 2 << 20;
    let room = reserve(0, old.end - old.start + ALIGNMENT)?;
    let shift = room.wrapping_sub(old.start).wrapping_add(ALIGNMENT - 1) & !(ALIGNMENT - 1);
    for part in mappings.iter().map(|it| it.start.max(old.start)..it.end.min(old.end)).filter(|part| !part.is_empty()) {
        let (length, flags) = (part.end - part.start, MREMAP_MAYMOVE | MREMAP_FIXED);
        // SAFETY: the part is the program's, which has not run, and its new place has just been reserved.
        unsafe {
            sys::raw::syscall(
                numbers::mremap,
                [part.start, length, length, flags.into(), part.start.wrapping_add(shift)],
            )
        }
        .or_fail("move a follower's program");
    }
    fill(old.clone()).map(|()| shift)
}
