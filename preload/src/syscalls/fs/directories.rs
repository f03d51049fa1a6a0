//! A directory's entries, as the program would get them bare.

use linux_raw_sys::general::*;
use mvx_abi::memory::Memory;
use mvx_abi::procfs;

use super::proc_masking;
use crate::arch::uaccess::{copy_to_user, get_user, put_user};
use crate::check::{Checker, Outcome};
use crate::execute::Kernel;
use crate::prelude::*;
use crate::sys::{self, Text};

/// Leaves the shim's descriptor out of `/proc/self/fd`, and a variant's addresses out of its `map_files`.
pub fn list(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let length = checker.replicate_with(call, Class::Input, |kernel, call| {
        loop {
            let length = kernel.execute(call);
            match hide(kernel, call, length.max(0) as usize) {
                Ok(Some(0)) => {}
                Ok(Some(shorter)) => return shorter as i64,
                _ => return length,
            }
        }
    })?;
    if Arch::NATIVE.word() == 4 && call.spec.number == numbers::getdents64 {
        let _ = narrow_positions(call.arguments[1], length.max(0) as u64);
    }
    Ok(length)
}

const POSITION: u64 = 8;
const RECORD_LENGTH: usize = 16;
const NAME: usize = 19;

/// A 32-bit libc fails on a position that it cannot hold, so the kernel gives such a process the upper half of a hash.
fn narrow_positions(buffer: u64, length: u64) -> Result<(), Fault> {
    let mut record = buffer;
    while record < buffer + length {
        let position: u64 = get_user(record + POSITION)?;
        put_user(record + POSITION, &if position > i32::MAX as u64 { position >> 32 } else { position })?;
        record += u64::from(get_user::<u16>(record + RECORD_LENGTH as u64)?).max(NAME as u64);
    }
    Ok(())
}

/// Whether the entries of `directory` may be a variant's addresses.
fn is_map_files(directory: i32) -> bool {
    let examined = sys::status(directory).and_then(|status| proc_masking::mask(directory, &status));
    !matches!(examined, Ok(None))
}

/// Returns the new length, if an entry was taken out.
fn hide(kernel: &Kernel<'_>, call: &Call, length: usize) -> Result<Option<usize>, Fault> {
    // The older call has an entry's type after its name.
    let (name_at, mut has_addresses) = (NAME - usize::from(call.spec.number == numbers::getdents), None);
    let ([directory, buffer, ..], socket) = (call.arguments, kernel.process.monitor_socket.load(Relaxed));
    let memory = kernel.scratch.memory();
    let name = Text::new(format_args!("{socket}\0"));
    let is_socket = || {
        let identity = |status: statx| (status.stx_ino, status.stx_dev_minor, status.stx_dev_major);
        let file = sys::open(directory as i32, name.as_bytes(), O_PATH);
        file.and_then(|file| sys::status(file.0)).map(identity) == sys::status(socket).map(identity)
    };
    let mut offset = 0;
    while offset < length {
        let record = buffer + offset as u64;
        let size = usize::from(get_user::<u16>(record + RECORD_LENGTH as u64)?).max(NAME);
        let entry = &memory.read(record, size)?[name_at..];
        let range = procfs::range_length(entry).map(|length| &entry[..length]).filter(|name| name.contains(&b'-'));
        if let Some(range) = range.filter(|_| *has_addresses.get_or_insert_with(|| is_map_files(directory as i32))) {
            let mut masked = range.to_vec();
            procfs::mask_range(&mut masked);
            copy_to_user(record + name_at as u64, &masked)?;
        } else if entry.starts_with(name.as_bytes()) && is_socket() {
            copy_to_user(record, memory.read(record + size as u64, length.saturating_sub(offset + size))?)?;
            return Ok(Some(length - size));
        }
        offset += size;
    }
    Ok(None)
}
