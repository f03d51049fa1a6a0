//! Gives a follower's copies what processes outside the run have written to mapped files.
//!
//! A program looks for such writes after it has waited or taken a lock. So the leader then compares each small mapping
//! with what it held before, and logs the changes. For a large one it asks whether the file has been written.
//!
//! A follower merges changes word by word, and keeps its own addresses. Beyond 128 KiB, comparing gets a fortieth of the
//! time. Of a large file the follower drops what it has only read, once the file's `ctime` changes.

use linux_raw_sys::general::CLOCK_MONOTONIC_COARSE;
use mvx_abi::request::Request;
use mvx_state::file_mappings::FileMapping;
use mvx_state::merge::Change;

use crate::arch::uaccess::ProgramMemory;
use crate::check::{CallError, Checker, Leader, Role};
use crate::log::{FollowerLog, Note, corrupt};
use crate::mm::ADDRESS_SPACE;
use crate::monitor::{self, OrFail};
use crate::prelude::*;
use crate::syscalls::fs::mapped_writes;
use crate::task::Process;
use crate::task::watched_files::{HAS_ANY, HAS_WRITTEN, WATCHED, Watch};
use crate::{arch, sys};

/// A longer mapping is lazy.
pub(super) const SMALL: u64 = 4 << 20;
/// For each process.
const MOST_WATCHES: usize = 256;
const MOST_BYTES: usize = 32 << 20;
/// This much is compared at every look, and the rest as often as the run can afford.
const ALWAYS_COMPARED: u64 = 128 << 10;
/// Rough costs, for that allowance.
const BYTES_PER_NANOSECOND: u64 = 16;
const REQUEST_NANOSECONDS: u64 = 30_000;
/// The unit in which changes are logged, and the most in one note.
const BLOCK: usize = 128;
const LONGEST_RUN: usize = 8 << 10;

/// Starts a note. The old and the new bytes follow, unless the file is lazy.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Place {
    serial: u32,
    /// In the mapping.
    offset: u32,
}

/// In every variant, for a new mapping of which some follower has a copy. In the leader, before any copy is filled.
pub(super) fn watch(checker: &Checker<'_>, file: &FileMapping) {
    HAS_ANY.store(true, Relaxed);
    HAS_WRITTEN.fetch_or(file.is_written, Relaxed);
    let mut watched = WATCHED.lock();
    watched.count = watched.count.wrapping_add(1);
    watched.all.retain(|watch| is_current(watch) && watch.file.range != file.range);
    let is_small = file.length() <= SMALL;
    let used: usize = watched
        .all
        .iter()
        .map(|watch| if watch.file.length() <= SMALL { watch.file.length() as usize } else { 0 })
        .sum();
    // What a private mapping holds is the variant's own once it can be written.
    let is_comparable = is_small && used < MOST_BYTES && (file.is_shared || !file.was_writable);
    if watched.all.len() < MOST_WATCHES && (is_comparable || file.is_lazy) {
        let (mut seen, mut version) = (Vec::new(), 0);
        if checker.leads() && is_small {
            seen = checker.memory().bytes(file.range.start, file.length() as usize).to_vec();
        } else if checker.leads() {
            version = version_of(file).unwrap_or(0);
        }
        let (serial, index) = (watched.count, watched.all.partition_point(|it| it.file.length() <= file.length()));
        watched.all.insert(index, Watch { serial, file: file.clone(), seen, version, has_outsider: false });
    }
}

fn version_of(file: &FileMapping) -> Result<u32, Errno> {
    monitor::request(Request::FileVersion { file: file.id }, None).map(|reply| reply.value)
}

/// How much of its range still maps what it did, from its start.
fn extent(Watch { file, .. }: &Watch) -> u64 {
    let (space, mut end) = (ADDRESS_SPACE.lock(), file.range.start);
    for part in space.files.within(&file.range) {
        let is_same = (part.range.start, part.id, part.offset) == (end, file.id, file.part(&part.range).offset);
        if !is_same || !part.is_shared && part.was_writable && !part.is_lazy {
            break;
        }
        end = part.range.end;
    }
    end - file.range.start
}

