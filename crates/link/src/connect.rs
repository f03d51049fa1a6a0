//! Reaches a listener by name, within a time limit.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::{Instant, sleep, timeout_at};

use crate::error::Fault;
use crate::{Connection, Error, Key, Transport, greeting};

/// The longest that [`connect`] takes, name resolution included.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// How long one address has to itself before the next is tried beside it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);
/// A crowded listener hangs up on unfinished handshakes, honest ones too, so a hang-up is worth another try.
const RETRY_PAUSES: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(200), Duration::from_millis(800)];

/// Connects to the listener at `address`, which is `HOST:PORT`, trying every address that the host resolves to.
pub async fn connect(transport: Transport, address: &str, key: &Key) -> Result<Connection, Error> {
    let deadline = Instant::now() + CONNECT_TIMEOUT;
    let mut untried = resolve(address).await?.into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut best = None;
    loop {
        attempts.extend(untried.next().map(|peer| timeout_at(deadline, reach(transport, peer, key))));
        let outcome = tokio::select! {
            outcome = attempts.next() => outcome,
            () = sleep(HEAD_START), if untried.len() > 0 => continue,
        };
        let Some(outcome) = outcome else { break };
        match outcome.unwrap_or(Err(Fault::Timeout)) {
            Ok(connection) => return Ok(connection),
            Err(fault) => best = [Some(fault), best].into_iter().flatten().max_by_key(progress),
        }
    }
    Err(best.unwrap_or(Fault::Timeout).with_peer(address, transport))
}

/// The addresses of `HOST:PORT`: at least one.
pub(crate) async fn resolve(address: &str) -> Result<Vec<SocketAddr>, Error> {
    let cause = match tokio::time::timeout(CONNECT_TIMEOUT, tokio::net::lookup_host(address)).await {
        Ok(Ok(found)) => match Vec::from_iter(found) {
            found if found.is_empty() => io::Error::other("the name has no address"),
            found => return Ok(found),
        },
        Ok(Err(cause)) => cause,
        Err(_) => io::ErrorKind::TimedOut.into(),
    };
    Err(Error::Address { address: address.to_owned(), cause })
}

/// Of several failures, the one that got furthest tells the user most.
fn progress(fault: &Fault) -> u8 {
    match fault {
        Fault::WrongKey | Fault::Version(..) => 4,
        Fault::Io(_) => 3,
        Fault::Timeout => 2,
        Fault::Unreachable(_) => 1,
        _ => 0,
    }
}

async fn reach(transport: Transport, peer: SocketAddr, key: &Key) -> Result<Connection, Fault> {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};

    for pause in RETRY_PAUSES {
        match handshake(transport, peer, key).await {
            Err(Fault::Io(cause)) if matches!(cause.kind(), BrokenPipe | ConnectionReset | UnexpectedEof) => {
                sleep(pause).await;
            }
            outcome => return outcome,
        }
    }
    handshake(transport, peer, key).await
}

async fn handshake(transport: Transport, peer: SocketAddr, key: &Key) -> Result<Connection, Fault> {
    let mut link = crate::transport::dial(transport, peer, key).await?;
    greeting::offer(&mut *link).await?;
    Ok(Connection::new(link, peer))
}
