//! Accepts connections, running their handshakes in the background under limits of time and count.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::time::Duration;
use std::{fmt, io};

use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use crate::connect::resolve;
use crate::error::Fault;
use crate::transport::{Acceptor, Handshake};
use crate::{Connection, Error, Key, Transport, greeting};

/// How long a peer has to prove that it holds the key and to state its version.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// How many connections, and how many refusals, wait for [`Listener::accept`].
const MAX_WAITING: usize = 64;
/// A failure to accept, such as running out of descriptors, would repeat at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A bound address that yields authenticated connections. They outlive it.
pub struct Listener {
    address: SocketAddr,
    connections: mpsc::Receiver<Connection>,
    refusals: mpsc::Receiver<Error>,
    doorkeeper: AbortHandle,
}

impl Listener {
    /// Listens on the first address of `HOST:PORT` that can be bound. Port 0 picks a free port.
    pub async fn bind(transport: Transport, address: &str, key: &Key) -> Result<Self, Error> {
        let mut failure = Fault::Io(io::ErrorKind::AddrNotAvailable.into());
        for local in resolve(address).await? {
            match crate::transport::listen(transport, local, key).and_then(|acceptor| Self::start(transport, acceptor))
            {
                Ok(listener) => return Ok(listener),
                Err(fault) => failure = fault,
            }
        }
        Err(failure.while_binding(address, transport))
    }

    fn start(transport: Transport, acceptor: Box<dyn Acceptor>) -> Result<Self, Fault> {
        let address = acceptor.local_addr()?;
        let (admitted, connections) = mpsc::channel(MAX_WAITING);
        let (refused, refusals) = mpsc::channel(MAX_WAITING);
        let doorkeeper =
            Doorkeeper { transport, address, admitted, refused, tasks: JoinSet::new(), pending: VecDeque::new() };
        Ok(Self { address, connections, refusals, doorkeeper: tokio::spawn(doorkeeper.run(acceptor)).abort_handle() })
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The next connection, or the reason why a peer was refused; the listener goes on after either. Cancel-safe.
    pub async fn accept(&mut self) -> Result<Connection, Error> {
        tokio::select! {
            biased;
            Some(connection) = self.connections.recv() => Ok(connection),
            Some(refusal) = self.refusals.recv() => Err(refusal),
            else => {
                let cause = io::Error::other("the runtime that bound it has stopped");
                Err(Error::Accept { address: self.address.to_string(), cause })
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.doorkeeper.abort();
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("address", &self.address).finish_non_exhaustive()
    }
}

/// The background half of a [`Listener`].
struct Doorkeeper {
    transport: Transport,
    address: SocketAddr,
    admitted: mpsc::Sender<Connection>,
    refused: mpsc::Sender<Error>,
    tasks: JoinSet<Result<Connection, Error>>,
    /// The handshakes that still run, oldest first.
    pending: VecDeque<(SocketAddr, AbortHandle)>,
}

impl Doorkeeper {
    async fn run(mut self, mut acceptor: Box<dyn Acceptor>) {
        let limit = acceptor.capacity();
        loop {
            tokio::select! {
                biased;
                Some(finished) = self.tasks.join_next() => match finished {
                    Ok(Ok(connection)) => drop(self.admitted.send(connection).await),
                    Ok(Err(refusal)) => self.refuse(refusal),
                    // Displaced, and reported at that time.
                    Err(_) => {}
                },
                // A displaced handshake holds its descriptor until its task is joined.
                arrival = acceptor.next(), if self.tasks.len() <= limit => match arrival {
                    Ok((peer, handshake)) => self.begin(peer, handshake, limit),
                    Err(cause) => {
                        self.refuse(Error::Accept { address: self.address.to_string(), cause });
                        sleep(ACCEPT_PAUSE).await;
                    }
                },
            }
        }
    }

    fn begin(&mut self, peer: SocketAddr, handshake: Handshake, limit: usize) {
        let transport = self.transport;
        let admit = async move {
            let mut link = handshake.await?;
            greeting::answer(&mut *link).await?;
            Ok(Connection::new(link, peer))
        };
        let task = self.tasks.spawn(async move {
            let outcome = timeout(HANDSHAKE_TIMEOUT, admit).await.unwrap_or(Err(Fault::Timeout));
            outcome.map_err(|fault| fault.with_peer(peer, transport))
        });
        self.pending.retain(|(_, task)| !task.is_finished());
        self.pending.push_back((peer, task));
        if self.pending.len() > limit {
            let victim = victim(self.pending.iter().map(|(peer, _)| peer.ip()));
            if let Some((peer, task)) = self.pending.remove(victim) {
                task.abort();
                self.refuse(Error::Crowded { peer: peer.to_string(), limit });
            }
        }
    }

    fn refuse(&self, refusal: Error) {
        // When nobody collects refusals, they are dropped.
        let _ = self.refused.try_send(refusal);
    }
}

/// The position of the oldest handshake from the busiest source, so that a flood displaces only itself.
fn victim(peers: impl Iterator<Item = IpAddr>) -> usize {
    let mut sources = HashMap::new();
    for (position, peer) in peers.enumerate() {
        sources.entry(source(peer)).or_insert((0, position)).0 += 1;
    }
    sources.into_values().min_by_key(|&(count, oldest)| (-count, oldest)).map_or(0, |(_, oldest)| oldest)
}

/// One IPv6 host commonly has a whole /64 to itself.
fn source(peer: IpAddr) -> IpAddr {
    match peer.to_canonical() {
        IpAddr::V6(peer) => Ipv6Addr::from_bits(peer.to_bits() >> 64 << 64).into(),
        v4 => v4,
    }
}

#[cfg(test)]
mod tests {
    fn victim(peers: &[&str]) -> usize {
        super::victim(peers.iter().map(|peer| peer.parse().unwrap()))
    }

    #[test]
    fn a_flood_displaces_its_own_oldest_handshake() {
        assert_eq!(victim(&["192.0.2.1", "192.0.2.2", "::ffff:192.0.2.2"]), 1);
        assert_eq!(victim(&["2001:db8:1::1", "192.0.2.1", "2001:db8:2::1", "2001:db8:2::2"]), 2);
        assert_eq!(victim(&["192.0.2.3", "192.0.2.2", "192.0.2.1"]), 0);
    }
}
