//! Keeps more descriptors open than `RLIMIT_NOFILE` allows.
//!
//! A core has several for each process and each mapped file of the run, and inherits the program's limit. That limit
//! holds for each descriptor table, so once its own is half full the core moves them to threads with tables of their own.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::rc::{Rc, Weak};

use rustix::net::*;
use rustix::process::{Resource, getrlimit};

/// A message is one of these and a number. A reply has a negative errno in the place of the number if it fails.
const PUT: i32 = 0;
const GET: i32 = 1;
const CLOSE: i32 = 2;

thread_local! {
    static TABLES: RefCell<Vec<Weak<Table>>> = RefCell::default();
}

/// A descriptor that is seldom used. Closed on drop.
pub struct StoredFd(Place);

enum Place {
    Here(OwnedFd),
    There(Rc<Table>, RawFd),
}

/// A thread that ends when this is dropped.
struct Table {
    socket: OwnedFd,
    used: Cell<u64>,
}

impl StoredFd {
    /// `descriptor` has just been opened, so its number tells how full the table is.
    pub fn new(descriptor: impl Into<OwnedFd>) -> io::Result<Self> {
        let (descriptor, limit) = (descriptor.into(), getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX));
        if (descriptor.as_raw_fd() as u64) < limit / 2 {
            return Ok(Self(Place::Here(descriptor)));
        }
        let table = Table::with_room(limit)?;
        let (number, _) = table.ask([PUT, 0], Some(descriptor.as_fd()))?;
        table.used.update(|used| used + 1);
        Ok(Self(Place::There(table, number)))
    }

    /// A duplicate.
    pub fn get(&self) -> io::Result<OwnedFd> {
        match &self.0 {
            Place::Here(descriptor) => descriptor.try_clone(),
            Place::There(table, number) => Ok(table.ask([GET, *number], None)?.1.ok_or(rustix::io::Errno::MFILE)?),
        }
    }
}

impl Drop for StoredFd {
    fn drop(&mut self) {
        if let Place::There(table, number) = &self.0 {
            // With a reply, since closing a kill pipe must have had its effect.
            let _ = table.ask([CLOSE, *number], None);
            table.used.update(|used| used - 1);
        }
    }
}

impl Table {
    fn with_room(limit: u64) -> io::Result<Rc<Self>> {
        TABLES.with_borrow_mut(|tables| {
            tables.retain(|table| table.strong_count() > 0);
            let found = tables.iter().filter_map(Weak::upgrade).find(|table| table.used.get() + 1 < limit);
            found.map_or_else(|| Self::start().map(Rc::new).inspect(|table| tables.push(Rc::downgrade(table))), Ok)
        })
    }

    fn start() -> io::Result<Self> {
        let (socket, far_end) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        let (number, (sender, is_ready)) = (far_end.as_raw_fd(), std::sync::mpsc::channel());
        std::thread::Builder::new().name("descriptors".into()).stack_size(64 << 10).spawn(move || {
            // SAFETY: the first call gives this thread a copy of the table, in which nothing owns any descriptor.
            let socket = unsafe {
                let close = |first: i32, last: i32| {
                    libc::syscall(libc::SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE)
                };
                (close(number + 1, -1) == 0 && close(0, number - 1) == 0).then(|| OwnedFd::from_raw_fd(number))
            };
            let _ = sender.send(socket.as_ref().map(drop).ok_or_else(io::Error::last_os_error));
            socket.inspect(|socket| while serve(socket).is_ok() {});
        })?;
        is_ready.recv().map_err(io::Error::other)?.map(|()| Self { socket, used: 0.into() })
    }

    fn ask(&self, message: [i32; 2], attached: Option<BorrowedFd<'_>>) -> io::Result<(RawFd, Option<OwnedFd>)> {
        send(&self.socket, message, attached)?;
        let ([_, number], descriptor) = receive(&self.socket)?;
        if number < 0 { Err(io::Error::from_raw_os_error(-number)) } else { Ok((number, descriptor)) }
    }
}

fn serve(socket: &OwnedFd) -> io::Result<()> {
    let ([kind, number], attached) = receive(socket)?;
    // SAFETY: only a `StoredFd` names a number, which this thread has given it and keeps open until it is dropped.
    unsafe {
        match kind {
            PUT => send(socket, [kind, attached.map_or(-libc::EMFILE, IntoRawFd::into_raw_fd)], None),
            GET => send(socket, [kind, number], Some(BorrowedFd::borrow_raw(number))),
            _ => (drop(OwnedFd::from_raw_fd(number)), send(socket, [kind, number], None)).1,
        }
    }
}

fn send(socket: &OwnedFd, message: [i32; 2], attached: Option<BorrowedFd<'_>>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    attached.is_some().then(|| ancillary.push(SendAncillaryMessage::ScmRights(attached.as_slice())));
    let parts = [IoSlice::new(bytemuck::bytes_of(&message))];
    Ok(sendmsg(socket, &parts, &mut ancillary, SendFlags::NOSIGNAL).map(drop)?)
}

fn receive(socket: &OwnedFd) -> io::Result<([i32; 2], Option<OwnedFd>)> {
    let mut message = [0; 2];
    let mut parts = [IoSliceMut::new(bytemuck::bytes_of_mut(&mut message))];
    let mut packet = rustix::io::retry_on_intr(|| super::receive_packet(socket, &mut parts, RecvFlags::empty()))?;
    if packet.length == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok((message, packet.descriptors.pop())) }
}
