//! Owns an identifier of librdmacm, the connection manager: RDMA's counterpart of a socket.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::{io, mem};

use rdma_sys::{self as sys, rdma_cm_event_type as kind};
use socket2::{SockAddr, SockAddrStorage};
use tokio::io::unix::AsyncFd;

use super::descriptor::{check, set_nonblocking, watch};

const RESOLVE_TIMEOUT_MS: c_int = 2000;
const BACKLOG: c_int = 1024;
/// The most that the protocol allows.
const RETRANSMISSIONS: u8 = 7;
/// InfiniBand's reason for a rejection when the port has no listener.
const INVALID_SERVICE_ID: c_int = 8;

pub enum Event {
    /// The address or route is resolved, or the connection established.
    Done,
    Request(Id),
    Disconnected,
    Failed(io::Error),
    Other,
}

struct Channel(NonNull<sys::rdma_event_channel>);

impl Channel {
    fn new() -> io::Result<Self> {
        // SAFETY: the call has no precondition.
        let raw = unsafe { sys::rdma_create_event_channel() };
        let channel = Self(NonNull::new(raw).ok_or_else(io::Error::last_os_error)?);
        set_nonblocking(channel.descriptor())?;
        Ok(channel)
    }

    fn descriptor(&self) -> c_int {
        // SAFETY: the channel lives until `self` is dropped.
        unsafe { self.0.as_ref() }.fd
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: `Id` destroys the one identifier on this channel before it drops the channel.
        unsafe { sys::rdma_destroy_event_channel(self.0.as_ptr()) }
    }
}

/// An identifier with an event channel of its own.
pub struct Id {
    raw: *mut sys::rdma_cm_id,
    channel: Channel,
}

// SAFETY: librdmacm ties nothing to a thread, and nobody else holds these pointers.
unsafe impl Send for Id {}

impl Id {
    pub fn new() -> io::Result<Self> {
        let channel = Channel::new()?;
        let mut raw = ptr::null_mut();
        let space = sys::rdma_port_space::RDMA_PS_TCP;
        // SAFETY: the channel is live, and `raw` is a place for the result.
        check(unsafe { sys::rdma_create_id(channel.0.as_ptr(), &raw mut raw, ptr::null_mut(), space) })?;
        Ok(Self { raw, channel })
    }

    /// Moves the identifier of a connection request off its listener's channel.
    ///
    /// # Safety
    /// `raw` is live, has no other owner, and the event that brought it is acknowledged.
    unsafe fn adopt(raw: *mut sys::rdma_cm_id) -> io::Result<Self> {
        let moved = Channel::new().and_then(|channel| {
            // SAFETY: both are live.
            check(unsafe { sys::rdma_migrate_id(raw, channel.0.as_ptr()) })?;
            Ok(Self { raw, channel })
        });
        if moved.is_err() {
            // SAFETY: no `Id` took it over.
            unsafe { sys::rdma_destroy_id(raw) };
        }
        moved
    }

    /// Valid until `self` is dropped.
    pub fn as_ptr(&self) -> *mut sys::rdma_cm_id {
        self.raw
    }

    /// Becomes readable when [`Id::take_event`] has something.
    pub fn watch(&self) -> io::Result<AsyncFd<OwnedFd>> {
        // SAFETY: the channel keeps its descriptor open while `self` is borrowed.
        watch(unsafe { BorrowedFd::borrow_raw(self.channel.descriptor()) })
    }

    pub fn bind(&mut self, local: SocketAddr) -> io::Result<()> {
        let local = SockAddr::from(local);
        // SAFETY: the identifier is live, and the call only reads the address.
        check(unsafe { sys::rdma_bind_addr(self.raw, local.as_ptr().cast_mut().cast()) })
    }

    pub fn listen(&mut self) -> io::Result<()> {
        // SAFETY: the identifier is live.
        check(unsafe { sys::rdma_listen(self.raw, BACKLOG) })
    }

    pub fn resolve_address(&mut self, peer: SocketAddr) -> io::Result<()> {
        let peer = SockAddr::from(peer);
        let peer = peer.as_ptr().cast_mut().cast();
        // SAFETY: the identifier is live, the call only reads the address, and a null source lets the kernel choose.
        check(unsafe { sys::rdma_resolve_addr(self.raw, ptr::null_mut(), peer, RESOLVE_TIMEOUT_MS) })
    }

