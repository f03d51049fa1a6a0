//! The arguments and environment with which an exec really starts: with the shim, and through any launcher.

use core::fmt;

use linux_raw_sys::errno::{ENOMEM, EPROTO};
use mvx_abi::canonical::Arena;
use mvx_abi::control::*;

use crate::control::Line;
use crate::memory::ProgramMemory;
use crate::start::environment::{pointers, text};
use crate::sys::{Errno, Fd, address_of};
use crate::thread::Thread;

const WORD: usize = size_of::<usize>();

/// A null-terminated array of pointers, in scratch memory.
pub fn list(thread: &mut Thread, entries: impl Iterator<Item = u64> + Clone) -> Result<u64, Errno> {
    let list = thread.scratch.allocate((entries.clone().count() + 1) * WORD).ok_or(Errno(ENOMEM))?;
    for (place, entry) in (list..).step_by(WORD).zip(entries.chain([0])) {
        ProgramMemory.put(place, &(entry as usize))?;
    }
    Ok(list)
}

fn entry(thread: &mut Thread, start: fmt::Arguments<'_>, rest: &[u8]) -> Result<u64, Errno> {
    Ok(thread.scratch.text(&[Line::new(start).as_bytes(), rest])?)
}

/// The launcher's `argv`, if there is a launcher, and the program's descriptor if that must stay open for it.
/// `descriptors` is the directory of `/proc` that lists them.
pub fn arguments(
    thread: &mut Thread,
    launcher: &[u8],
    (program, descriptors): (&Fd, &str),
    own: u64,
) -> Result<Option<(u64, Option<i32>)>, Errno> {
    let Some(launcher) = launcher.strip_suffix(&[0]) else { return Ok(None) };
    let mut words = launcher.split(|byte| *byte == 0);
    let (path, kept) = match words.next_back().ok_or(Errno(EPROTO))? {
        path if path == OWN_DESCRIPTOR.as_bytes() => {
            program.pass_through_exec()?;
            (entry(thread, format_args!("{descriptors}{}", program.number()), &[])?, Some(program.number()))
        }
        path => (address_of(path), None),
    };
    let name = pointers(own).next().unwrap_or(address_of(c""));
    Ok(Some((list(thread, words.map(address_of).chain([name, path]).chain(pointers(own).skip(1)))?, kept)))
}

/// The program's `own` entries, and those that load the `shim` and tell it its `descriptors`.
pub fn environment(
    thread: &mut Thread,
    own: u64,
    shim: fmt::Arguments<'_>,
    descriptors: fmt::Arguments<'_>,
) -> Result<u64, Errno> {
    if thread.process.settings.is_emulated != 0 {
        let wrapped = list(thread, pointers(own))?;
        for (number, (place, given)) in (wrapped..).step_by(WORD).zip(pointers(own)).enumerate() {
            ProgramMemory
                .put(place, &(entry(thread, format_args!("{WRAPPED_PREFIX}{number}="), text(given))? as usize))?;
        }
        let added = [
            entry(thread, format_args!("{EMULATED_PRELOAD}{shim}"), &[])?,
            entry(thread, format_args!("{WRAPPED_SHIM_VARIABLE}={descriptors}"), &[])?,
        ];
        return list(thread, pointers(wrapped).chain(pointers(own).filter(|it| is_for_loader(text(*it)))).chain(added));
    }
    // The loader obeys the last LD_PRELOAD, so the program's own stays where it is.
    let preloads = pointers(own).filter_map(|entry| text(entry).strip_prefix(b"LD_PRELOAD=")).last();
    let start = Line::new(format_args!("LD_PRELOAD={shim}"));
    let others = other_preloads(preloads.unwrap_or_default()).flat_map(|path| [b":", path]);
    let preload = thread.scratch.joined([start.as_bytes()].into_iter().chain(others))?;
    let added = [preload, entry(thread, format_args!("{SHIM_VARIABLE}={descriptors}"), &[])?];
    list(thread, pointers(own).chain(added))
}
