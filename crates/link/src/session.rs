//! A session: messages in both directions, each delivered once and in order, over one connection after another.
//!
//! An end keeps what it has sent until the other acknowledges it. The end that dialled dials again when a connection
//! breaks or falls silent. Both then send all that they have kept, and skip what they have had already.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use ring::rand::{self, SystemRandom};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use crate::{Connection, Error, HANDSHAKE_TIMEOUT, Key, Receiver, Sender, Transport, connect};

/// After how many messages an acknowledgement goes out with the next batch.
const ACKNOWLEDGE_EVERY: u64 = 16;
const BATCH: usize = 64;
const REDIAL_PAUSE: Duration = Duration::from_millis(50);
const LEAST_SILENCE: Duration = Duration::from_millis(250);

/// What a frame of a session holds.
#[derive(Debug, Serialize, Deserialize)]
pub enum Packet<T> {
    Message(T),
    /// The sender has had so many messages.
    Acknowledged(u64),
    /// The dialling end's first on each connection.
    Hello {
        id: [u8; 16],
        is_new: bool,
        patience: Duration,
    },
    /// The messages on this connection start with the one of this number.
    Resume(u64),
    /// Answers a `Hello` for a session that has ended.
    Unknown,
}

type Halves = (Sender, Receiver);

enum Source {
    Dial { transport: Transport, address: String, key: Key, id: [u8; 16] },
    Accept(mpsc::Receiver<Halves>),
}

pub struct Session {
    halves: Halves,
    source: Source,
    peer: SocketAddr,
    /// For how long it may be without a connection.
    patience: Duration,
}

/// The sessions that a listener's connections belong to.
#[derive(Default)]
pub struct Sessions(RefCell<HashMap<[u8; 16], mpsc::Sender<Halves>>>);

fn broken(peer: SocketAddr, cause: &str) -> Error {
    Error::Malformed { peer: peer.to_string(), cause: cause.into() }
}

impl Sessions {
    /// Returns a new session, or passes the connection to the one that it resumes.
    pub async fn admit(&self, connection: Connection) -> Result<Option<Session>, Error> {
        let peer = connection.peer_addr();
        let (mut sender, mut receiver) = connection.split();
        let hello = timeout(HANDSHAKE_TIMEOUT, receiver.recv::<Packet<()>>()).await.unwrap_or(Ok(None))?;
        let Some(Packet::Hello { id, is_new, patience }) = hello else {
            return Err(broken(peer, "it names no session"));
        };
        self.0.borrow_mut().retain(|_, session| !session.is_closed());
        let known = self.0.borrow().get(&id).cloned();
        if let Some(session) = known {
            let _ = session.try_send((sender, receiver));
        } else if is_new {
            let (session, arrivals) = mpsc::channel(4);
            self.0.borrow_mut().insert(id, session);
            return Ok(Some(Session { halves: (sender, receiver), source: Source::Accept(arrivals), peer, patience }));
        } else {
            sender.queue(&Packet::<()>::Unknown)?;
            let _ = timeout(HANDSHAKE_TIMEOUT, sender.close()).await;
        }
        Ok(None)
    }
}

impl Source {
    /// Cancel-safe, since the other end takes no notice of a connection before its `Hello`.
    async fn next(&mut self, patience: Duration) -> Halves {
        loop {
            let halves = match self {
                Self::Accept(arrivals) => arrivals.recv().await,
                // A handshake that began while the network was down would back off for seconds.
                Self::Dial { transport, address, key, .. } => {
                    let attempt =
                        timeout((patience / 4).max(Duration::from_secs(1)), connect(*transport, address, key));
                    attempt.await.ok().and_then(Result::ok).map(Connection::split)
                }
            };
            match halves {
                Some(halves) => return halves,
                None => sleep(REDIAL_PAUSE).await,
            }
        }
    }
}

/// What outlasts a connection.
struct Progress<T> {
    kept: RefCell<VecDeque<T>>,
    /// How many messages were sent before those, and how many have been delivered here.
    acknowledged: Cell<u64>,
    received: Cell<u64>,
    /// Something has arrived since the last look, or is being delivered.
    has_heard: Cell<bool>,
    is_delivering: Cell<bool>,
    /// Since when nothing has arrived on any connection, if one has broken.
    broken_since: Cell<Option<Instant>>,
}

impl Session {
    pub async fn dial(transport: Transport, address: &str, key: &Key, patience: Duration) -> Result<Self, Error> {
        let id = rand::generate(&SystemRandom::new()).map_err(|_| Error::NoRandomness)?.expose();
        let connection = connect(transport, address, key).await?;
        let source = Source::Dial { transport, address: address.into(), key: key.clone(), id };
        Ok(Self { peer: connection.peer_addr(), halves: connection.split(), source, patience })
    }

    pub fn peer_addr(&self) -> SocketAddr {
        self.peer
    }

