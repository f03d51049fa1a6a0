//! At exit, LeakSanitizer stops the process's threads with `ptrace`, which a variant may not use, and then ends it with
//! an error. So that check is left out. Every other check of the sanitizer stays.

use crate::patch;
use crate::patch::library::{self, Library};
use crate::prelude::*;

const REQUEST: &str = "__lsan_do_leak_check";

/// The check has no name, but the function with which a program asks for it ends in a jump there.
pub fn skip_leak_check(library: &Library) {
    let image = library.segment(elf::abi::PT_DYNAMIC).and_then(|_| library.image().ok());
    let find = |image: &[u8]| {
        let is_built_in = || library::imports(image, "__lsan_is_turned_off");
        library::symbol(image, REQUEST).or_else(|| is_built_in().then(|| library::local_symbol(image, REQUEST))?)
    };
    let Some(offset) = image.and_then(|image| find(image.bytes())) else { return };
    let function = library.base + offset..library.base + offset + 32;
    if let Some(check) =
        jumps(function.clone()).find(|target| library.code.contains(target) && !function.contains(target))
    {
        let _ = cfg_select! {
            target_arch = "x86_64" => patch::overwrite_at(check, [0xc3]),
            target_arch = "aarch64" => patch::replace(library, check, crate::arch::instruction::RETURN),
        };
    }
}

#[cfg(target_arch = "x86_64")]
fn jumps(code: Range<u64>) -> impl Iterator<Item = u64> {
    let others = patch::scan::instructions(code).filter(|it| it.mnemonic() != iced_x86::Mnemonic::Call);
    others.map(|it| it.near_branch_target())
}

#[cfg(target_arch = "aarch64")]
fn jumps(code: Range<u64>) -> impl Iterator<Item = u64> {
    let instructions = code.clone().step_by(4).zip(patch::words(code));
    instructions.filter_map(|(address, word)| crate::arch::instruction::branch_target(*word, address))
}
