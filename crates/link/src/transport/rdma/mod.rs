//! TLS over a byte stream made of RDMA sends on a reliable connection.
//!
//! `cm` and `verbs` wrap the C libraries, `flow` adds credits, and `stream` joins them to tokio.

mod cm;
mod descriptor;
mod flow;
mod stream;
mod verbs;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt};
use rustls::ServerConfig;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::{Acceptor, Handshake, Link};
use crate::error::Fault;
use crate::{Key, tls};
use cm::{Event, Id};
use stream::Stream;
use verbs::QueuePair;

/// Lower than for sockets, since each handshake pins half a MiB of memory.
const MAX_HANDSHAKES: usize = 32;

pub fn own_ip() -> Result<IpAddr, Fault> {
    let mut candidates = Vec::from_iter(if_addrs::get_if_addrs()?.iter().map(if_addrs::Interface::ip));
    candidates.sort_by_key(IpAddr::is_ipv6);
    candidates.into_iter().find(|&ip| bind((ip, 0).into()).is_ok()).ok_or(Fault::NoRdmaDevice)
}

pub async fn dial(peer: SocketAddr, key: &Key) -> Result<Box<dyn Link>, Fault> {
    let mut id = open(peer)?;
    let events = id.watch()?;
    id.resolve_address(peer).map_err(unreachable)?;
    step(&mut id, &events).await.map_err(unreachable)?;
    id.resolve_route().map_err(unreachable)?;
    step(&mut id, &events).await.map_err(unreachable)?;

    let mut queue = QueuePair::new(id)?;
    queue.id().connect()?;
    step(queue.id(), &events).await.map_err(unreachable)?;
    let (stream, driver) = Stream::start(queue, events)?;
    let outcome = tls::connect(stream, key).await;
    if outcome.is_err() {
        // The refusal has to leave before this process can exit.
        let _ = driver.await;
    }
    outcome
}

pub fn listen(local: SocketAddr, key: &Key) -> Result<Box<dyn Acceptor>, Fault> {
    let mut id = bind(local)?;
    id.listen()?;
    Ok(Box::new(Port { events: id.watch()?, id, config: tls::server_config(key)? }))
}

fn open(address: SocketAddr) -> Result<Id, Fault> {
    // rdma_cm takes a loopback address, but RoCE then cannot route to it.
    if address.ip().is_loopback() {
        return Err(Fault::NoRdmaDevice);
    }
    Id::new().map_err(|cause| if lacks_device(&cause) { Fault::NoRdmaDevice } else { cause.into() })
}

fn bind(local: SocketAddr) -> Result<Id, Fault> {
    let mut id = open(local)?;
    id.bind(local).map_err(|cause| if lacks_device(&cause) { Fault::NoRdmaDevice } else { cause.into() })?;
    Ok(id)
}

fn lacks_device(cause: &io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(libc::ENODEV | libc::ENOENT | libc::ENOSYS))
}

fn unreachable(cause: io::Error) -> Fault {
    match cause.kind() {
        _ if lacks_device(&cause) => Fault::NoRdmaDevice,
        io::ErrorKind::ConnectionReset => Fault::Io(cause),
        _ => Fault::Unreachable(cause),
    }
}

async fn next_event(id: &mut Id, events: &AsyncFd<OwnedFd>) -> io::Result<Event> {
    events.async_io(Interest::READABLE, |_| id.take_event()).await
}

/// Waits for the outcome of the step that `id` has begun.
async fn step(id: &mut Id, events: &AsyncFd<OwnedFd>) -> io::Result<()> {
    loop {
        match next_event(id, events).await? {
            Event::Done => return Ok(()),
            Event::Failed(cause) => return Err(cause),
            Event::Disconnected => return Err(io::ErrorKind::ConnectionReset.into()),
            Event::Request(_) | Event::Other => {}
        }
    }
}

struct Port {
    events: AsyncFd<OwnedFd>,
    id: Id,
    config: Arc<ServerConfig>,
}

impl Acceptor for Port {
    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.id.local_addr()
    }

    fn capacity(&self) -> usize {
        MAX_HANDSHAKES
    }

    fn next(&mut self) -> BoxFuture<'_, io::Result<(SocketAddr, Handshake)>> {
        Box::pin(async {
            loop {
                match next_event(&mut self.id, &self.events).await? {
                    Event::Request(id) => return Ok((id.peer_addr()?, accept(id, self.config.clone()).boxed())),
                    Event::Failed(cause) => return Err(cause),
                    Event::Done | Event::Disconnected | Event::Other => {}
                }
            }
        })
    }
}

async fn accept(id: Id, config: Arc<ServerConfig>) -> Result<Box<dyn Link>, Fault> {
    let events = id.watch()?;
    let mut queue = QueuePair::new(id)?;
    queue.id().accept()?;
    step(queue.id(), &events).await?;
    tls::accept(Stream::start(queue, events)?.0, config).await
}
