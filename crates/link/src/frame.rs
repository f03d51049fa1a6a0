//! Turns messages into frames and back, without I/O. A frame is a little-endian `u32` length, then that much bincode.

use bincode::config::{self, Config};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The most bytes that one encoded message may have.
pub const MAX_FRAME: usize = 8 << 20;

const PREFIX: usize = size_of::<u32>();
/// bincode counts decoded bytes, and one byte on the wire can be a `u64`.
const MAX_DECODED: usize = MAX_FRAME * size_of::<u64>();

/// Why bytes are not a frame, or a message cannot become one.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a frame of {0} bytes is over the limit of {MAX_FRAME}")]
    Oversized(usize),
    #[error("malformed frame: {0}")]
    Malformed(String),
}

fn encoding() -> impl Config {
    config::standard().with_limit::<MAX_DECODED>()
}

/// Appends `message` to `batch` as one frame. An error leaves `batch` as it was.
pub fn encode_frame(message: &(impl Serialize + ?Sized), batch: &mut Vec<u8>) -> Result<(), FrameError> {
    let start = batch.len();
    batch.extend_from_slice(&[0; PREFIX]);
    let error = match bincode::serde::encode_into_std_write(message, batch, encoding()) {
        Ok(size) if size <= MAX_FRAME => {
            batch[start..start + PREFIX].copy_from_slice(&(size as u32).to_le_bytes());
            return Ok(());
        }
        Ok(size) => FrameError::Oversized(size),
        Err(cause) => FrameError::Malformed(one_line(cause)),
    };
    batch.truncate(start);
    Err(error)
}

/// Decodes the frame at the start of `bytes`: its message and the bytes it took, or `None` while it is incomplete.
pub fn decode_frame<T: DeserializeOwned>(bytes: &[u8]) -> Result<Option<(T, usize)>, FrameError> {
    let Some((prefix, rest)) = bytes.split_first_chunk() else { return Ok(None) };
    let size = u32::from_le_bytes(*prefix) as usize;
    if size > MAX_FRAME {
        return Err(FrameError::Oversized(size));
    }
    let Some(body) = rest.get(..size) else { return Ok(None) };
    match bincode::serde::decode_from_slice(body, encoding()) {
        Ok((message, used)) if used == size => Ok(Some((message, PREFIX + size))),
        Ok((_, used)) => Err(FrameError::Malformed(format!("{} bytes follow the message", size - used))),
        Err(cause) => Err(FrameError::Malformed(one_line(cause))),
    }
}

/// Makes text that a peer may have chosen safe to print within one line.
pub(crate) fn one_line(text: impl ToString) -> String {
    text.to_string().chars().take(200).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
