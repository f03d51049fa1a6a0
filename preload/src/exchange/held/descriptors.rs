//! What the leader has found out about the program's descriptors, so that it need not ask the kernel at every call.

use alloc::vec::Vec;
use core::ops::RangeInclusive;

use linux_raw_sys::general::{S_IFIFO, S_IFMT, S_IFREG, S_IFSOCK};

use super::kernel;
use crate::sys;

const MAX_DESCRIPTORS: usize = 1 << 20;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Unknown,
    File,
    Tcp,
    /// Another socket, a pipe, or a source of events.
    Channel,
    Device,
}

#[derive(Clone, Copy, Default)]
pub struct Descriptor {
    pub kind: Kind,
    /// As last seen. Another process may have changed it.
    pub is_nonblocking: Option<bool>,
    /// What a held send met, and the program is yet to hear.
    error: u32,
    /// How much of the socket's buffer is known to be free, if `epoch` is the table's.
    room: u32,
    epoch: u32,
    pub inode: u64,
}

#[derive(Default)]
pub struct Descriptors {
    table: Vec<Descriptor>,
    epoch: u32,
    /// Never cleared: it only spares the common case a look.
    pub has_errors: bool,
}

/// The most that a send takes of a socket's buffer, with the kernel's own records.
fn cost(length: usize) -> u32 {
    2 * length as u32 + 4096
}

impl Descriptors {
    fn slot(&mut self, fd: i32) -> Option<&mut Descriptor> {
        let index = usize::try_from(fd).ok().filter(|index| *index < MAX_DESCRIPTORS)?;
        if index >= self.table.len() {
            let length = (index + 1).next_power_of_two().max(128);
            self.table.try_reserve_exact(length - self.table.len()).ok()?;
            self.table.resize(length, Descriptor::default());
        }
        self.table.get_mut(index)
    }

    #[inline]
    pub fn known(&mut self, fd: i32) -> Option<&mut Descriptor> {
        self.table.get_mut(usize::try_from(fd).ok()?)
    }

    /// Asks the kernel if need be. None for a descriptor that is not open.
    #[inline]
    pub fn get(&mut self, fd: i32) -> Option<&mut Descriptor> {
        if self.known(fd).is_none_or(|known| known.kind == Kind::Unknown) {
            self.look_at(fd)?;
        }
        self.known(fd)
    }

    fn look_at(&mut self, fd: i32) -> Option<()> {
        let status = (fd >= 0).then(|| sys::status(fd).ok())??;
        let kind = match u32::from(status.stx_mode) & S_IFMT {
            S_IFREG => Kind::File,
            S_IFSOCK if kernel::is_established(fd).is_ok() => Kind::Tcp,
            S_IFSOCK | S_IFIFO | 0 => Kind::Channel,
            _ => Kind::Device,
        };
        *self.slot(fd)? = Descriptor { kind, inode: status.stx_ino, ..Descriptor::default() };
        Some(())
    }

    /// The inode of `fd`, if it is a TCP socket.
    #[inline]
    pub fn tcp_socket(&mut self, fd: i32) -> Option<u64> {
        self.get(fd).filter(|descriptor| descriptor.kind == Kind::Tcp).map(|socket| socket.inode)
    }

    /// Whether the socket is likely to take a send of `length` whole, after those that are `queued`. If not, the
    /// kernel must give the answer: only its own `EAGAIN` is followed by an edge-triggered event.
    pub fn reserve<I: Iterator<Item = usize>>(&mut self, fd: i32, length: usize, queued: impl FnOnce() -> I) -> bool {
        let epoch = self.epoch;
        let Some(socket) = self.known(fd).filter(|socket| socket.error == 0) else { return false };
        if socket.epoch != epoch || socket.room < cost(length) {
            let free = if kernel::is_established(fd) == Ok(true) { kernel::free_room(fd) } else { 0 };
            (socket.room, socket.epoch) = (queued().map(cost).fold(free, u32::saturating_sub), epoch);
        }
        socket.room.checked_sub(cost(length)).map(|rest| socket.room = rest).is_some()
    }

    /// Something may have filled or ended any socket.
    pub fn doubt_all(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
    }

    pub fn note_failure(&mut self, fd: i32, error: Option<u32>) {
        self.has_errors |= error.is_some();
        if let Some(socket) = self.known(fd) {
            (socket.room, socket.error) = (0, error.unwrap_or(socket.error));
        }
    }

    pub fn take_error(&mut self, fd: i32) -> Option<u32> {
        self.known(fd).map(|socket| core::mem::take(&mut socket.error)).filter(|error| *error != 0)
    }

    pub fn note_regular_file(&mut self, fd: i32) {
        if let Some(slot) = self.slot(fd) {
            *slot = Descriptor { kind: Kind::File, ..Descriptor::default() };
        }
    }

    pub fn in_range(&mut self, range: RangeInclusive<u32>) -> impl Iterator<Item = (i32, &mut Descriptor)> {
        let known = self.table.iter_mut().skip(*range.start() as usize);
        range.map(|fd| fd as i32).zip(known)
    }
}
