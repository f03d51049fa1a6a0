//! Moves the program's descriptors, each to its own number. An epoll registration names an open file and a number,
//! and so moves with them.

use linux_raw_sys::general::*;

use super::socket::{BATCH, Socket, batches};
use crate::prelude::*;
use crate::sys::{self, Fd};
use crate::task::Process;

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
pub fn list(monitor: i32) -> Result<Vec<Open>, Errno> {
    const RECORD_LENGTH: usize = 16;
    const NAME: usize = 19;
    let directory = sys::with_spare_descriptors(|| sys::open(AT_FDCWD, c"/proc/thread-self/fd", O_DIRECTORY))?;
    let (mut all, mut buffer) = (Vec::with_capacity(512), [0u8; 8192]);
    while let length @ 1.. = sys::getdents(directory.0, &mut buffer)? as usize {
        let mut records = &buffer[..length];
        while let Some(head) = records.first_chunk::<NAME>() {
            let size = u16::from_ne_bytes([head[RECORD_LENGTH], head[RECORD_LENGTH + 1]]);
            let (record, rest) = records.split_at_checked(usize::from(size).max(NAME)).ok_or(Errno(EPROTO))?;
            let name = record[NAME..].split(|byte| *byte == 0).next().and_then(|name| str::from_utf8(name).ok());
            let number = name.and_then(|name| name.parse().ok());
            if let Some(number) = number.filter(|number| ![monitor, directory.0].contains(number)) {
                all.push(Open { number, flags: sys::fd_flags(number)? as u32 });
            }
            records = rest;
        }
    }
    Ok(all)
}

/// Closes each once it is on its way.
pub fn send(all: &[Open], socket: &Socket) -> Result<(), Errno> {
    batches(all).try_for_each(|batch| {
        let numbers: [i32; BATCH] = core::array::from_fn(|index| batch.get(index).map_or(-1, |open| open.number));
        socket.send(batch, &numbers[..batch.len()])?;
        batch.iter().for_each(|open| drop(Fd(open.number)));
        Ok(())
    })
}

/// Frees every number below `end`. The shim's own socket goes where the old leader had it, if it must move.
pub fn make_room(process: &Process, socket: &mut Socket, end: i32, old_monitor: i32) -> Result<(), Errno> {
    let own = process.monitor_socket.load(Relaxed);
    if own < end.max(old_monitor) {
        match sys::dup_from(own, end.max(old_monitor) as u64).or_else(|_| sys::dup_from(own, end.max(own) as u64)) {
            Ok(new) => drop(Fd(process.monitor_socket.swap(new as i32, Relaxed))),
            Err(error) if own < end => return Err(error),
            Err(_) => {}
        }
    }
    socket.0 = Fd::new(sys::dup_cloexec(socket.0.0, end.max(3) as u64))?;
    sys::close_range(0, end.max(3) as u32 - 1, 0).map(drop)
}

pub fn receive(socket: &Socket) -> Result<(), Errno> {
    loop {
        let (mut batch, mut arrived) = ([Open::zeroed(); BATCH], [-1; BATCH]);
        let count = socket.receive(&mut batch, &mut arrived)?;
        // Each has got the lowest free number, which is not above its own. So from the top none is in another's way.
        for (open, arrived) in batch[..count].iter().zip(arrived).rev() {
            let closes_on_exec = open.flags & FD_CLOEXEC != 0;
            if arrived != open.number {
                sys::dup3(Fd(arrived).0, open.number, closes_on_exec)?;
            } else if closes_on_exec {
                sys::set_fd_flags(arrived, FD_CLOEXEC)?;
            }
        }
        if count < BATCH {
            return Ok(());
        }
    }
}