    pub fn resolve_route(&mut self) -> io::Result<()> {
        // SAFETY: the identifier is live.
        check(unsafe { sys::rdma_resolve_route(self.raw, RESOLVE_TIMEOUT_MS) })
    }

    pub fn connect(&mut self) -> io::Result<()> {
        // SAFETY: the identifier is live, and the call copies the parameters.
        check(unsafe { sys::rdma_connect(self.raw, &mut parameters()) })
    }

    pub fn accept(&mut self) -> io::Result<()> {
        // SAFETY: the identifier is live, and the call copies the parameters.
        check(unsafe { sys::rdma_accept(self.raw, &mut parameters()) })
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        // SAFETY: the identifier is live, and was zeroed when made, so the whole union is initialized.
        socket_addr(unsafe { (*self.raw).route.addr.src_addr_union.src_storage })
    }

    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        // SAFETY: the identifier is live, and was zeroed when made, so the whole union is initialized.
        socket_addr(unsafe { (*self.raw).route.addr.dst_addr_union.dst_storage })
    }

    /// The next event, or `WouldBlock`.
    pub fn take_event(&mut self) -> io::Result<Event> {
        let mut event = ptr::null_mut();
        // SAFETY: the channel is live, and `event` is a place for the result.
        check(unsafe { sys::rdma_get_cm_event(self.channel.0.as_ptr(), &raw mut event) })?;
        // SAFETY: the event is valid until it is acknowledged, which happens once, after the reads.
        let (what, status, id) = unsafe {
            let fields = ((*event).event, (*event).status, (*event).id);
            sys::rdma_ack_cm_event(event);
            fields
        };
        Ok(match what {
            kind::RDMA_CM_EVENT_ADDR_RESOLVED
            | kind::RDMA_CM_EVENT_ROUTE_RESOLVED
            | kind::RDMA_CM_EVENT_ESTABLISHED => Event::Done,
            // SAFETY: a request brings a new identifier, which is the receiver's to destroy.
            kind::RDMA_CM_EVENT_CONNECT_REQUEST => Event::Request(unsafe { Self::adopt(id) }?),
            kind::RDMA_CM_EVENT_DISCONNECTED => Event::Disconnected,
            kind::RDMA_CM_EVENT_TIMEWAIT_EXIT | kind::RDMA_CM_EVENT_ADDR_CHANGE => Event::Other,
            kind::RDMA_CM_EVENT_REJECTED if status == INVALID_SERVICE_ID => failed(libc::ECONNREFUSED),
            kind::RDMA_CM_EVENT_DEVICE_REMOVAL => failed(libc::ENODEV),
            _ if status < 0 => failed(-status),
            kind::RDMA_CM_EVENT_REJECTED => failed(libc::ECONNRESET),
            _ => failed(libc::EHOSTUNREACH),
        })
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        // SAFETY: `self` owns it, its events are all acknowledged, and `QueuePair` removes its queues first.
        unsafe { sys::rdma_destroy_id(self.raw) };
    }
}

fn failed(errno: c_int) -> Event {
    Event::Failed(io::Error::from_raw_os_error(errno))
}

/// The peer gets no remote reads, and no retries for a missing receive buffer: credits rule that out.
fn parameters() -> sys::rdma_conn_param {
    // SAFETY: zero is valid for its integers and its pointer.
    sys::rdma_conn_param { retry_count: RETRANSMISSIONS, ..unsafe { mem::zeroed() } }
}

fn socket_addr(raw: libc::sockaddr_storage) -> io::Result<SocketAddr> {
    let mut storage = SockAddrStorage::zeroed();
    let size = storage.size_of();
    // SAFETY: the storage is a `sockaddr_storage`, filled here with an address of the family that it names.
    let address = unsafe {
        *storage.view_as() = raw;
        SockAddr::new(storage, size)
    };
    address.as_socket().ok_or_else(|| io::Error::other("the address is neither IPv4 nor IPv6"))
}
