//! One bidirectional stream of a QUIC connection.
//!
//! An end that has read the whole stream says so at once in an empty datagram, the receipt. QUIC delays its own
//! acknowledgement, and a process that exits meanwhile would leave the peer's shutdown waiting.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{BoxFuture, Fuse, FusedFuture, FutureExt};
use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{
    ClientConfig, Connection, ConnectionError, Endpoint, EndpointConfig, RecvStream, SendStream, ServerConfig,
    TokioRuntime, TransportConfig, TransportErrorCode, VarInt,
};
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::UdpSocket;
use tokio::time::{Sleep, sleep, timeout};

use super::{Acceptor, Handshake, Link};
use crate::error::{Fault, WRONG_KEY};
use crate::frame::one_line;
use crate::{Key, tls};

/// How far a sender may be ahead of what the peer has read.
const WINDOW: u32 = 2 << 20;
const KEEPALIVE: Duration = Duration::from_secs(5);
const IDLE_TIMEOUT_MS: u32 = 30_000;
/// With the default of 333 ms, each lost handshake packet would cost a second or more.
const INITIAL_RTT: Duration = Duration::from_millis(50);
/// Bounds on what strangers can make the endpoint hold before their handshakes begin.
const MAX_INCOMING: usize = 1024;
const MAX_INCOMING_BYTES: u64 = 4 << 20;
/// How long a refusal gets to leave this host, since the process may exit right after it.
const PARTING: Duration = Duration::from_millis(200);
/// Enough for the connection's task to have a turn and send the receipt.
const RECEIPT_PAUSE: Duration = Duration::from_millis(1);
const DATAGRAM_BUFFER: usize = 256;

pub async fn dial(peer: SocketAddr, key: &Key) -> Result<Box<dyn Link>, Fault> {
    let crypto = QuicClientConfig::try_from(tls::client_config(key)?).map_err(io::Error::other)?;
    let mut config = ClientConfig::new(Arc::new(crypto));
    config.transport_config(tuning(0));
    let endpoint = endpoint(any_port(peer), None).map_err(Fault::Unreachable)?;
    let connecting = endpoint.connect_with(config, peer, tls::NAME);
    let connecting = connecting.map_err(|cause| Fault::Unreachable(io::Error::other(cause)))?;
    let outcome = tokio::select! {
        outcome = connecting => outcome,
        Err(cause) = probe(peer) => return Err(Fault::Unreachable(cause)),
    };
    if outcome.is_err() {
        let _ = timeout(PARTING, endpoint.wait_idle()).await;
    }
    let connection = outcome?;
    let halves = connection.open_bi().await?;
    Ok(Stream::boxed(connection, halves))
}

pub fn listen(local: SocketAddr, key: &Key) -> Result<Box<dyn Acceptor>, Fault> {
    let crypto = QuicServerConfig::try_from(tls::server_config(key)?).map_err(io::Error::other)?;
    let mut config = ServerConfig::with_crypto(Arc::new(crypto));
    config.transport_config(tuning(1)).max_incoming(MAX_INCOMING).incoming_buffer_size_total(MAX_INCOMING_BYTES);
    Ok(Box::new(Port(endpoint(local, Some(config))?)))
}

/// `streams` is how many the peer may open.
fn tuning(streams: u32) -> Arc<TransportConfig> {
    let mut config = TransportConfig::default();
    config
        .max_concurrent_bidi_streams(streams.into())
        .max_concurrent_uni_streams(0u32.into())
        .datagram_receive_buffer_size(Some(DATAGRAM_BUFFER))
        .stream_receive_window(WINDOW.into())
        .send_window(WINDOW.into())
        .initial_rtt(INITIAL_RTT)
        .keep_alive_interval(Some(KEEPALIVE))
        .max_idle_timeout(Some(VarInt::from_u32(IDLE_TIMEOUT_MS).into()));
    config.into()
}

fn endpoint(local: SocketAddr, server: Option<ServerConfig>) -> io::Result<Endpoint> {
    let socket = std::net::UdpSocket::bind(local)?;
    // A burst that overflows the socket counts as congestion. The kernel caps this at `net.core.rmem_max`.
    SockRef::from(&socket).set_recv_buffer_size(WINDOW as usize)?;
    Endpoint::new(EndpointConfig::default(), server, socket, Arc::new(TokioRuntime))
}

fn any_port(peer: SocketAddr) -> SocketAddr {
    if peer.is_ipv4() { (Ipv4Addr::UNSPECIFIED, 0).into() } else { (Ipv6Addr::UNSPECIFIED, 0).into() }
}

