//! The core's end of a variant's control socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::task::{Context, Poll, ready};

use mvx_abi::control::MAX_VARIANTS;
use mvx_abi::request::{Header, MAX_TEXT, Reply, Request};
use nix::errno::Errno;
use rustix::net::*;
use tokio::io::unix::AsyncFd;

use crate::os::{Packet, receive_packet};

pub struct ControlSocket {
    own: Option<AsyncFd<OwnedFd>>,
    /// Its device and inode.
    pub shims_end: Option<(u64, u64)>,
}

/// A request as it arrives, with its text and descriptors.
pub struct Message {
    pub request: Request,
    pub log: u32,
    pub text: Vec<u8>,
    /// The pid from `SCM_CREDENTIALS`.
    pub sender: u32,
    /// The core had no room for them.
    pub lacks_descriptors: bool,
    descriptors: std::vec::IntoIter<OwnedFd>,
}

/// The socket that takes the reply to one request.
pub struct Replier(pub OwnedFd);

impl ControlSocket {
    /// Also returns the shim's end.
    pub fn new() -> io::Result<(Self, OwnedFd)> {
        let (own, shims) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        sockopt::set_socket_passcred(&own, true)?;
        Ok((
            Self { own: Some(crate::os::readable(own)?), shims_end: crate::broker::destinations::identity(&shims) },
            shims,
        ))
    }

    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Message> {
        while let Some(socket) = &self.own {
            let Ok(mut ready) = ready!(socket.poll_read_ready(context)) else { break };
            match receive(socket.get_ref()) {
                Ok(Some(message)) => return Poll::Ready(message),
                Err(rustix::io::Errno::AGAIN) => ready.clear_ready(),
                // Every process of the variant is gone, or one has sent a malformed packet and the rest fail closed.
                _ => self.own = None,
            }
        }
        Poll::Pending
    }

    pub fn try_next(&self) -> Option<Message> {
        receive(self.own.as_ref()?.get_ref()).ok()?
    }

    /// No fewer than the requests that wait now.
    pub fn backlog(&self) -> u64 {
        let bytes = self.own.as_ref().and_then(|own| rustix::io::ioctl_fionread(own).ok());
        bytes.unwrap_or(0) / size_of::<Header>() as u64
    }
}

fn receive(socket: &OwnedFd) -> rustix::io::Result<Option<Message>> {
    let (mut header, mut text): (Header, _) = (bytemuck::Zeroable::zeroed(), [0; MAX_TEXT]);
    let mut parts = [IoSliceMut::new(bytemuck::bytes_of_mut(&mut header)), IoSliceMut::new(&mut text)];
    let Packet { length, sender, descriptors, lacks_descriptors } =
        receive_packet(socket, &mut parts, RecvFlags::DONTWAIT)?;
    Ok(length.checked_sub(size_of_val(&header)).zip(Request::decode(&header)).map(|(length, request)| {
        let text = text[..length].to_vec();
        Message { request, log: header.log, text, sender, lacks_descriptors, descriptors: descriptors.into_iter() }
    }))
}

impl Message {
    /// The first descriptor of a request that wants an answer.
    pub fn replier(&mut self) -> Option<Replier> {
        self.descriptors.next().map(Replier)
    }

    pub fn has_descriptors(&self) -> bool {
        self.descriptors.len() > 0
    }

    pub fn attachment(&mut self) -> Option<OwnedFd> {
        self.descriptors.next()
    }
}

impl Replier {
    pub fn answer(&self, value: u32, text: &[u8], descriptors: &[BorrowedFd<'_>]) {
        self.send(Reply { error: 0, value }, text, descriptors);
    }

    /// As `answer`, with descriptors that the core may have been unable to get.
    pub fn answer_with(&self, value: u32, text: &[u8], descriptors: io::Result<Vec<OwnedFd>>) {
        match descriptors {
            Ok(descriptors) => self.answer(value, text, &Vec::from_iter(descriptors.iter().map(AsFd::as_fd))),
            Err(error) => self.refuse(errno(error)),
        }
    }

    pub fn finish(&self, outcome: Result<u32, Errno>) {
        outcome.map_or_else(|error| self.refuse(error), |value| self.answer(value, &[], &[]));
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

pub(super) fn errno(error: io::Error) -> Errno {
    Errno::try_from(error).unwrap_or(Errno::EIO)
}
