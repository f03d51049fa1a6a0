//! Keeps the code that a program makes at addresses at which no other variant of the host has code.

use mvx_abi::control::{Layout, Policy, Settings};
use mvx_abi::procfs::AddressFile;
use mvx_abi::request::Request;

use crate::mm::near_code::{PROGRAM, is_near};
use crate::mm::{self, ADDRESS_SPACE};
use crate::prelude::*;
use crate::task::{Thread, own_files};
use crate::{monitor, patch, sys};

static HEAP_START: AtomicU64 = AtomicU64::new(u64::MAX);
/// Below this lies a program that is not PIE, as the core has told the report.
pub const LOW: u64 = 1 << 32;
/// Whether the kernel stops the calls that patching has missed.
pub static HAS_BACKSTOP: AtomicBool = AtomicBool::new(false);

pub fn note_program(program: &Range<u64>) {
    PROGRAM.set(mm::page_of(program.start)..mm::whole_pages(program.end));
    HEAP_START.store(mm::page_of(sys::program_break().unwrap_or(u64::MAX)), Relaxed);
}

/// The program has made memory executable.
pub(super) fn take_over(range: Range<u64>, protection: u32) {
    if !HAS_BACKSTOP.load(Relaxed) {
        patch::patch_generated(range, protection);
    }
}

fn ends(range: &Range<u64>) -> [u64; 2] {
    [range.start, range.end.saturating_sub(1).max(range.start)]
}

/// Whether `range` lies where only this variant can have code.
pub(super) fn is_all_own(settings: &Settings, range: &Range<u64>) -> bool {
    let is_within = |own: Range<u64>| ends(range).iter().all(|end| own.contains(end));
    // The kernel's own heap, which follows the program, in the layout that uses it.
    let heap = || HEAP_START.load(Relaxed)..mm::whole_pages(sys::program_break().unwrap_or(0));
    settings.code.is_all_own(range)
        || is_within(PROGRAM.get())
        || is_near(&PROGRAM, range)
        || range.start >= LOW && is_within(heap())
}

fn is_data(range: &Range<u64>) -> bool {
    ends(range).into_iter().all(|end| ADDRESS_SPACE.lock().is_data(end))
}

fn is_data_common(settings: &Settings) -> bool {
    settings.layout == Layout::SameData as u32 && settings.code.keeps_code_apart()
}

/// Whether memory at an address of the program's choosing may become executable.
pub(super) fn check_executable(thread: &Thread, range: &Range<u64>) -> Result<(), Errno> {
    let settings = &thread.process().settings;
    match is_data(range) {
        true if is_data_common(settings) => {
            if thread.leads() {
                monitor::notify(Request::SharedCode);
            }
            if thread.process().policy == Policy::Strict { Err(Errno(EPERM)) } else { Ok(()) }
        }
        is_data if is_data || is_all_own(settings, range) => Ok(()),
        _ => Err(Errno(EPERM)),
    }
}

/// Of the first mapping that ends after `address`, by the text of `/proc/self/maps`.
fn is_executable(maps: &[u8], address: u64) -> bool {
    own_files::mappings(maps).find(|(range, _)| range.end > address).is_some_and(|(_, rights)| rights[2] == b'x')
}

/// Whether the mapping at `from` may move to a place of the program's choosing.
pub(super) fn check_executable_move(thread: &Thread, from: u64, to: &Range<u64>) -> Result<(), Errno> {
    let settings = &thread.process().settings;
    let is_apart = if is_data(to) { !is_data_common(settings) } else { is_all_own(settings, to) };
    let maps = || own_files::open_own(thread, AddressFile::Maps).and_then(|own| own_files::read_whole(own.0));
    if is_apart || maps().is_ok_and(|maps| !is_executable(&maps, from)) { Ok(()) } else { check_executable(thread, to) }
}
