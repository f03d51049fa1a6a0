//! Carries serde messages between two hosts that hold the same [`Key`], over TCP, QUIC or RDMA.
//!
//! A connection has three layers. A transport gives a [`Link`], on which both ends have proved that they hold the key.
//! The ends then exchange their [`WIRE_VERSION`]. Everything after that is frames, one message each. A
//! [`Session`] carries messages over one connection after another.
//!
//! ```
//! use mvx_link::{Key, Listener, Transport, connect};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), mvx_link::Error> {
//! let key = Key::generate()?;
//! let mut listener = Listener::bind(Transport::Tcp, "127.0.0.1:0", &key).await?;
//! let (mut sender, _) = connect(Transport::Tcp, &listener.local_addr().to_string(), &key).await?.split();
//! let (_, mut receiver) = listener.accept().await?.split();
//!
//! sender.send(&(7u32, "seven")).await?;
//! assert_eq!(receiver.recv().await?, Some((7u32, "seven".to_owned())));
//! # Ok(())
//! # }
//! ```

mod connect;
mod connection;
mod error;
mod frame;
mod greeting;
mod key;
mod link;
mod listener;
mod session;
mod tls;
mod transport;

pub use connect::{CONNECT_TIMEOUT, connect};
pub use connection::{Connection, Receiver, Sender};
pub use error::Error;
pub use frame::{FrameError, MAX_FRAME, decode_frame, encode_frame};
pub use greeting::WIRE_VERSION;
pub use key::Key;
pub use link::{Link, Transport};
pub use listener::{HANDSHAKE_TIMEOUT, Listener};
pub use session::{Packet, Session, Sessions};
pub use transport::{MAX_HANDSHAKES, own_ip};

#[cfg(test)]
mod tests;
