//! The shim's client of the core, on the one descriptor that the shim keeps.
#![allow(unsafe_code)]

use core::fmt;

use bytemuck::{bytes_of, bytes_of_mut};
use linux_raw_sys::net::{MSG_CMSG_CLOEXEC, MSG_CTRUNC};
use mvx_abi::control::MAX_VARIANTS;
use mvx_abi::generated::constants::ERRORS;
use mvx_abi::request::{self, MAX_TEXT, Request};

use crate::arch;
use crate::prelude::*;
use crate::sys::{self, Fd, Text, message};

/// The variant's page, the log, and a cursor for each follower.
const MAX_DESCRIPTORS: usize = MAX_VARIANTS + 2;
const FAILED: u64 = 125;

/// The socket and the log's id until the first thread has its `ThreadArea`, and -1 from then on.
static FIRST: [AtomicI32; 2] = [const { AtomicI32::new(0) }; 2];

pub fn connect(socket: i32, log: u32) {
    FIRST.iter().zip([socket, log as i32]).for_each(|(place, value)| place.store(value, Relaxed));
}

/// # Safety
/// The calling thread has adopted its area, as every later one does before it runs other code.
pub unsafe fn use_thread_areas() {
    FIRST[0].store(-1, Relaxed);
}

fn connection() -> (i32, u32) {
    match FIRST.each_ref().map(|value| value.load(Relaxed)) {
        // SAFETY: the promise made to `use_thread_areas`. An area's process outlives it.
        [-1, _] => unsafe {
            ((*(*arch::current_area()).monitor_socket).load(Relaxed), (*arch::current_area()).log_id.load(Relaxed))
        },
        [socket, log] => (socket, log as u32),
    }
}

pub struct Reply {
    pub value: u32,
    text: [u8; MAX_TEXT],
    text_length: usize,
    descriptors: [Option<Fd>; MAX_DESCRIPTORS],
    /// The socket on which it came.
    pub socket: Fd,
}

impl Reply {
    pub fn text(&self) -> &[u8] {
        &self.text[..self.text_length]
    }

    pub fn text_as<T: Pod>(&self) -> Result<T, Errno> {
        bytemuck::try_pod_read_unaligned(self.text()).or(Err(Errno(EPROTO)))
    }

    pub fn descriptors(&mut self) -> impl Iterator<Item = Fd> {
        self.descriptors.iter_mut().filter_map(Option::take)
    }

    pub fn next_descriptor(&mut self) -> Result<Fd, Errno> {
        self.descriptors().next().ok_or(Errno(EPROTO))
    }
}

pub fn send(request: Request, text: &[u8], descriptors: &[i32]) -> Result<(), Errno> {
    let (socket, log) = connection();
    message::send::<MAX_DESCRIPTORS>(socket, [bytes_of(&request.encode(log)), text], descriptors)
}

/// For a request that has no reply.
pub fn notify(request: Request) {
    if send(request, &[], &[]).is_err() {
        sys::exit(FAILED);
    }
}

/// Waits for the core's reply. Its error, if any, is the one for the program.
pub fn request(request: Request, attached: Option<i32>) -> Result<Reply, Errno> {
    request_with(request, &[], attached)
}

pub fn request_with(request: Request, text: &[u8], attached: Option<i32>) -> Result<Reply, Errno> {
    sys::with_spare_descriptors(|| {
        let [socket, far_end] = message::socket_pair()?;
        send(request, text, &[far_end.0, attached.unwrap_or(-1)][..1 + usize::from(attached.is_some())])?;
        drop(far_end);
        receive(socket)
    })
}

/// For a request whose reply is one descriptor.
pub fn open(file: Request) -> Result<Fd, Errno> {
    request(file, None)?.next_descriptor()
}

fn receive(socket: Fd) -> Result<Reply, Errno> {
    let (mut head, mut text, mut numbers) = (request::Reply::default(), [0; MAX_TEXT], [-1; MAX_DESCRIPTORS]);
    let parts = [bytes_of_mut(&mut head), &mut text];
    let (length, flags) = message::receive::<MAX_DESCRIPTORS>(socket.0, parts, &mut numbers, MSG_CMSG_CLOEXEC)?;
    let descriptors = numbers.map(|number| (number >= 0).then(|| Fd(number)));
    // No reply: the core is ending the run.
    let Some(text_length) = length.checked_sub(size_of_val(&head)) else { sys::exit(FAILED) };
    match head.error {
        0 if flags & MSG_CTRUNC != 0 => Err(Errno(EMFILE)),
        0 => Ok(Reply { value: head.value, text, text_length, descriptors, socket }),
        error => Err(Errno(error)),
    }
}

pub fn warn(text: &str) {
    let _ = send(Request::Warning, text.as_bytes(), &[]);
}

/// Ends the run, because this variant cannot be checked any further.
#[cold]
pub fn fail(text: fmt::Arguments<'_>) -> ! {
    if send(Request::Failure, Text::new(text).as_bytes(), &[]).is_err() {
        let _ = sys::write(2, Text::new(format_args!("mvx: {text}\n")).as_bytes());
        sys::exit(FAILED);
    }
    wait_to_be_killed()
}

/// The core would take an exit for a crash.
pub fn wait_to_be_killed() -> ! {
    // With no event asked for, only a hang-up ends this.
    while sys::poll(&mut [[connection().0, 0]], true) == Err(Errno(EINTR)) {}
    sys::exit(FAILED)
}

/// For what the shim cannot do without.
pub trait OrFail<T> {
    fn or_fail(self, what: &str) -> T;
}

impl<T, E: Into<Errno>> OrFail<T> for Result<T, E> {
    fn or_fail(self, what: &str) -> T {
        self.unwrap_or_else(|error| {
            fail(format_args!("cannot {what}: {}", ERRORS.name_of(error.into().0.into()).unwrap_or("unknown error")))
        })
    }
}