fn is_current(watch: &Watch) -> bool {
    extent(watch) != 0
}

/// The program's own stores must be seen before a call that may let an outsider undo them.
#[inline]
pub fn before_call(checker: &mut Checker<'_>, call: &Call) -> Result<(), CallError> {
    if HAS_WRITTEN.load(Relaxed) && call.spec.class == Class::Output { look_before(checker, call) } else { Ok(()) }
}

#[cold]
fn look_before(checker: &mut Checker<'_>, call: &Call) -> Result<(), CallError> {
    let (event, memory) = (Call::event(Call::FILE_CHANGED, 0), checker.memory());
    let is_due = match &mut checker.role {
        Role::Leader(_) => {
            let watched = WATCHED.lock();
            let mut cheap =
                watched.all.iter().filter(|it| it.file.is_written && it.file.length() <= ALWAYS_COMPARED / 2).take(4);
            cheap.any(|watch| memory.bytes(watch.file.range.start, extent(watch) as usize) != watch.seen)
        }
        Role::Follower(follower) => follower.arrive(call) == Some(Call::FILE_CHANGED),
    };
    if is_due {
        // A pause here would come before the call in a follower too, but with nothing to say that the event is due.
        let is_repeatable = core::mem::replace(&mut checker.adjustments.is_repeatable, false);
        checker.check_and_leave(&event, Class::Input)?;
        exchange(checker);
        checker.end_record();
        checker.adjustments.is_repeatable = is_repeatable;
    }
    Ok(())
}

/// Before the record of `call` ends.
#[inline]
pub fn after_call(checker: &mut Checker<'_>, call: &Call) {
    let spec = call.spec;
    let has_waited = || spec.blocks && spec.class != Class::Output || spec.number == numbers::semtimedop;
    if HAS_ANY.load(Relaxed)
        && checker.is_open
        && (has_waited() || matches!(spec.handler, Handler::FileLock | Handler::Map))
    {
        exchange(checker);
    }
}

#[cold]
fn exchange(checker: &mut Checker<'_>) {
    let memory = checker.memory();
    match &mut checker.role {
        Role::Leader(leader) => lead(leader, memory),
        Role::Follower(follower) => follow(&mut follower.log, memory),
    }
}

fn can_afford(process: &Process, nanoseconds: u64) -> bool {
    let now = arch::vdso_clock(CLOCK_MONOTONIC_COARSE).map(|[seconds, part]| (seconds * 1_000_000_000 + part) as u64);
    process.variant.mapped_files.afford(now.unwrap_or_else(sys::now), nanoseconds)
}

fn lead(Leader { kernel, log, .. }: &mut Leader<'_>, memory: ProgramMemory<'_>) {
    let (process, mut compared, mut has_changed) = (kernel.process, 0, false);
    for watch in &mut WATCHED.lock().all {
        let (length, serial) = (extent(watch), watch.serial);
        compared += length;
        if watch.file.length() > SMALL {
            let version = (length != 0 && can_afford(process, REQUEST_NANOSECONDS))
                .then(|| version_of(&watch.file).ok())
                .flatten();
            if version.is_some_and(|version| core::mem::replace(&mut watch.version, version) != version) {
                log.write_value(Note::OutsideChange, &Place { serial, offset: 0 });
                has_changed = true;
            }
        } else if compared <= ALWAYS_COMPARED || can_afford(process, length / BYTES_PER_NANOSECOND) {
            let mut logged = 0;
            find_changes(&mut watch.seen, memory.bytes(watch.file.range.start, length as usize), |offset, old, new| {
                let place = Place { serial, offset: offset as u32 };
                log.write_note(Note::OutsideChange, &[bytemuck::bytes_of(&place), old, new].concat());
                logged += new.len() as u64;
            });
            has_changed |= logged != 0 && (can_afford(process, logged), true).1;
        }
    }
    // Other processes may share the copy. Unless tickets order them, none may get ahead of this change.
    if has_changed && !process.takes_turns.load(Relaxed) {
        log.write_note(Note::Word, &[]);
        log.writer.await_readers();
    }
}

