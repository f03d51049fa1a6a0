//! Messages over a link: batched on the way out, buffered on the way in.

use std::net::SocketAddr;
use std::{fmt, io};

use bytes::{Buf, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};

use crate::{Error, Link, decode_frame, encode_frame};

/// The room that each read is offered.
const READ_SIZE: usize = 64 << 10;
/// Once empty, a buffer that grew past this gives its memory back.
const KEPT_BUFFER: usize = 2 << 20;

/// A link to a peer that holds the key and speaks this wire version.
pub struct Connection {
    link: Box<dyn Link>,
    peer: SocketAddr,
}

impl Connection {
    pub(crate) fn new(link: Box<dyn Link>, peer: SocketAddr) -> Self {
        Self { link, peer }
    }

    pub fn peer_addr(&self) -> SocketAddr {
        self.peer
    }

    /// Separates the two directions. The link lasts until both halves are dropped.
    pub fn split(self) -> (Sender, Receiver) {
        let Self { link, peer } = self;
        let (reader, writer) = tokio::io::split(link);
        (
            Sender { writer, peer, batch: Vec::new(), written: 0, closed: false },
            Receiver { reader, peer, buffer: BytesMut::new(), grown: false },
        )
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("peer", &self.peer).finish_non_exhaustive()
    }
}

/// The sending half of a [`Connection`]. Without [`Sender::close`], the peer sees its end as a lost connection.
pub struct Sender {
    writer: WriteHalf<Box<dyn Link>>,
    peer: SocketAddr,
    batch: Vec<u8>,
    /// How much of `batch` the link has taken, kept here so that a cancelled flush can resume.
    written: usize,
    closed: bool,
}

impl Sender {
    /// Adds a message to the batch, without I/O. An error leaves the batch as it was.
    pub fn queue(&mut self, message: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        if self.closed {
            return Err(Error::lost(self.peer, io::Error::new(io::ErrorKind::BrokenPipe, "this end has closed it")));
        }
        encode_frame(message, &mut self.batch).map_err(|error| Error::frame(self.peer, error))
    }

    /// The bytes in the batch that are not written yet.
    pub fn queued(&self) -> usize {
        self.batch.len() - self.written
    }

    /// Writes the batch, waiting while the peer is too far behind. Cancel-safe: the next flush goes on from there.
    pub async fn flush(&mut self) -> Result<(), Error> {
        self.write_batch().await.map_err(|cause| Error::lost(self.peer, cause))
    }

    /// Queues a message and flushes.
    pub async fn send(&mut self, message: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        self.queue(message)?;
        self.flush().await
    }

    /// Flushes, ends this direction and waits until the peer's host has all of it, so that this process may exit.
    pub async fn close(&mut self) -> Result<(), Error> {
        if !self.closed {
            self.flush().await?;
            self.closed = true;
        }
        self.writer.shutdown().await.map_err(|cause| Error::lost(self.peer, cause))
    }

    async fn write_batch(&mut self) -> io::Result<()> {
        while self.queued() > 0 {
            match self.writer.write(&self.batch[self.written..]).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                count => self.written += count,
            }
        }
        self.written = 0;
        self.batch.clear();
        self.batch.shrink_to(KEPT_BUFFER);
        self.writer.flush().await
    }
}

/// The receiving half of a [`Connection`].
pub struct Receiver {
    reader: ReadHalf<Box<dyn Link>>,
    peer: SocketAddr,
    buffer: BytesMut,
    /// Whether `buffer` has held more than [`KEPT_BUFFER`]; its capacity hides what was consumed.
    grown: bool,
}

impl Receiver {
    /// The next message, or `None` once the peer has called [`Sender::close`]. Cancel-safe.
    ///
    /// A bad frame is never skipped: asking again gives the same error.
    pub async fn recv<T: DeserializeOwned>(&mut self) -> Result<Option<T>, Error> {
        loop {
            if let Some((message, size)) = decode_frame(&self.buffer).map_err(|error| Error::frame(self.peer, error))? {
                self.buffer.advance(size);
                return Ok(Some(message));
            }
            match self.fill().await.map_err(|cause| Error::lost(self.peer, cause))? {
                0 if self.buffer.is_empty() => return Ok(None),
                0 => return Err(Error::Malformed { peer: self.peer.to_string(), cause: "it is cut short".into() }),
                _ => {}
            }
        }
    }

    async fn fill(&mut self) -> io::Result<usize> {
        if self.grown && self.buffer.is_empty() {
            (self.buffer, self.grown) = (BytesMut::new(), false);
        }
        self.grown |= self.buffer.len() > KEPT_BUFFER;
        self.buffer.reserve(READ_SIZE);
        self.reader.read_buf(&mut self.buffer).await
    }
}
