//! A directory's entries, as the program would get them bare.

use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::general::*;
use mvx_abi::canonical::{Fault, Memory};
use mvx_abi::generated::numbers;
use mvx_abi::{Arch, Call, Class};

use crate::control::Line;
use crate::memory::ProgramMemory;
use crate::sys::{self, Fd};
use crate::thread::Thread;

/// Leaves the shim's descriptor out of `/proc/self/fd`.
pub fn list(thread: &mut Thread, call: &Call) -> i64 {
    let length = thread.replicate_with(call, Class::Input, |thread, call| {
        loop {
            let length = thread.execute(call);
            match hide_control(thread, call, length.max(0) as usize) {
                Ok(Some(0)) => {}
                Ok(Some(shorter)) => return shorter as i64,
                _ => return length,
            }
        }
    });
    if Arch::NATIVE.word() == 4 {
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

fn hide_control(thread: &Thread, call: &Call, length: usize) -> Result<Option<usize>, Fault> {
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
        if ProgramMemory.read(record, size)?[NAME..].starts_with(name.as_bytes()) && is_control() {
            ProgramMemory
                .write(record, ProgramMemory.read(record + size as u64, length.saturating_sub(offset + size))?)?;
            return Ok(Some(length - size));
        }
        offset += size;
    }
    Ok(None)
}
