//! TLS over TCP.

mod socket;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::{Acceptor, Handshake, Link};
use crate::error::Fault;
use crate::{Key, tls};
use socket::Socket;

/// Deep enough that a burst of connections does not make the kernel drop a real peer's.
const BACKLOG: u32 = 4096;

pub async fn dial(peer: SocketAddr, key: &Key) -> Result<Box<dyn Link>, Fault> {
    let stream = TcpStream::connect(peer).await.map_err(Fault::Unreachable)?;
    tls::connect(Socket::new(stream)?, key).await
}

pub fn listen(local: SocketAddr, key: &Key) -> Result<Box<dyn Acceptor>, Fault> {
    let socket = if local.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(local)?;
    Ok(Box::new(Port { listener: socket.listen(BACKLOG)?, config: tls::server_config(key)? }))
}

struct Port {
    listener: TcpListener,
    config: Arc<ServerConfig>,
}

impl Acceptor for Port {
    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    fn next(&mut self) -> BoxFuture<'_, io::Result<(SocketAddr, Handshake)>> {
        Box::pin(async {
            let (stream, peer) = self.listener.accept().await?;
            let config = self.config.clone();
            Ok((peer, async { tls::accept(Socket::new(stream)?, config).await }.boxed()))
        })
    }
}