/// Fails if the network says that nobody is at `peer`. quinn ignores ICMP, and would wait for the time limit.
async fn probe(peer: SocketAddr) -> io::Result<()> {
    let socket = UdpSocket::bind(any_port(peer)).await?;
    socket.connect(peer).await?;
    socket.send(&[0]).await?;
    socket.ready(Interest::ERROR).await?;
    socket.take_error()?.map_or(Ok(()), Err)
}

impl From<ConnectionError> for Fault {
    fn from(error: ConnectionError) -> Self {
        let wrong_key = TransportErrorCode::crypto(WRONG_KEY.into());
        match error {
            ConnectionError::TransportError(ours) if ours.code == wrong_key => Self::WrongKey,
            ConnectionError::ConnectionClosed(theirs) if theirs.error_code == wrong_key => Self::WrongKey,
            other => Self::Io(explain(other)),
        }
    }
}

fn explain(error: ConnectionError) -> io::Error {
    match error {
        ConnectionError::ApplicationClosed(_) => io::ErrorKind::UnexpectedEof.into(),
        // How an application's hang-up looks during the handshake.
        ConnectionError::ConnectionClosed(close) if close.error_code == TransportErrorCode::APPLICATION_ERROR => {
            io::ErrorKind::UnexpectedEof.into()
        }
        ConnectionError::TimedOut => io::ErrorKind::TimedOut.into(),
        other => io::Error::other(one_line(other)),
    }
}

struct Port(Endpoint);

impl Acceptor for Port {
    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    fn next(&mut self) -> BoxFuture<'_, io::Result<(SocketAddr, Handshake)>> {
        Box::pin(async {
            let incoming = loop {
                let incoming = self.0.accept().await.ok_or_else(|| io::Error::other("its socket has failed"))?;
                if incoming.remote_address_validated() {
                    break incoming;
                }
                // One more round trip keeps forged source addresses from taking a handshake's place.
                let _ = incoming.retry();
            };
            let peer = incoming.remote_address();
            let handshake = async {
                let connection = incoming.await?;
                let halves = connection.accept_bi().await?;
                Ok(Stream::boxed(connection, halves))
            };
            Ok((peer, handshake.boxed()))
        })
    }
}

impl Drop for Port {
    /// The endpoint lives on for the sake of its connections, but takes no new ones.
    fn drop(&mut self) {
        self.0.set_server_config(None);
    }
}

struct Stream {
    connection: Connection,
    send: SendStream,
    recv: RecvStream,
    /// Completes when the peer has acknowledged the end of `send`.
    delivery: Fuse<BoxFuture<'static, bool>>,
    delivered: bool,
    /// Set once `recv` has ended.
    receipt: Option<Pin<Box<Sleep>>>,
}

impl Stream {
    fn boxed(connection: Connection, (send, recv): (SendStream, RecvStream)) -> Box<dyn Link> {
        let (stopped, peer) = (send.stopped(), connection.clone());
        let delivery = async move {
            tokio::select! {
                biased;
                Ok(_) = peer.read_datagram() => true,
                outcome = stopped => matches!(outcome, Ok(None)),
            }
        };
        Box::new(Self { connection, send, recv, delivery: delivery.boxed().fuse(), delivered: false, receipt: None })
    }

    /// A stream's own error says only "connection lost".
    fn reason(&self, error: io::Error) -> io::Error {
        self.connection.close_reason().map_or(error, explain)
    }
}

impl Link for Stream {}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let room = buf.remaining();
        ready!(AsyncRead::poll_read(Pin::new(&mut self.recv), cx, buf)).map_err(|error| self.reason(error))?;
        if room == 0 || buf.remaining() < room {
            return Poll::Ready(Ok(()));
        }
        let Self { connection, receipt, .. } = &mut *self;
        let pause = receipt.get_or_insert_with(|| {
            // Fails only if the peer has gone, and then it waits for nothing.
            let _ = connection.send_datagram(Bytes::new());
            Box::pin(sleep(RECEIPT_PAUSE))
        });
        pause.as_mut().poll(cx).map(Ok)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        AsyncWrite::poll_write(Pin::new(&mut self.send), cx, buf).map_err(|error| self.reason(error))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.delivery.is_terminated() {
            // Fails only when repeated.
            let _ = self.send.finish();
            self.delivered = ready!(self.delivery.poll_unpin(cx));
        }
        Poll::Ready(if self.delivered { Ok(()) } else { Err(self.reason(io::ErrorKind::ConnectionReset.into())) })
    }
}

impl Drop for Stream {
    /// quinn would finish a dropped stream, which the peer would take for a clean end.
    fn drop(&mut self) {
        self.connection.close(0u32.into(), &[]);
    }
}
