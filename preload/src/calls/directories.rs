//! A directory's entries, as the program would get them bare.

use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::general::*;
use mvx_abi::canonical::{Fault, Memory};
use mvx_abi::generated::numbers;
use mvx_abi::{Arch, Call, Class, procfs};

use crate::control::Line;
use crate::guard;
use crate::memory::ProgramMemory;
use crate::sys::{self, Fd};
use crate::thread::Thread;

/// Leaves the shim's descriptor out of `/proc/self/fd`, and a variant's addresses out of its `map_files`.
pub fn list(thread: &mut Thread, call: &Call) -> i64 {
    let length = thread.replicate_with(call, Class::Input, |thread, call| {
        loop {
            let length = thread.execute(call);
            match hide(thread, call, length.max(0) as usize) {
                Ok(Some(0)) => {}
                Ok(Some(shorter)) => return shorter as i64,
                _ => return length,
            }
        }
    });
    if Arch::NATIVE.word() == 4 && call.spec.number == numbers::getdents64 {
        let _ = narrow_positions(call.arguments[1], length.max(0) as u64);
    }
    length
}

const POSITION: u64 = 8;
const RECORD_LENGTH: usize = 16;
const NAME: usize = 19;

/// A 32-bit libc fails on a position that it cannot hold, so the kernel gives such a process the upper half of a hash.
fn narrow_positions(buffer: u64, length: u64) -> Result<(), Fault> {
    let mut record = buffer;
    while record < buffer + length {
        let position: u64 = ProgramMemory.get(record + POSITION)?;
        ProgramMemory.put(record + POSITION, &if position > i32::MAX as u64 { position >> 32 } else { position })?;
        record += u64::from(ProgramMemory.get::<u16>(record + RECORD_LENGTH as u64)?).max(NAME as u64);
    }
    Ok(())
}

/// Whether the entries of `directory` may be a variant's addresses.
fn is_map_files(thread: &Thread, directory: i32) -> bool {
    let examined = sys::status(directory).and_then(|status| guard::files::mask(thread.pages.id, directory, &status));
    !matches!(examined, Ok(None))
}

/// Returns the new length, if an entry was taken out.
fn hide(thread: &Thread, call: &Call, length: usize) -> Result<Option<usize>, Fault> {
    // The older call has an entry's type after its name.
    let (name_at, mut has_addresses) = (NAME - usize::from(call.spec.number == numbers::getdents), None);
    let ([folder, buffer, ..], control) = (call.arguments, thread.process.control.load(Relaxed));
    let name = Line::new(format_args!("{control}\0"));
    let is_control = || {
        let identity = |status: statx| (status.stx_ino, status.stx_dev_minor, status.stx_dev_major);
        let file = Fd::from_result(sys::for_program(
            numbers::openat,
            [folder, sys::address_of(name.as_bytes()), O_PATH.into()],
        ));
        file.and_then(|file| sys::status(file.number())).map(identity) == sys::status(control).map(identity)
    };
    let mut offset = 0;
    while offset < length {
        let record = buffer + offset as u64;
        let size = usize::from(ProgramMemory.get::<u16>(record + RECORD_LENGTH as u64)?).max(NAME);
        let entry = &ProgramMemory.read(record, size)?[name_at..];
        let range = procfs::range_length(entry).map(|length| &entry[..length]).filter(|name| name.contains(&b'-'));
        if let Some(range) = range.filter(|_| *has_addresses.get_or_insert_with(|| is_map_files(thread, folder as i32)))
        {
            let mut masked = range.to_vec();
            procfs::mask_range(&mut masked);
            ProgramMemory.write(record + name_at as u64, &masked)?;
        } else if entry.starts_with(name.as_bytes()) && is_control() {
            ProgramMemory
                .write(record, ProgramMemory.read(record + size as u64, length.saturating_sub(offset + size))?)?;
            return Ok(Some(length - size));
        }
        offset += size;
    }
    Ok(None)
}
