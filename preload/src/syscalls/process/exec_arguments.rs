//! The arguments and environment with which an exec really starts: with the shim, and through any launcher.

use core::fmt;

use mvx_abi::control::*;

use super::exec_inspection::Prepared;
use crate::arch::uaccess::{address_of, pointers, put_user};
use crate::mm::Scratch;
use crate::prelude::*;
use crate::sys::Text;

fn entry(scratch: &Scratch, start: fmt::Arguments<'_>, rest: &[u8]) -> Result<u64, Fault> {
    scratch.string([Text::new(start).as_bytes(), rest])
}

/// A copy of the list `own`, in which `change` has replaced each entry.
pub fn changed(scratch: &Scratch, own: u64, change: impl Fn(usize, u64) -> Result<u64, Fault>) -> Result<u64, Fault> {
    let list = scratch.list(pointers(own))?;
    let mut places = (list..).step_by(size_of::<usize>()).zip(pointers(own).enumerate());
    places.try_for_each(|(place, (number, entry))| put_user(place, &(change(number, entry)? as usize))).map(|()| list)
}

/// The launcher's `argv`, if there is a launcher, and the program's descriptor if that must stay open for it.
/// `descriptors` is the directory of `/proc` that lists them.
pub fn arguments(
    scratch: &Scratch,
    prepared: &Prepared<'_>,
    descriptors: &str,
    own: u64,
) -> Result<Option<(u64, Option<i32>)>, Errno> {
    let Some(launcher) = prepared.launcher.strip_suffix(&[0]) else { return Ok(None) };
    let mut words = launcher.split(|byte| *byte == 0);
    let (path, kept) = match words.next_back().ok_or(Errno(EPROTO))? {
        path if path == OWN_DESCRIPTOR.as_bytes() => {
            prepared.program.keep_across_exec()?;
            (entry(scratch, format_args!("{descriptors}{}", prepared.program.0), &[])?, Some(prepared.program.0))
        }
        path => (address_of(path), None),
    };
    let name = pointers(own).next().unwrap_or(address_of(c""));
    Ok(Some((scratch.list(words.map(address_of).chain([name, path]).chain(pointers(own).skip(1)))?, kept)))
}

/// The program's `own` entries, and those that load the `shim` and tell it its `descriptors`.
pub fn environment(
    scratch: &Scratch,
    is_emulated: bool,
    own: u64,
    [shim, descriptors]: [fmt::Arguments<'_>; 2],
) -> Result<u64, Fault> {
    let text = |entry| scratch.memory().string(entry, usize::MAX);
    if is_emulated {
        let wrapped =
            changed(scratch, own, |number, it| entry(scratch, format_args!("{WRAPPED_PREFIX}{number}="), text(it)))?;
        let added = [
            entry(scratch, format_args!("{EMULATED_PRELOAD}{shim}"), &[])?,
            entry(scratch, format_args!("{WRAPPED_SHIM_VARIABLE}={descriptors}"), &[])?,
        ];
        return scratch.list(pointers(wrapped).chain(pointers(own).filter(|it| is_for_loader(text(*it)))).chain(added));
    }
    // The loader obeys the last LD_PRELOAD, so the program's own stays where it is.
    let preloads = pointers(own).filter_map(|entry| text(entry).strip_prefix(b"LD_PRELOAD=")).last();
    let start = Text::new(format_args!("LD_PRELOAD={shim}"));
    let others = other_preloads(preloads.unwrap_or_default()).flat_map(|path| [b":", path]);
    let preload = scratch.string([start.as_bytes()].into_iter().chain(others))?;
    scratch.list(pointers(own).chain([preload, entry(scratch, format_args!("{SHIM_VARIABLE}={descriptors}"), &[])?]))
}
