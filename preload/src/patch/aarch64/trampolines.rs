//! Replaces each call with a branch to a trampoline of its own, or with an instruction that traps.

use super::code::{self, RUNNABLE, Room};
use super::sites;
use crate::arch;
use crate::arch::instruction::{POP, PUSH, SIZE, TRAMPOLINE, TRAP, branch, branch_and_link, far_jump};
use crate::mm::near_code::PROGRAM;
use crate::monitor::OrFail;
use crate::patch::library::Library;
use crate::prelude::*;
use crate::task::Thread;

const PROT_BTI: u32 = 0x10;

pub fn patch_library(library: &Library) -> Result<(), Errno> {
    let sites = sites::in_library(library);
    let Some(span) = span_of(&sites) else { return Ok(()) };
    // Go keeps its frame pointer below the stack pointer, where a trampoline would write.
    let is_go = PROGRAM.contains(span.start) && Thread::with_current(|thread| thread.process().settings.is_go != 0);
    let first = (!is_go).then(|| write_trampolines(&sites, span.clone()).ok()).flatten();
    let replacement =
        |(index, site): (u64, &u64)| (*site, first.map_or(TRAP, |first| branch(*site, first + index * TRAMPOLINE)));

    code::overwrite(code::pages_of(span), protection_of(library), (0..).zip(&sites).map(replacement))
}

fn protection_of(library: &Library) -> u32 {
    if sites::is_guarded(library) { RUNNABLE | PROT_BTI } else { RUNNABLE }
}

/// Replaces one instruction of a library that has not run yet.
pub fn replace(library: &Library, address: u64, word: u32) -> Result<(), Errno> {
    code::overwrite(code::pages_of(address..address + SIZE), protection_of(library), [(address, word)].into_iter())
}

/// Traps, unlike branches, still work if the program moves its code.
pub fn patch_generated(range: Range<u64>, protection: u32) {
    let sites = sites::in_generated(range);
    let Some(span) = span_of(&sites) else { return };
    let traps = sites.iter().map(|site| (*site, TRAP));
    code::overwrite(code::pages_of(span), protection, traps).or_fail("patch the calls in generated code");
}

fn span_of(sites: &[u64]) -> Option<Range<u64>> {
    Some(*sites.first()?..sites.last()? + SIZE)
}

/// Returns the address of the first.
fn write_trampolines(sites: &[u64], span: Range<u64>) -> Result<u64, Errno> {
    let mut room = Room::near(span, (sites.len() + 1) * TRAMPOLINE as usize)?;
    let way_in = room.next();
    room.add(&far_jump(arch::mvx_enter as *const () as u64));
    for site in sites {
        let start = room.next();
        room.add(&[PUSH, branch_and_link(start + SIZE, way_in), POP, branch(start + 3 * SIZE, site + SIZE)]);
    }
    room.finish().map(|()| way_in + TRAMPOLINE)
}
