//! The seam between the transports and the rest: each one dials and listens, and gives a [`Link`].

mod quic;
#[cfg_attr(not(feature = "rdma"), path = "no_rdma.rs")]
mod rdma;
mod tcp;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use futures_util::future::BoxFuture;

use crate::error::Fault;
use crate::{Error, Key, Link, Transport};

/// How many handshakes run at once over TCP or QUIC. One more displaces the oldest from the source that has most.
pub const MAX_HANDSHAKES: usize = 128;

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

/// An address at which this host can reach itself: loopback, or for RDMA, which has none, that of a device.
pub fn own_ip(transport: Transport) -> Result<IpAddr, Error> {
    match transport {
        Transport::Tcp | Transport::Quic => Ok(Ipv4Addr::LOCALHOST.into()),
        Transport::Rdma => rdma::own_ip().map_err(|fault| fault.while_binding("this host", transport)),
    }
}

pub(crate) async fn dial(transport: Transport, peer: SocketAddr, key: &Key) -> Result<Box<dyn Link>, Fault> {
    match transport {
        Transport::Tcp => tcp::dial(peer, key).await,
        Transport::Quic => quic::dial(peer, key).await,
        Transport::Rdma => rdma::dial(peer, key).await,
    }
}

pub(crate) fn listen(transport: Transport, local: SocketAddr, key: &Key) -> Result<Box<dyn Acceptor>, Fault> {
    match transport {
        Transport::Tcp => tcp::listen(local, key),
        Transport::Quic => quic::listen(local, key),
        Transport::Rdma => rdma::listen(local, key),
    }
}
