//! The socket to the core: the one descriptor that the shim keeps.
#![allow(unsafe_code)]

use core::fmt::{self, Write};
use core::sync::atomic::Ordering::Relaxed;

use bytemuck::{bytes_of, bytes_of_mut};
use linux_raw_sys::errno::{EINTR, EMFILE, EPROTO};
use linux_raw_sys::general::*;
use linux_raw_sys::net::*;
use mvx_abi::control::MAX_VARIANTS;
use mvx_abi::generated::numbers;
use mvx_abi::request::{MAX_TEXT, Reply, Request};

use crate::sys::{self, Errno, Fd, address_of, address_of_mut, message};
use crate::{start, thread};

/// The variant's page, the log, and a cursor for each follower.
const MAX_DESCRIPTORS: usize = MAX_VARIANTS + 2;
const FAILED: u64 = 125;

pub struct Answer {
    pub reply: Reply,
    text: [u8; MAX_TEXT + 1],
    text_length: usize,
    descriptors: [Option<Fd>; MAX_DESCRIPTORS],
    /// The socket on which it came.
    pub line: Fd,
}

impl Answer {
    pub fn text(&self) -> &[u8] {
        &self.text[..self.text_length]
    }

    pub fn descriptors(&mut self) -> impl Iterator<Item = Fd> {
        self.descriptors.iter_mut().filter_map(Option::take)
    }
}

fn socket() -> i32 {
    thread::current_process().map_or_else(|| start::FIRST_SOCKET.load(Relaxed), |process| process.control.load(Relaxed))
}

pub fn send(request: Request, log: u32, text: &[u8], descriptors: &[i32]) -> Result<(), Errno> {
    message::send::<MAX_DESCRIPTORS>(socket(), [bytes_of(&request.encode(log)), text], descriptors)
}

/// Says something that needs no answer.
pub fn tell(request: Request, log: u32) {
    if send(request, log, &[], &[]).is_err() {
        sys::exit(FAILED);
    }
}

/// For a request that is answered with one descriptor.
pub fn ask_for_file(request: Request, log: u32) -> Result<Fd, Errno> {
    ask(request, log, None)?.descriptors().next().ok_or(Errno(EPROTO))
}

/// Waits for the core's answer. Its error, if any, is the one for the program.
pub fn ask(request: Request, log: u32, attached: Option<i32>) -> Result<Answer, Errno> {
    with_spare_descriptors(|| {
        let [line, far_end] = message::socket_pair()?;
        let descriptors = [far_end.number(), attached.unwrap_or(-1)];
        send(request, log, &[], &descriptors[..1 + usize::from(attached.is_some())])?;
        drop(far_end);
        receive(line)
    })
}

fn receive(line: Fd) -> Result<Answer, Errno> {
    let (mut reply, mut text, mut numbers) = (Reply::default(), [0; MAX_TEXT + 1], [-1; MAX_DESCRIPTORS]);
    let parts = [bytes_of_mut(&mut reply), &mut text[..MAX_TEXT]];
    let (length, flags) = message::receive::<MAX_DESCRIPTORS>(line.number(), parts, &mut numbers, MSG_CMSG_CLOEXEC)?;
    let descriptors = numbers.map(|number| (number >= 0).then(|| Fd(number)));
    // No answer: the core is ending the run.
    let Some(text_length) = length.checked_sub(size_of::<Reply>()) else { sys::exit(FAILED) };
    match reply.error {
        0 if flags & MSG_CTRUNC != 0 => Err(Errno(EMFILE)),
        0 => Ok(Answer { reply, text, text_length, descriptors, line }),
        error => Err(Errno(error)),
    }
}

/// Lets the shim open descriptors for a moment, though the program has used up its own.
pub fn with_spare_descriptors<T>(work: impl Fn() -> Result<T, Errno>) -> Result<T, Errno> {
    match work() {
        Err(Errno(EMFILE)) => {
            let [soft, hard] = sys::limit(RLIMIT_NOFILE);
            sys::set_limit(RLIMIT_NOFILE, [hard, hard])?;
            let result = work();
            sys::set_limit(RLIMIT_NOFILE, [soft, hard])?;
            result
        }
        result => result,
    }
}

/// Text in a fixed buffer; what does not fit is dropped.
pub struct Line {
    bytes: [u8; 512],
    length: usize,
}

impl Line {
    pub fn new(text: fmt::Arguments<'_>) -> Self {
        let mut line = Self { bytes: [0; 512], length: 0 };
        let _ = line.write_fmt(text);
        line
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = self.bytes[self.length..].iter_mut();
        self.length += room.zip(text.bytes()).map(|(place, byte)| *place = byte).count();
        Ok(())
    }
}

pub fn warn(text: fmt::Arguments<'_>) {
    let _ = send(Request::Warning, 0, Line::new(text).as_bytes(), &[]);
}

/// Ends the run, because this variant cannot be checked any further.
#[cold]
pub fn fail(text: fmt::Arguments<'_>) -> ! {
    if send(Request::Failure, 0, Line::new(text).as_bytes(), &[]).is_err() {
        let line = Line::new(format_args!("mvx: {text}\n"));
        let _ = sys::for_program(numbers::write, [2, address_of(line.as_bytes()), line.length as u64]);
        sys::exit(FAILED);
    }
    await_end()
}

/// Waits to be killed by the core, which would take an exit for a crash.
pub fn await_end() -> ! {
    let mut poll = [socket() as u32, 0];
    // SAFETY: the two words are a `pollfd`, which asks only for the hang-up.
    while unsafe { sys::call(numbers::ppoll, [address_of_mut(&mut poll), 1]) } == Err(Errno(EINTR)) {}
    sys::exit(FAILED)
}

/// For what the shim cannot do without.
pub trait OrFail<T> {
    fn or_fail(self, what: &str) -> T;
}

impl<T, E: Into<Errno>> OrFail<T> for Result<T, E> {
    fn or_fail(self, what: &str) -> T {
        self.unwrap_or_else(|error| {
            let name = mvx_abi::generated::constants::ERRORS.name_of(error.into().0.into());
            fail(format_args!("cannot {what}: {}", name.unwrap_or("unknown error")))
        })
    }
}
