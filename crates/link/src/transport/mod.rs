//! The seam between the transports and the rest: each one dials and listens, and gives a [`Link`].

mod quic;
#[cfg_attr(not(feature = "rdma"), path = "no_rdma.rs")]
mod rdma;
mod tcp;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::{fmt, io};

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::error::Fault;
use crate::{Error, Key, MAX_HANDSHAKES};

/// An authenticated, encrypted, ordered byte channel to a peer that holds the key.
///
/// A shutdown ends one direction, and completes once the peer's host has every byte. Only that makes the peer read an
/// end of file: any other end is an error there. One task may read while another writes.
pub trait Link: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

/// The work that authenticates one arriving peer. Dropping it hangs up.
pub(crate) type Handshake = BoxFuture<'static, Result<Box<dyn Link>, Fault>>;

/// A transport's bound address.
pub(crate) trait Acceptor: Send {
    fn local_addr(&self) -> io::Result<SocketAddr>;

    /// How many handshakes may run at once.
    fn capacity(&self) -> usize {
        MAX_HANDSHAKES
    }

    /// The next peer to arrive, not yet authenticated. Cancel-safe.
    fn next(&mut self) -> BoxFuture<'_, io::Result<(SocketAddr, Handshake)>>;
}

/// How bytes travel between two hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Tcp,
    Quic,
    /// Needs the cargo feature `rdma`.
    Rdma,
}

impl Transport {
    /// An address at which this host can reach itself: loopback, or for RDMA, which has none, that of a device.
    pub fn own_ip(self) -> Result<IpAddr, Error> {
        match self {
            Self::Tcp | Self::Quic => Ok(Ipv4Addr::LOCALHOST.into()),
            Self::Rdma => rdma::own_ip().map_err(|fault| fault.while_binding("this host", self)),
        }
    }

    pub(crate) async fn dial(self, peer: SocketAddr, key: &Key) -> Result<Box<dyn Link>, Fault> {
        match self {
            Self::Tcp => tcp::dial(peer, key).await,
            Self::Quic => quic::dial(peer, key).await,
            Self::Rdma => rdma::dial(peer, key).await,
        }
    }

    pub(crate) fn listen(self, local: SocketAddr, key: &Key) -> Result<Box<dyn Acceptor>, Fault> {
        match self {
            Self::Tcp => tcp::listen(local, key),
            Self::Quic => quic::listen(local, key),
            Self::Rdma => rdma::listen(local, key),
        }
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Tcp => "tcp",
            Self::Quic => "quic",
            Self::Rdma => "rdma",
        })
    }
}
