//! Moves the program's descriptors, each to its own number. An epoll registration names an open file and a number,
//! and so moves with them.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable};
use linux_raw_sys::errno::EPROTO;
use linux_raw_sys::general::*;
use mvx_abi::generated::numbers;

use super::line::{BATCH, Line, batches};
use crate::control;
use crate::process::Process;
use crate::sys::{self, Errno, Fd};

/// What a hand-over needs beside the program's: two sockets, the log, and a cursor for each follower.
pub const SPARE: u64 = mvx_abi::control::MAX_VARIANTS as u64 + 8;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Open {
    pub number: i32,
    /// As `F_GETFD` gives them.
    flags: u32,
}

/// In rising order, as the kernel lists them.
pub fn list(control: i32) -> Result<Vec<Open>, Errno> {
    const RECORD_LENGTH: usize = 16;
    const NAME: usize = 19;
    let folder = control::with_spare_descriptors(|| sys::open(AT_FDCWD, c"/proc/thread-self/fd", O_DIRECTORY))?;
    let (mut all, mut buffer) = (Vec::with_capacity(512), [0u8; 8192]);
    let arguments = [folder.word(), sys::address_of_mut(&mut buffer), buffer.len() as u64];
    while let length @ 1.. = sys::for_program(numbers::getdents64, arguments)? as usize {
        let mut records = &buffer[..length];
        while let Some(head) = records.first_chunk::<NAME>() {
            let size = u16::from_ne_bytes([head[RECORD_LENGTH], head[RECORD_LENGTH + 1]]);
            let (record, rest) = records.split_at_checked(usize::from(size).max(NAME)).ok_or(Errno(EPROTO))?;
            let name = record[NAME..].split(|byte| *byte == 0).next().and_then(|name| str::from_utf8(name).ok());
            let number = name.and_then(|name| name.parse().ok());
            if let Some(number) = number.filter(|number| ![control, folder.number()].contains(number)) {
                all.push(Open { number, flags: sys::plain(numbers::fcntl, [number as u64, F_GETFD.into()])? as u32 });
            }
            records = rest;
        }
    }
    Ok(all)
}

/// Closes each once it is on its way.
pub fn send(all: &[Open], line: &Line) -> Result<(), Errno> {
    batches(all).try_for_each(|batch| {
        let numbers: [i32; BATCH] = core::array::from_fn(|index| batch.get(index).map_or(-1, |open| open.number));
        line.send(batch, &numbers[..batch.len()])?;
        batch.iter().for_each(|open| drop(Fd(open.number)));
        Ok(())
    })
}

/// Frees every number below `end`. The shim's own socket goes where the old leader had it, if it must move.
pub fn make_room(process: &Process, line: &mut Line, end: i32, old_control: i32) -> Result<(), Errno> {
    let moved = |fd: i32, command: u32, lowest: i32| {
        Fd::from_result(sys::plain(numbers::fcntl, [fd as u64, command.into(), lowest as u64]))
    };
    let control = process.control.load(Relaxed);
    if control < end.max(old_control) {
        match moved(control, F_DUPFD, end.max(old_control)).or_else(|_| moved(control, F_DUPFD, end.max(control))) {
            Ok(new) => drop(Fd(process.control.swap(new.keep(), Relaxed))),
            Err(error) if control < end => return Err(error),
            Err(_) => {}
        }
    }
    line.0 = moved(line.0.number(), F_DUPFD_CLOEXEC, end.max(3))?;
    sys::plain(numbers::close_range, [0, end.max(3) as u64 - 1, 0]).map(drop)
}

pub fn receive(line: &Line) -> Result<(), Errno> {
    loop {
        let (mut batch, mut arrived) = ([Open::zeroed(); BATCH], [-1; BATCH]);
        let count = line.receive(&mut batch, &mut arrived)?;
        // Each has got the lowest free number, which is not above its own. So from the top none is in another's way.
        for (open, arrived) in batch[..count].iter().zip(arrived).rev() {
            let closes_on_exec = open.flags & FD_CLOEXEC != 0;
            if arrived != open.number {
                let flags = if closes_on_exec { O_CLOEXEC } else { 0 };
                sys::plain(numbers::dup3, [Fd(arrived).word(), open.number as u64, flags.into()])?;
            } else if closes_on_exec {
                sys::plain(numbers::fcntl, [arrived as u64, F_SETFD.into(), FD_CLOEXEC.into()])?;
            }
        }
        if count < BATCH {
            return Ok(());
        }
    }
}
