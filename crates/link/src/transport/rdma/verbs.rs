//! Owns a queue pair and its registered buffers, and keeps the program out of those that the device is using.
//!
//! Work completes in the order posted, so each direction's buffers are a ring. The peer has no access to any memory.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::io::{self, IoSlice, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::{mem, ptr, slice};

use rdma_sys as sys;
use tokio::io::unix::AsyncFd;

use super::cm::Id;
use super::descriptor::{check, set_nonblocking, watch};

/// Buffers in each direction. Like their size, this is part of the wire format.
pub const SLOTS: usize = 32;
const SLOT_SIZE: usize = 8 << 10;
/// Each message starts with a little-endian number. iWARP has no immediate data that could carry it.
const HEADER: usize = size_of::<u32>();
const MEMORY: usize = 2 * SLOTS * SLOT_SIZE;

#[derive(Clone, Copy)]
pub enum Direction {
    Send,
    Receive,
}

/// A received message. The device leaves its buffer alone until it is given to [`QueuePair::recycle`].
pub struct Arrival {
    slot: usize,
    size: usize,
    pub header: u32,
}

pub struct QueuePair {
    id: Id,
    /// Send buffers, then receive buffers. Raw, because the device writes to it.
    memory: *mut [u8],
    region: *mut sys::ibv_mr,
    posted: u64,
    completed: u64,
    /// The receive buffers that an [`Arrival`] stands for.
    held: [bool; SLOTS],
}

// SAFETY: libibverbs ties nothing to a thread, and nobody else holds these pointers.
unsafe impl Send for QueuePair {}

impl QueuePair {
    /// Gives `id`, which must have found its device, a queue pair with every receive buffer posted.
    pub fn new(id: Id) -> io::Result<Self> {
        // SAFETY: zero is valid for its integers and pointers; null queues ask librdmacm to make them.
        let mut attributes: sys::ibv_qp_init_attr = unsafe { mem::zeroed() };
        attributes.qp_type = sys::ibv_qp_type::IBV_QPT_RC;
        attributes.sq_sig_all = 1;
        (attributes.cap.max_send_wr, attributes.cap.max_send_sge) = (SLOTS as u32, 1);
        (attributes.cap.max_recv_wr, attributes.cap.max_recv_sge) = (SLOTS as u32, 1);
        // SAFETY: the identifier is live, and a null protection domain selects the device's own.
        check(unsafe { sys::rdma_create_qp(id.as_ptr(), ptr::null_mut(), &raw mut attributes) })?;

        let memory = Box::into_raw(vec![0; MEMORY].into_boxed_slice());
        let mut queue = Self { id, memory, region: ptr::null_mut(), posted: 0, completed: 0, held: [false; SLOTS] };
        // SAFETY: the memory has this size, and `drop` frees it only after the region.
        queue.region = unsafe { sys::rdma_reg_msgs(queue.id.as_ptr(), memory.cast(), MEMORY) };
        if queue.region.is_null() {
            let cause = io::Error::last_os_error();
            return Err(io::Error::other(format!("cannot pin {MEMORY} bytes, see `ulimit -l`: {cause}")));
        }
        for direction in [Direction::Send, Direction::Receive] {
            set_nonblocking(queue.descriptor(direction))?;
            queue.arm(direction)?;
        }
        (0..SLOTS).try_for_each(|slot| queue.post_receive(slot))?;
        Ok(queue)
    }

    pub fn id(&mut self) -> &mut Id {
        &mut self.id
    }

    /// Becomes readable at the first completion after [`QueuePair::arm`].
    pub fn watch(&self, direction: Direction) -> io::Result<AsyncFd<OwnedFd>> {
        // SAFETY: the completion channel keeps its descriptor open while `self` is borrowed.
        watch(unsafe { BorrowedFd::borrow_raw(self.descriptor(direction)) })
    }

    /// Clears past notifications and asks for the next. Poll afterwards, or a completion may be missed.
    pub fn arm(&mut self, direction: Direction) -> io::Result<()> {
        let (queue, channel) = self.completions(direction);
        let (mut notified, mut context) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: both are live, and each event is acknowledged at once, which destroying the queue relies on.
        unsafe {
            while sys::ibv_get_cq_event(channel, &raw mut notified, &raw mut context) == 0 {
                sys::ibv_ack_cq_events(notified, 1);
            }
            errno(sys::ibv_req_notify_cq(queue, 0))
        }
    }

    /// How many sends were posted so far.
    pub fn posted(&self) -> u64 {
        self.posted
    }

    /// How many of them the peer's device has acknowledged.
    pub fn completed(&self) -> u64 {
        self.completed
    }

    pub fn can_send(&self) -> bool {
        self.posted - self.completed < SLOTS as u64
    }

