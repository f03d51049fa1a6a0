//! Turns the trap of `rdtsc` off in a process that makes many calls.
//!
//! The instruction traps so that the program's calls of it can be replicated. But the vDSO needs it, and the kernel
//! writes a control register at each switch to or from a thread with the trap, which takes microseconds in a virtual
//! machine. Once every such instruction in the program's code has been made to fault by itself, the trap can go.

use iced_x86::{Instruction, Mnemonic, Register};
use mvx_abi::procfs::AddressFile;

use super::redirect::write_code;
use super::scan::{find_pairs, instructions};
use crate::arch::{self, PATCHED_RDTSC, PATCHED_RDTSCP, uaccess};
use crate::patch::library::{CODE, Library};
use crate::prelude::*;
use crate::task::{Thread, own_files};

/// Searching all code costs about as much as this many calls save.
const FIRST_SEARCH: u64 = 1 << 12;

static CALLS: AtomicU64 = AtomicU64::new(0);
static IS_PATCHED: AtomicBool = AtomicBool::new(false);
static HAS_GENERATED_CODE: AtomicBool = AtomicBool::new(false);

fn count_call(thread: &Thread) {
    let calls = CALLS.load(Relaxed) + 1;
    CALLS.store(calls, Relaxed);
    let may_patch = || thread.process().is_serial() && !thread.filters.is_on() && !HAS_GENERATED_CODE.load(Relaxed);
    if calls >= FIRST_SEARCH && calls.is_power_of_two() && may_patch() {
        IS_PATCHED.store(patch_all(thread).is_some(), Relaxed);
    }
    if IS_PATCHED.load(Relaxed) {
        arch::trap_counter(false);
    }
}

/// The process has new code, which `is_generated` if the program can change it.
pub fn note_new_code(is_generated: bool) {
    HAS_GENERATED_CODE.fetch_or(is_generated, Relaxed);
    if IS_PATCHED.swap(false, Relaxed) {
        arch::trap_counter(true);
    }
}

/// At the end of each checked call. Another thread may have added code meanwhile.
#[inline]
pub fn before_resuming(thread: &Thread) {
    if arch::counter_traps() {
        count_call(thread);
    } else if !IS_PATCHED.load(Relaxed) && CALLS.load(Relaxed) >= FIRST_SEARCH && !thread.process().is_mixed() {
        arch::trap_counter(true);
    }
}

#[cold]
fn patch_all(thread: &Thread) -> Option<()> {
    let maps = own_files::read_whole(own_files::open_own(thread, AddressFile::Maps).ok()?.0).ok()?;
    let mut last_header = 0;
    for line in
        maps.split(|byte| *byte == b'\n').filter(|line| line.contains(&b'/') || line.windows(3).any(|it| it == b"rwx"))
    {
        let (range, rights) = own_files::mappings(line).next()?;
        if line.split(|byte| *byte == b' ').nth(2) == Some(b"00000000") {
            last_header = range.start;
        }
        match rights {
            b"r-xp" if !uaccess::is_shims(range.start) => {
                let library =
                    Library::mapped_at(last_header, c"").filter(|library| library.extent.contains(&range.start));
                patch(&library.unwrap_or_else(|| Library::of_code(range.clone())), &range)?;
            }
            [_, _, b'x', _] if !uaccess::is_shims(range.start) => return None,
            _ => {}
        }
    }
    Some(())
}

/// Fails if it cannot tell whether some bytes are such an instruction.
fn patch(library: &Library, code: &Range<u64>) -> Option<()> {
    const LONGEST_RUN: u64 = 4096;
    let longs = find_pairs(code, [0x0f, 0xf9], 2).into_iter().filter(|start| CODE.bytes(start + 1, 1) == [1]);
    for start in find_pairs(code, [0x0f, 0x31], 1).into_iter().chain(longs) {
        let function = library.function_holding(start);
        // Without unwinding tables it is decoded from a little before: decoding soon finds the right boundaries.
        let from = function.unwrap_or(start.saturating_sub(LONGEST_RUN).max(code.start));
        let found =
            instructions(from..code.end.min(start + 16)).find(|it| it.next_ip() > start).filter(|it| it.ip() == start);
        let patched = match found.map(|it| it.mnemonic()) {
            Some(Mnemonic::Rdtsc) => PATCHED_RDTSC,
            Some(Mnemonic::Rdtscp) => PATCHED_RDTSCP,
            _ => continue,
        };
        let joins_halves = |it: Instruction| {
            (it.mnemonic(), it.op0_register(), it.try_immediate(1).ok()) == (Mnemonic::Shl, Register::RDX, Some(32))
        };
        if function.is_some() || instructions(start..start + 32).take(4).any(joins_halves) {
            write_code(start, patched).ok()?;
        }
        // Where functions have tables, what lies between them is data.
        else if library.function_index().is_empty() {
            return None;
        }
    }
    Some(())
}