    /// Sends `outgoing` and gives what arrives to `deliver`, until either end has no more to send.
    ///
    /// The listening end should send something several times in a quarter of the patience. A `deliver` that is
    /// cancelled is called again with that message.
    pub async fn run<Out: Serialize, In: DeserializeOwned>(
        self,
        mut outgoing: mpsc::UnboundedReceiver<Out>,
        mut deliver: impl AsyncFnMut(In),
    ) -> Result<(), Error> {
        let Self { halves: (mut sender, mut receiver), mut source, peer, patience } = self;
        let (kept, acknowledged, received, has_heard, is_delivering, broken_since) = Default::default();
        let progress = Progress { kept, acknowledged, received, has_heard, is_delivering, broken_since };
        loop {
            if let Source::Dial { id, .. } = source {
                sender.queue(&Packet::<()>::Hello { id, is_new: progress.received.get() == 0, patience })?;
            }
            let outcome = tokio::select! {
                biased;
                outcome = progress.receive(&mut receiver, peer, &mut deliver) => outcome,
                outcome = progress.send(&mut sender, &mut outgoing) => outcome,
                halves = progress.replacement(&mut source, patience) => {
                    (sender, receiver) = halves;
                    continue;
                }
            };
            let error = match outcome {
                Err(error @ Error::Lost { .. }) => error,
                // The other end has taken this one's close, and only the confirmation was cut.
                Err(Error::Forgotten { .. }) if outgoing.is_closed() => return Ok(()),
                Err(error) => return Err(error),
                // Without an answer to its close, the other end would take this for a cut.
                Ok(()) => {
                    let _ = timeout(LEAST_SILENCE, sender.close()).await;
                    return Ok(());
                }
            };
            let since = progress.broken_since.get();
            if since.is_some() {
                sleep(REDIAL_PAUSE).await;
            }
            progress.broken_since.set(since.or_else(|| Some(Instant::now())));
            let left = patience.saturating_sub(since.map_or(Duration::ZERO, |since| since.elapsed()));
            (sender, receiver) = timeout(left, source.next(patience)).await.map_err(|_| error)?;
        }
    }
}

impl<T: Serialize> Progress<T> {
    /// A connection to use in the place of one that has not broken.
    async fn replacement(&self, source: &mut Source, patience: Duration) -> Halves {
        if matches!(source, Source::Accept(_)) {
            return source.next(patience).await;
        }
        let period = (patience / 8).max(LEAST_SILENCE);
        let until = async |is_silent: bool| loop {
            self.has_heard.set(false);
            sleep(period).await;
            if is_silent != (self.has_heard.get() || self.is_delivering.get()) {
                break;
            }
        };
        loop {
            until(true).await;
            tokio::select! {
                halves = source.next(patience) => return halves,
                () = until(false) => {}
            }
        }
    }

    async fn send(&self, sender: &mut Sender, outgoing: &mut mpsc::UnboundedReceiver<T>) -> Result<(), Error> {
        sender.queue(&Packet::<()>::Resume(self.acknowledged.get()))?;
        // First, so that even connections that do not last for all that is kept get somewhere.
        let mut told = self.received.get();
        sender.queue(&Packet::<()>::Acknowledged(told))?;
        self.kept.borrow().iter().try_for_each(|message| sender.queue(&Packet::Message(message)))?;
        let mut batch = Vec::new();
        loop {
            sender.flush().await?;
            if outgoing.recv_many(&mut batch, BATCH).await == 0 {
                return sender.close().await;
            }
            batch.iter().try_for_each(|message| sender.queue(&Packet::Message(message)))?;
            self.kept.borrow_mut().extend(batch.drain(..));
            if self.received.get() - told >= ACKNOWLEDGE_EVERY {
                told = self.received.get();
                sender.queue(&Packet::<()>::Acknowledged(told))?;
            }
        }
    }

    async fn receive<In: DeserializeOwned>(
        &self,
        receiver: &mut Receiver,
        peer: SocketAddr,
        deliver: &mut impl AsyncFnMut(In),
    ) -> Result<(), Error> {
        let mut repeated = None;
        self.is_delivering.set(false);
        while let Some(packet) = receiver.recv().await? {
            self.has_heard.set(true);
            self.broken_since.set(None);
            match (packet, &mut repeated) {
                (Packet::Resume(first), None) if first <= self.received.get() => {
                    repeated = Some(self.received.get() - first);
                }
                (Packet::Message(message), Some(0)) => {
                    self.is_delivering.set(true);
                    deliver(message).await;
                    self.is_delivering.set(false);
                    self.received.set(self.received.get() + 1);
                }
                (Packet::Message(_), Some(left)) => *left -= 1,
                (Packet::Acknowledged(count), Some(_)) => {
                    self.forget(count).ok_or_else(|| broken(peer, "it acknowledges what was never sent"))?
                }
                (Packet::Unknown, None) => return Err(Error::Forgotten { peer: peer.to_string() }),
                _ => return Err(broken(peer, "it is out of order")),
            }
        }
        Ok(())
    }

    fn forget(&self, count: u64) -> Option<()> {
        let (mut kept, newly) =
            (self.kept.borrow_mut(), usize::try_from(count.checked_sub(self.acknowledged.get())?).ok()?);
        (newly <= kept.len()).then(|| {
            kept.drain(..newly);
            self.acknowledged.set(count);
        })
    }
}
