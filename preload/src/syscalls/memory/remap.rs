//! `mremap`. It is local, except for the mapping of a file.

use linux_raw_sys::general::*;
use mvx_state::file_mappings::FileMapping;

use super::outside_writers::SMALL;
use super::{code, files};
use crate::check::{Checker, Outcome};
use crate::mm::{self, ADDRESS_SPACE};
use crate::monitor::OrFail;
use crate::paging;
use crate::prelude::*;

pub fn remap(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let [old, old_length, length, flags, wanted, _] = call.arguments;
    if flags as u32 & (MREMAP_FIXED | MREMAP_DONTUNMAP) != 0 && wanted != 0 {
        code::check_executable_move(checker.thread, old, &mm::pages(wanted, length))?;
    }
    let is_file = ADDRESS_SPACE.lock().files.at(old).is_some();
    let outcome = if is_file {
        remap_file(checker, call, mm::pages(old, old_length))
    } else {
        Ok(raw(ADDRESS_SPACE.lock().remap(call)))
    };
    files::release_unmapped();
    outcome
}

/// Only the leader's kernel knows whether two mappings have merged.
fn remap_file(checker: &mut Checker<'_>, call: &Call, old: Range<u64>) -> Outcome {
    checker.check(call, Class::Input)?;
    let own = checker.leads().then(|| {
        // Write protection has divided what is one mapping to the program.
        let parts = Vec::from_iter(
            ADDRESS_SPACE.lock().files.within(&old).filter(|it| it.is_lazy && it.is_written && it.may_write),
        );
        parts.iter().try_for_each(paging::leader::protect).and_then(|()| remap_and_add(checker, call))
    });
    let address = checker.leave_with(call, own.unwrap_or(Ok(0)))?;
    Ok(if checker.leads() { address } else { remap_and_add(checker, call).or_fail("move a mapped file in a follower") }
        as i64)
}

fn remap_and_add(checker: &Checker<'_>, call: &Call) -> Result<u64, Errno> {
    let address = ADDRESS_SPACE.lock().remap(call)?;
    let file = ADDRESS_SPACE.lock().files.at(address).filter(|file| file.is_copied);
    if let Some(file) = file {
        let file = FileMapping { is_lazy: file.is_lazy || file.length() > SMALL, ..file };
        if file.is_lazy && file.is_copy {
            paging::follower::register(checker.thread, &file)?;
        }
        files::add(checker, file);
    }
    Ok(address)
}
