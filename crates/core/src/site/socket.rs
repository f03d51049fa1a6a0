//! The core's end of a variant's control socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::task::{Context, Poll, ready};

use mvx_abi::control::MAX_VARIANTS;
use mvx_abi::request::{Header, MAX_TEXT, Reply, Request as Ask};
use nix::errno::Errno;
use rustix::net::*;
use tokio::io::unix::AsyncFd;

pub struct Socket(Option<AsyncFd<OwnedFd>>);

pub struct Request {
    pub ask: Ask,
    pub log: u32,
    /// Of the variant that sent it.
    pub place: usize,
    pub text: String,
    /// As the kernel vouches for it.
    pub sender: u32,
    descriptors: std::vec::IntoIter<OwnedFd>,
}

/// Where one request's answer goes.
pub struct Line(pub OwnedFd);

impl Socket {
    /// Also returns the shim's end.
    pub fn new() -> io::Result<(Self, OwnedFd)> {
        let (own, shims) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        sockopt::set_socket_passcred(&own, true)?;
        Ok((Self(Some(crate::os::readable(own)?)), shims))
    }

    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Request> {
        while let Some(socket) = &self.0 {
            let Ok(mut ready) = ready!(socket.poll_read_ready(context)) else { break };
            match receive(socket.get_ref()) {
                Ok(Some(request)) => return Poll::Ready(request),
                Err(rustix::io::Errno::AGAIN) => ready.clear_ready(),
                // Every process of the variant is gone, or one speaks nonsense and the rest fail closed.
                _ => self.0 = None,
            }
        }
        Poll::Pending
    }

    pub fn try_next(&self) -> Option<Request> {
        receive(self.0.as_ref()?.get_ref()).ok()?
    }
}

fn receive(socket: &OwnedFd) -> rustix::io::Result<Option<Request>> {
    let (mut request, mut text): (Header, _) = (bytemuck::Zeroable::zeroed(), [0; MAX_TEXT]);
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2), ScmCredentials(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let mut parts = [IoSliceMut::new(bytemuck::bytes_of_mut(&mut request)), IoSliceMut::new(&mut text)];
    let length = recvmsg(socket, &mut parts, &mut ancillary, RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC)?.bytes;
    let (mut sender, mut descriptors) = (0, Vec::new());
    for message in ancillary.drain() {
        match message {
            RecvAncillaryMessage::ScmRights(rights) => descriptors.extend(rights),
            RecvAncillaryMessage::ScmCredentials(credentials) => sender = credentials.pid.as_raw_nonzero().get() as u32,
            _ => {}
        }
    }
    Ok(length.checked_sub(size_of_val(&request)).zip(Ask::decode(&request)).map(|(length, ask)| Request {
        ask,
        log: request.log,
        place: 0,
        text: String::from_utf8_lossy(&text[..length]).into_owned(),
        sender,
        descriptors: descriptors.into_iter(),
    }))
}

impl Request {
    /// The first descriptor of a request that wants an answer.
    pub fn line(&mut self) -> Option<Line> {
        self.descriptors.next().map(Line)
    }

    pub fn attachment(&mut self) -> Option<OwnedFd> {
        self.descriptors.next()
    }
}

impl Line {
    pub fn answer(&self, value: u32, text: &[u8], descriptors: &[BorrowedFd<'_>]) {
        self.send(Reply { error: 0, value }, text, descriptors);
    }

    pub fn refuse(&self, error: Errno) {
        self.send(Reply { error: error as u32, value: 0 }, &[], &[]);
    }

    /// A shim that cannot take its answer has died, which the core learns otherwise.
    fn send(&self, reply: Reply, text: &[u8], descriptors: &[BorrowedFd<'_>]) {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_VARIANTS + 2))];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            ancillary.push(SendAncillaryMessage::ScmRights(descriptors));
        }
        let parts = [IoSlice::new(bytemuck::bytes_of(&reply)), IoSlice::new(text)];
        let _ = sendmsg(self.0.as_fd(), &parts, &mut ancillary, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    }
}
