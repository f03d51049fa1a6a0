//! The names of the transports, and the channel that each of them gives.

use std::fmt;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};

/// An authenticated, encrypted, ordered byte channel to a peer that holds the key.
///
/// A shutdown ends one direction, and completes once the peer's host has every byte. Only that makes the peer read an
/// end of file: any other end is an error there. One task may read while another writes.
pub trait Link: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

/// How bytes travel between two hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Tcp,
    Quic,
    /// Needs the cargo feature `rdma`.
    Rdma,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["tcp", "quic", "rdma"][*self as usize])
    }
}
