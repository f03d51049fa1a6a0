//! Messages between a core and the process that started it.

use std::io;
use std::os::unix::net::UnixStream as StdStream;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

pub struct Pipe {
    stream: UnixStream,
    received: Vec<u8>,
}

impl Pipe {
    pub fn new(stream: StdStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        Ok(Self { stream: UnixStream::from_std(stream)?, received: Vec::new() })
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut frame = Vec::new();
        mvx_link::encode_frame(message, &mut frame).map_err(io::Error::other)?;
        self.stream.write_all(&frame).await
    }

    /// `None` once the other end is gone. Cancel-safe.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            if let Some((message, used)) = mvx_link::decode_frame(&self.received).ok()? {
                self.received.drain(..used);
                return Some(message);
            }
            self.stream.read_buf(&mut self.received).await.ok().filter(|length| *length > 0)?;
        }
    }
}