    /// Sends as much of `parts` as one buffer holds, after skipping `skip` bytes, and says how much that was.
    pub fn send(&mut self, parts: &[IoSlice<'_>], mut skip: usize, header: u32) -> io::Result<usize> {
        if !self.can_send() {
            return Err(io::Error::other("the send queue is full"));
        }
        let mut piece = self.piece((self.posted % SLOTS as u64) as usize);
        // SAFETY: it lies in `memory`, and `can_send` showed that the last send from it has completed.
        let mut room = unsafe { slice::from_raw_parts_mut(piece.addr as *mut u8, SLOT_SIZE) };
        room.write_all(&header.to_le_bytes())?;
        for part in parts {
            let (skipped, rest) = part.split_at(skip.min(part.len()));
            skip -= skipped.len();
            if room.write(rest)? < rest.len() {
                break;
            }
        }
        let size = SLOT_SIZE - room.len();
        piece.length = size as u32;

        // SAFETY: zero is valid for its integers and pointers.
        let mut request: sys::ibv_send_wr = unsafe { mem::zeroed() };
        request.opcode = sys::ibv_wr_opcode::IBV_WR_SEND;
        (request.sg_list, request.num_sge) = (&raw mut piece, 1);
        // SAFETY: the queue pair is live, the call copies the request, and the buffer stays registered and untouched.
        errno(unsafe { sys::ibv_post_send((*self.id.as_ptr()).qp, &raw mut request, &mut ptr::null_mut()) })?;
        self.posted += 1;
        Ok(size - HEADER)
    }

    /// Frees the buffers of the sends that have completed.
    pub fn reap(&mut self) -> io::Result<()> {
        while self.poll(Direction::Send)?.is_some() {
            self.completed += 1;
        }
        Ok(())
    }

    pub fn receive(&mut self) -> io::Result<Option<Arrival>> {
        let Some(completion) = self.poll(Direction::Receive)? else { return Ok(None) };
        let slot = completion.wr_id as usize;
        self.held[slot] = true;
        let arrival = Arrival { slot, size: SLOT_SIZE.min(completion.byte_len as usize), header: 0 };
        let header = self.whole(&arrival).first_chunk().copied().map(u32::from_le_bytes);
        let header =
            header.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, "an RDMA message has no header"))?;
        Ok(Some(Arrival { header, ..arrival }))
    }

    pub fn bytes(&self, arrival: &Arrival) -> &[u8] {
        &self.whole(arrival)[HEADER..]
    }

    fn whole(&self, arrival: &Arrival) -> &[u8] {
        assert!(self.held[arrival.slot], "an arrival of another queue pair");
        // SAFETY: it lies in `memory`, and the device gets it back only by `recycle`, which this borrow rules out.
        unsafe { slice::from_raw_parts(self.piece(SLOTS + arrival.slot).addr as *const u8, arrival.size) }
    }

    pub fn recycle(&mut self, arrival: Arrival) -> io::Result<()> {
        assert!(mem::take(&mut self.held[arrival.slot]), "an arrival of another queue pair");
        self.post_receive(arrival.slot)
    }

    fn post_receive(&mut self, slot: usize) -> io::Result<()> {
        let mut piece = self.piece(SLOTS + slot);
        let mut request =
            sys::ibv_recv_wr { wr_id: slot as u64, next: ptr::null_mut(), sg_list: &raw mut piece, num_sge: 1 };
        // SAFETY: the queue pair is live, the call copies the request, and nothing reads a buffer that is not `held`.
        errno(unsafe { sys::ibv_post_recv((*self.id.as_ptr()).qp, &raw mut request, &mut ptr::null_mut()) })
    }

    fn poll(&mut self, direction: Direction) -> io::Result<Option<sys::ibv_wc>> {
        // SAFETY: it holds only integers.
        let mut completion: sys::ibv_wc = unsafe { mem::zeroed() };
        // SAFETY: the queue is live, and there is room for the one completion asked for.
        match unsafe { sys::ibv_poll_cq(self.completions(direction).0, 1, &raw mut completion) } {
            0 => Ok(None),
            1 if completion.status == sys::ibv_wc_status::IBV_WC_SUCCESS => Ok(Some(completion)),
            1 => {
                // SAFETY: the call returns a static string for any status.
                let status = unsafe { CStr::from_ptr(sys::ibv_wc_status_str(completion.status)) };
                Err(io::Error::new(io::ErrorKind::ConnectionReset, status.to_string_lossy()))
            }
            _ => Err(io::Error::other("the completion queue has failed")),
        }
    }

    /// The whole of buffer `index`, which is below `2 * SLOTS`.
    fn piece(&self, index: usize) -> sys::ibv_sge {
        let addr = (self.memory.cast::<u8>().expose_provenance() + index * SLOT_SIZE) as u64;
        // SAFETY: `new` registered the region before any use, and only `drop` ends it.
        sys::ibv_sge { addr, length: SLOT_SIZE as u32, lkey: unsafe { (*self.region).lkey } }
    }

    fn completions(&self, direction: Direction) -> (*mut sys::ibv_cq, *mut sys::ibv_comp_channel) {
        // SAFETY: the identifier is live, and only calls through `self` change it.
        let id = unsafe { &*self.id.as_ptr() };
        match direction {
            Direction::Send => (id.send_cq, id.send_cq_channel),
            Direction::Receive => (id.recv_cq, id.recv_cq_channel),
        }
    }

    fn descriptor(&self, direction: Direction) -> c_int {
        // SAFETY: the channel was made with the queue pair, and lives as long.
        unsafe { (*self.completions(direction).1).fd }
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        // SAFETY: `self` owns all of these, and the device has lost its access to the memory before that is freed.
        unsafe {
            sys::rdma_disconnect(self.id.as_ptr());
            sys::rdma_destroy_qp(self.id.as_ptr());
            if self.region.is_null() || sys::ibv_dereg_mr(self.region) == 0 {
                drop(Box::from_raw(self.memory));
            }
        }
    }
}

/// Verbs return the error number itself.
fn errno(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(status)) }
}
