//! Makes sure that every variant has loaded the same program and libraries.
//!
//! Each variant's loader finds them by their paths, and an upgrade may rename a new file into place between two of
//! those. Nothing of the program has run yet, so all variants then exec it again.

use linux_raw_sys::general::{AT_FDCWD, CLOCK_REALTIME};
use mvx_state::signals::SignalMask;

use super::initial_stack::{Auxiliary, STACK, Vectors};
use crate::arch::uaccess::{address_of, pointers};
use crate::check::{CallError, Checker, Role};
use crate::patch::library::Library;
use crate::prelude::*;
use crate::sys;
use crate::syscalls::process::exec;

/// Another host may have other builds of its own.
const MOST_RELOADS: u64 = 4;
const RECENT_SECONDS: i64 = 30;

/// Of the files before any is patched.
pub fn fingerprint(loaded: &[Library]) -> u64 {
    let mut hasher = blake3::Hasher::new();
    loaded.iter().for_each(|library| library.fingerprint(&mut hasher));
    hasher.finalize().as_bytes().first_chunk().copied().map_or(0, u64::from_le_bytes)
}

/// A rename changes the `ctime` of the file that it moves, and of the one that it replaces.
fn has_just_changed(library: &Library) -> bool {
    let (path, mut now) = (if library.path.is_empty() { c"/proc/self/exe" } else { library.path }, [0; 2]);
    let status = sys::clock_gettime(CLOCK_REALTIME, &mut now).and_then(|_| sys::status_at(AT_FDCWD, path, 0));
    // The shim itself is a file in memory, as new as the run.
    !path.to_bytes().starts_with(mvx_abi::control::SHIM_DIRECTORY.as_bytes())
        && status.is_ok_and(|it| now[0] - it.stx_ctime.tv_sec < RECENT_SECONDS)
}

/// Returns only if the variants agree, or the exec has failed. `own` is the `fingerprint` of what is `loaded`.
pub fn agree(
    checker: &mut Checker<'_>,
    mask: &mut SignalMask,
    vectors: &Vectors,
    (loaded, own): (&[Library], u64),
    reloads: u64,
) -> Result<(), CallError> {
    let event = Call::event(Call::LOADED, own);
    let is_agreed = match &mut checker.role {
        _ if !checker.process.is_one_build.load(Relaxed) => true,
        Role::Leader(leader) => leader.propose(&event),
        Role::Follower(follower) => {
            follower.arrive(&event);
            let [leaders, ..] = follower.log.proposal(Call::LOADED).unwrap_or_else(|| crate::log::corrupt());
            follower.log.respond(leaders == own || reloads >= MOST_RELOADS || !loaded.iter().any(has_just_changed))
        }
    };
    if is_agreed {
        return Ok(());
    }
    let path = vectors.get(Auxiliary::ProgramName).unwrap_or(address_of(c""));
    // The kernel has put a script's interpreter, and perhaps an option, before its path.
    let is_script_at =
        |index: &usize| pointers(vectors.arguments).nth(*index).is_some_and(|it| STACK.path(it) == STACK.path(path));
    let skipped = if is_script_at(&0) { 0 } else { (1..=2).find(is_script_at).unwrap_or(0) };
    let arguments = vectors.arguments + (skipped * size_of::<usize>()) as u64;
    exec::RELOADS.store(reloads + 1, Relaxed);
    checker.adjustments.is_repeatable = false;
    exec::exec(
        checker,
        mask,
        &Call::from_registers(numbers::execve.native(), [path, arguments, vectors.environment, 0, 0, 0]),
    )?;
    exec::RELOADS.store(0, Relaxed);
    checker.end_record();
    checker.thread.leads().then(|| checker.thread.set_kernel_mask(mask.get()));
    Ok(())
}