/// Gives `found` each run of blocks that differ, and makes `seen` what it was given.
fn find_changes(seen: &mut Vec<u8>, now: &[u8], mut found: impl FnMut(usize, &[u8], &[u8])) {
    seen.resize(seen.len().max(now.len()), 0);
    for (start, (seen, now)) in
        (0..).step_by(LONGEST_RUN).zip(seen.chunks_mut(LONGEST_RUN).zip(now.chunks(LONGEST_RUN)))
    {
        let seen = &mut seen[..now.len()];
        if seen != now {
            // A copy, since the outsider may write again at any moment.
            let mut copy = [0; LONGEST_RUN];
            let now = (copy[..now.len()].copy_from_slice(now), &copy[..now.len()]).1;
            let mut blocks = seen
                .chunks(BLOCK)
                .zip(now.chunks(BLOCK))
                .enumerate()
                .filter(|(_, (old, new))| old != new)
                .map(|(index, _)| index);
            let Some(first) = blocks.next() else { continue };
            let run = first * BLOCK..(blocks.next_back().unwrap_or(first) + 1) * BLOCK;
            found(start + run.start, &seen[run.clone()], &now[run]);
            seen.copy_from_slice(now);
        }
    }
}

fn follow(log: &mut FollowerLog, memory: ProgramMemory<'_>) {
    let mut notes = Vec::new();
    while let Some(note) = log.read_note(Note::OutsideChange) {
        let (place, bytes) = note.split_at_checked(size_of::<Place>()).unwrap_or_else(|| corrupt());
        notes.push((bytemuck::pod_read_unaligned::<Place>(place), bytes.to_vec()));
    }
    for notes in notes.chunk_by(|left, right| left.0.serial == right.0.serial) {
        let mut watched = WATCHED.lock();
        let watch = watched.all.iter_mut().find(|watch| watch.serial == notes[0].0.serial && watch.file.is_copy);
        watch.map(|watch| take_changes(watch, memory, notes)).transpose().or_fail("update a copy of a file");
    }
    if !notes.is_empty() && log.read_note(Note::Word).is_some() {
        log.publish();
    }
}

fn take_changes(watch: &mut Watch, memory: ProgramMemory<'_>, notes: &[(Place, Vec<u8>)]) -> Result<(), Errno> {
    let file = &watch.file;
    if file.length() > SMALL {
        return monitor::request(Request::DropFetched { file: file.id }, None).map(drop);
    }
    let mut changes = Vec::new();
    for (Place { offset, .. }, bytes) in notes {
        let ((old, new), offset) = (bytes.split_at(bytes.len() / 2), u64::from(*offset));
        if offset + new.len() as u64 > file.length() {
            corrupt();
        }
        let mut own = memory.bytes(file.range.start + offset, new.len()).to_vec();
        // The rest lies past the end of the copy, since the file has grown.
        own.resize(new.len(), 0);
        watch.has_outsider |= !file.is_written || Change { old, new, own: &mut own }.shows_outsider();
        changes.extend((own != new).then_some((file.offset + offset, old, new, own)));
    }
    let is_needed = watch.has_outsider && !changes.is_empty();
    let Some((copy, _)) = is_needed.then(|| mapped_writes::open_copy(file.id, 0..0)).flatten() else { return Ok(()) };
    changes.into_iter().try_for_each(|(offset, old, new, mut own)| {
        if file.is_written {
            Change { old, new, own: &mut own }.apply()
        } else {
            own.copy_from_slice(new)
        }
        sys::write_all_at(copy.0, &own, offset)
    })
}
