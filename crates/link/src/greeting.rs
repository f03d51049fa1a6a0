//! The first eight bytes each way on an authenticated link: `mvx\0`, then the wire version as a little-endian `u32`.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::Link;
use crate::error::Fault;

/// The version of everything after the greeting, messages included. Both ends must have the same.
pub const WIRE_VERSION: u32 = 6;

const MAGIC: [u8; 4] = *b"mvx\0";

/// The connecting end's part. A TLS 1.3 client finishes first, so only the answer shows that it was let in.
pub(crate) async fn offer(link: &mut dyn Link) -> Result<(), Fault> {
    write(link, WIRE_VERSION).await?;
    match read(link).await? {
        WIRE_VERSION => Ok(()),
        theirs => Err(Fault::Version(WIRE_VERSION, theirs)),
    }
}

/// The listening end's part.
pub(crate) async fn answer(link: &mut dyn Link) -> Result<(), Fault> {
    let theirs = read(link).await?;
    write(link, WIRE_VERSION).await?;
    if theirs == WIRE_VERSION {
        return Ok(());
    }
    // Our version has to arrive for the peer to name it.
    let _ = link.shutdown().await;
    Err(Fault::Version(WIRE_VERSION, theirs))
}

async fn write(link: &mut dyn Link, version: u32) -> io::Result<()> {
    link.write_all([MAGIC, version.to_le_bytes()].as_flattened()).await?;
    link.flush().await
}

async fn read(link: &mut dyn Link) -> io::Result<u32> {
    let mut greeting = [[0; 4]; 2];
    link.read_exact(greeting.as_flattened_mut()).await?;
    match greeting {
        [MAGIC, version] => Ok(u32::from_le_bytes(version)),
        _ => Err(io::Error::new(io::ErrorKind::InvalidData, "its greeting is not mvx's")),
    }
}
