//! Carries messages over the socket between a core and the process that started it.

use std::io;
use std::os::unix::net::UnixStream as StdStream;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;

const MAX_UNSENT: usize = 1 << 20;

pub struct Channel {
    stream: UnixStream,
    received: Vec<u8>,
    /// Offered messages for which the socket had no room.
    unsent: Vec<u8>,
}

impl Channel {
    pub fn new(stream: StdStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self { stream: UnixStream::from_std(stream)?, received: Vec::new(), unsent: Vec::new() })
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.queue(message)?;
        self.stream.write_all(&std::mem::take(&mut self.unsent)).await
    }

    /// Sends without waiting, now or during `receive`. Fails if the other end is far behind.
    pub fn offer(&mut self, message: &impl Serialize) -> io::Result<()> {
        if self.unsent.len() > MAX_UNSENT {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.queue(message).map(|()| self.send_some())
    }

    fn queue(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut frame = Vec::new();
        mvx_link::encode_frame(message, &mut frame).map_err(io::Error::other)?;
        self.unsent.append(&mut frame);
        Ok(())
    }

    fn send_some(&mut self) {
        match self.stream.try_write(&self.unsent) {
            Ok(length) => drop(self.unsent.drain(..length)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(_) => self.unsent.clear(),
        }
    }

    /// `None` once the other end is gone. Cancel-safe.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            if let Some((message, used)) = mvx_link::decode_frame(&self.received).ok()? {
                self.received.drain(..used);
                return Some(message);
            }
            tokio::select! {
                _ = self.stream.writable(), if !self.unsent.is_empty() => self.send_some(),
                ready = self.stream.readable() => match ready.and_then(|()| self.stream.try_read_buf(&mut self.received)) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    read => drop(read.ok().filter(|length| *length > 0)?),
                },
            }
        }
    }
}
