//! `mmap`, `munmap` and `mprotect`.

use linux_raw_sys::general::*;

use super::{code, files, locale};
use crate::check::{CallError, Checker, Leader, Outcome};
use crate::log::Note;
use crate::mm::{self, ADDRESS_SPACE};
use crate::monitor::OrFail;
use crate::patch::{
    self,
    library::{LOADER_CODE, Library},
};
use crate::prelude::*;
use crate::sys;
use crate::task::Process;

pub fn map(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    let [hint, length, protection, flags, ..] = call.arguments;
    let (is_fixed, is_code) =
        (flags as u32 & (MAP_FIXED | MAP_FIXED_NOREPLACE) != 0, protection as u32 & PROT_EXEC != 0);
    if is_code && !is_fixed && !code::is_all_own(&checker.process.settings, &mm::pages(hint, length)) {
        call.arguments[0] = 0;
    }
    // Go asks for its heap at addresses that are equal in all variants, and may lie in the range of one.
    if checker.process.settings.is_go != 0
        && !is_fixed
        && hint >> 32 != 0
        && !ADDRESS_SPACE.lock().touches_mappings(&mm::pages(hint, length))
    {
        call.arguments[0] = 0;
    }
    call.arguments[3] &= !mm::MAP_LIBRARY;
    is_code.then(|| patch::counter::note_new_code(flags as u32 & MAP_ANONYMOUS != 0));
    let chosen = (is_code && is_fixed).then(|| mm::pages(hint, length));
    let outcome = match flags as u32 & MAP_ANONYMOUS {
        0 if locale::is_small_file(checker, call) => locale::map(checker, call),
        0 => map_file(checker, call, chosen),
        _ => agree_to_code(checker, call, chosen).and_then(|()| map_anonymous(checker.process, call.arguments)),
    };
    if is_fixed {
        files::release_unmapped();
    }
    outcome
}

/// For a call that is local unless it makes code, which it may do at a `chosen` address.
fn agree_to_code(checker: &mut Checker<'_>, call: &Call, chosen: Option<Range<u64>>) -> Result<(), CallError> {
    if call.spec.class != Class::Local {
        checker.agree(call)?;
        let own = raw(chosen.map_or(Ok(()), |range| code::check_executable(checker.thread, &range)).map(|()| 0));
        checked(checker.share(Note::Word, own).min(own))?;
    }
    Ok(())
}

fn map_anonymous(process: &Process, [address, length, protection, flags, ..]: Arguments) -> Outcome {
    if flags as u32 & MAP_SHARED != 0 {
        process.has_shared_memory.store(true, Relaxed);
    }
    Ok(raw(ADDRESS_SPACE.lock().map([address, length, protection, flags | u64::from(MAP_ANONYMOUS), u64::MAX, 0])))
}

fn map_file(checker: &mut Checker<'_>, call: &Call, chosen: Option<Range<u64>>) -> Outcome {
    let [_, length, protection, flags, _, offset] = call.arguments;
    checker.check(call, call.spec.class)?;
    let allowed = chosen.map_or(Ok(()), |range| code::check_executable(checker.thread, &range));
    let own = if checker.leads() { allowed.and_then(|()| files::lead(checker, call)) } else { Ok(Default::default()) };
    let (mut address, mapped) = checker.leave_with(call, own)?;
    let mapped = checker.share(Note::Mapping, mapped);
    if mapped.is_anonymous != 0 {
        return map_anonymous(checker.process, call.arguments);
    } else if !checker.leads() {
        address = allowed.and_then(|()| files::follow(checker, call, mapped)).or_fail("map a file in a follower");
    }
    if protection as u32 & PROT_EXEC != 0 && flags as u32 & MAP_SHARED == 0 {
        let code = mm::pages(address, length.min(mapped.size.saturating_sub(offset)));
        code::take_over(code.clone(), protection as u32);
        // No hook sees the libraries that musl or a static program loads, and they may use `rdrand`.
        if Arch::NATIVE == Arch::X86_64
            && checker.process.settings.is_injected != 0
            && protection as u32 == PROT_READ | PROT_EXEC
        {
            patch::patch_library(&Library::of_code(code)).or_fail("patch a library");
        }
    }
    Ok(address as i64)
}

/// A mapping keeps its open file, and so that file's lock, after the descriptor is closed.
pub fn unmap(checker: &mut Checker<'_>, address: u64, length: u64) -> Outcome {
    if checker.process.variant.locks_files.load(Relaxed) != 0 && ADDRESS_SPACE.lock().files.at(address).is_some() {
        checker.leader().map(Leader::flush);
    }
    let result = raw(ADDRESS_SPACE.lock().unmap(address, length));
    files::release_unmapped();
    Ok(result)
}

pub fn protect(checker: &mut Checker<'_>, caller: u64, call: &Call) -> Outcome {
    let (range, protection) = (mm::pages(call.arguments[0], call.arguments[1]), call.arguments[2] as u32);
    // The loader makes the main stack executable for a library that asks for it, and only the kernel places that.
    let is_main_stack =
        protection & PROT_GROWSDOWN != 0 && LOADER_CODE.contains(caller) && !ADDRESS_SPACE.lock().is_data(range.start);
    agree_to_code(checker, call, (!is_main_stack).then(|| range.clone()))?;
    if protection & PROT_WRITE != 0 {
        files::allow_stores(checker, call, &range)?;
    }
    sys::program::forward(call)?;
    files::note_protection(&range, protection)?;
    if protection & PROT_EXEC != 0 {
        patch::counter::note_new_code(true);
        code::take_over(range, protection);
    }
    Ok(0)
}
