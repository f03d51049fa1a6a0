//! At exit, LeakSanitizer stops the process's threads with `ptrace`, which a variant may not use, and then ends it with
//! an error. So that check is left out. Every other check of the sanitizer stays.

use iced_x86::Mnemonic;

use crate::patch::library::{self, Library};
use crate::patch::{self, scan};

const RETURN: u8 = 0xc3;

/// The check has no name, but the function with which a program asks for it ends in a jump there.
pub fn skip_leak_check(library: &Library) {
    let image = library.segment(elf::abi::PT_DYNAMIC).and_then(|_| library.image().ok());
    let Some(offset) = image.and_then(|image| library::symbol(image.bytes(), "__lsan_do_leak_check")) else { return };
    let function = library.base + offset..library.base + offset + 32;
    let mut jumps = scan::instructions(function.clone())
        .filter(|it| it.mnemonic() != Mnemonic::Call)
        .map(|it| it.near_branch_target());
    if let Some(check) = jumps.find(|target| library.code.contains(target) && !function.contains(target)) {
        let _ = patch::overwrite_at(check, [RETURN]);
    }
}
