//! What can go wrong with a key or a connection, in words for the user.

use std::io;
use std::path::PathBuf;

use rustls::{AlertDescription, CertificateError};

use crate::{FrameError, MAX_FRAME, Transport};

/// The alert that rustls sends for `MISMATCH`, which is how either end refuses the other's identity.
pub(crate) const WRONG_KEY: AlertDescription = AlertDescription::AccessDenied;
pub(crate) const MISMATCH: CertificateError = CertificateError::ApplicationVerificationFailure;

/// A failure of this crate. Each message is one line and includes its cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{peer} holds a different key: copy one key file to both hosts")]
    WrongKey { peer: String },

    #[error("{peer} speaks wire version {theirs} and this host version {ours}: install the same mvx on both hosts")]
    Version { peer: String, ours: u32, theirs: u32 },

    #[error("nobody is listening at {peer} over {transport} ({cause}): check the address and start `mvx follow` there")]
    Unreachable { peer: String, transport: Transport, cause: io::Error },

    #[error(
        "the {transport} handshake with {peer} timed out: check the network, and that both ends run mvx over {transport}"
    )]
    Timeout { peer: String, transport: Transport },

    #[error("the {transport} handshake with {peer} failed ({cause}): check that both ends run mvx over {transport}")]
    Handshake { peer: String, transport: Transport, cause: io::Error },

    #[error(
        "dropped {peer}, the oldest of more than {limit} unfinished handshakes: if this goes on, firewall the port"
    )]
    Crowded { peer: String, limit: usize },

    #[error("lost the connection to {peer} ({cause}): check that host and the network")]
    Lost { peer: String, cause: io::Error },

    #[error("{peer} no longer knows this run: it was started again, or gave up while the connection was down")]
    Forgotten { peer: String },
    #[error("a frame of {size} bytes on the link with {peer} is over the limit of {MAX_FRAME}: send smaller messages")]
    Oversized { peer: String, size: usize },

    #[error("a frame on the link with {peer} is malformed ({cause}): install the same mvx on both hosts")]
    Malformed { peer: String, cause: String },

    #[error("cannot resolve {address:?} ({cause}): give HOST:PORT, with an IPv6 address in brackets")]
    Address { address: String, cause: io::Error },

    #[error("cannot listen on {address} over {transport} ({cause}): choose a free port on an address of this host")]
    Listen { address: String, transport: Transport, cause: io::Error },

    #[error("cannot accept a connection on {address} ({cause}): check the limits on open files and memory")]
    Accept { address: String, cause: io::Error },

    #[error("this mvx was built without the `rdma` feature: rebuild it with `--features rdma`, or use tcp or quic")]
    RdmaNotBuilt,

    #[error("no RDMA device for {address}: use the address of a device that `rdma link` lists, or use tcp or quic")]
    NoRdmaDevice { address: String },

    #[error("cannot read the key file {path:?} ({cause}): give a readable file made by `mvx keygen`")]
    KeyRead { path: PathBuf, cause: io::Error },

    #[error("cannot use the key file {path:?}, as {cause}: copy it again, or make a new one with `mvx keygen`")]
    KeyFormat { path: PathBuf, cause: String },

    #[error("{path:?} already exists, and a key never overwrites a file: remove it or choose another name")]
    KeyExists { path: PathBuf },

    #[error("cannot write the key file {path:?} ({cause}): choose a path in a writable directory")]
    KeyWrite { path: PathBuf, cause: io::Error },

    #[error("cannot get random bytes for a key: allow this process to call getrandom")]
    NoRandomness,
}

impl Error {
    pub(crate) fn frame(peer: impl ToString, error: FrameError) -> Self {
        let peer = peer.to_string();
        match error {
            FrameError::Oversized(size) => Self::Oversized { peer, size },
            FrameError::Malformed(cause) => Self::Malformed { peer, cause },
        }
    }

    pub(crate) fn lost(peer: impl ToString, cause: io::Error) -> Self {
        Self::Lost { peer: peer.to_string(), cause: plain(cause) }
    }
}

/// Why a connection was not made. The caller, who knows the peer's name, turns it into an [`Error`].
#[derive(Debug)]
pub(crate) enum Fault {
    WrongKey,
    /// Ours, and theirs.
    Version(u32, u32),
    Unreachable(io::Error),
    Timeout,
    Io(io::Error),
    #[cfg(not(feature = "rdma"))]
    RdmaNotBuilt,
    #[cfg(feature = "rdma")]
    NoRdmaDevice,
}

impl Fault {
    pub fn with_peer(self, peer: impl ToString, transport: Transport) -> Error {
        let peer = peer.to_string();
        match self {
            Self::WrongKey => Error::WrongKey { peer },
            Self::Version(ours, theirs) => Error::Version { peer, ours, theirs },
            Self::Unreachable(cause) => Error::Unreachable { peer, transport, cause },
            Self::Timeout => Error::Timeout { peer, transport },
            Self::Io(cause) => Error::Handshake { peer, transport, cause: plain(cause) },
            #[cfg(not(feature = "rdma"))]
            Self::RdmaNotBuilt => Error::RdmaNotBuilt,
            #[cfg(feature = "rdma")]
            Self::NoRdmaDevice => Error::NoRdmaDevice { address: peer },
        }
    }

    pub fn while_binding(self, address: &str, transport: Transport) -> Error {
        match self {
            Self::Io(cause) => Error::Listen { address: address.to_owned(), transport, cause },
            other => other.with_peer(address, transport),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(inner) if [MISMATCH.into(), rustls::Error::AlertReceived(WRONG_KEY)].contains(inner) => Self::WrongKey,
            _ => Self::Io(error),
        }
    }
}

/// Replaces rustls's words for an abrupt end, which send the reader to its manual.
fn plain(error: io::Error) -> io::Error {
    match error.kind() {
        kind @ io::ErrorKind::UnexpectedEof => io::Error::new(kind, "the peer hung up"),
        _ => error,
    }
}
