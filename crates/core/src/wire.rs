//! The messages between a supervisor and a peer. Any change here, or to the call table, needs a new `WIRE_VERSION`.

use std::ffi::OsString;
use std::path::PathBuf;

use bytes::Bytes;
use mvx_abi::request::Request as Ask;
use mvx_compact::{DigestKey, FileNumber, Gap, Piece};
use mvx_link::{Connection, Receiver};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::job::Rules;
use crate::program::Package;
use crate::site::{LogId, Mishap, Missing, Request};

#[derive(Serialize, Deserialize)]
pub enum ToPeer {
    Launch(Box<Launch>),
    /// A child or a parallel thread has a new log.
    Open {
        log: LogId,
        parent: LogId,
        is_thread: bool,
    },
    /// More of a log, and how many calls it now holds.
    Records {
        log: LogId,
        pieces: Vec<Piece>,
        calls: u64,
    },
    /// From now on this number stands for that static file.
    File {
        number: FileNumber,
        path: PathBuf,
    },
    /// Answers the oldest `Wanted` of this log.
    Payload {
        log: LogId,
        bytes: Bytes,
    },
    /// The leader is about to exec this, or its own first program again. Answered with `Prepared`.
    Prepare {
        log: LogId,
        path: Option<PathBuf>,
    },
    /// The leader of this log is gone.
    Close {
        log: LogId,
        ticket: u32,
    },
    Heartbeat,
    /// The variants have diverged in this log. Answered with `Backtrace`, once in a run.
    Backtrace {
        log: LogId,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub index: usize,
    /// How many the run has.
    pub followers: usize,
    pub program: PathBuf,
    /// For a foreign program. Only a peer that the supervisor has started obeys it.
    pub sysroot: Option<PathBuf>,
    /// The leader's architecture and package, for a daemon.
    pub leader: Option<(String, Option<Package>)>,
    pub arguments: Vec<OsString>,
    pub environment: Vec<OsString>,
    pub folder: PathBuf,
    pub stack_limit: u64,
    pub rules: Rules,
    pub digest_key: DigestKey,
    /// How long either end may be silent.
    pub patience: std::time::Duration,
    /// The run's `--timeout`, which sets how often the peer sends news.
    pub timeout: std::time::Duration,
}

#[derive(Serialize, Deserialize)]
pub enum FromPeer {
    Launched {
        pid: u32,
        arch: String,
    },
    Progress {
        log: LogId,
        position: u64,
        calls: u64,
        phase: u32,
    },
    /// The follower's history and evidence.
    CallHistory {
        log: LogId,
        bytes: Bytes,
    },
    /// This host's copy of a static file is missing or differs.
    Wanted {
        log: LogId,
        gap: Gap,
    },
    Prepared {
        log: LogId,
        refusal: Option<String>,
    },
    Gone {
        log: LogId,
        mishap: Option<Mishap>,
    },
    Diverged {
        log: LogId,
        corrupt: bool,
    },
    Guard(GuardNews),
    Warning(String),
    Failed(String),
    Heartbeat,
    Backtrace(crate::report::Backtrace),
}

/// What a follower's guards have to tell the supervisor.
#[derive(Serialize, Deserialize)]
pub enum GuardNews {
    Lacks(Missing),
    Consent { log: LogId, call: [u64; 2], withdraws: bool },
    Faulted { log: LogId, signal: i64 },
}

impl GuardNews {
    pub fn of(&Request { ask, log, .. }: &Request) -> Option<Self> {
        match ask {
            Ask::Approve { call } => Some(Self::Consent { log, call: bytemuck::cast(call), withdraws: false }),
            Ask::WithdrawApproval { call } => Some(Self::Consent { log, call: bytemuck::cast(call), withdraws: true }),
            Ask::Faulted { signal } => Some(Self::Faulted { log, signal: signal.into() }),
            Ask::CodeMisplaced => Some(Self::Lacks(Missing::DisjointCode)),
            Ask::Unconfined => Some(Self::Lacks(Missing::ProgramsSandbox)),
            _ => None,
        }
    }
}

/// Sends in the background, so that a slow link never holds up a verdict. What waits here is bounded, since no
/// log's records are sent further than a window beyond what the peer has acknowledged.
pub struct Outbox<T> {
    queue: mpsc::UnboundedSender<T>,
    task: Task,
}

/// Ends with its owner.
pub struct Task(pub JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl<T: Serialize + 'static> Outbox<T> {
    pub fn new(connection: Connection) -> (Self, Receiver) {
        let (mut sender, receiver) = connection.split();
        let (queue, mut queued) = mpsc::unbounded_channel();
        let send = async move {
            let mut batch = Vec::new();
            while queued.recv_many(&mut batch, 64).await > 0 {
                batch.drain(..).try_for_each(|message| sender.queue(&message))?;
                sender.flush().await?;
            }
            sender.close().await
        };
        // The receiving half reports a broken link.
        let task = Task(tokio::task::spawn_local(async { drop(send.await) }));
        (Self { queue, task }, receiver)
    }

    pub fn send(&self, message: T) {
        let _ = self.queue.send(message);
    }

    /// Sends the message once it is ready, if the link is still open then.
    pub fn send_later(&self, message: impl Future<Output = T> + 'static) {
        let queue = self.queue.downgrade();
        tokio::task::spawn_local(async move {
            let message = message.await;
            queue.upgrade().map(|queue| queue.send(message))
        });
    }

    /// Delivers what is queued, unless the link is dead.
    pub async fn close(self) {
        let Self { queue, mut task } = self;
        drop(queue);
        let _ = tokio::time::timeout(std::time::Duration::from_secs(1), &mut task.0).await;
    }
}

/// The next message, or why there will be no more.
pub async fn receive<T: DeserializeOwned>(receiver: &mut Receiver) -> Result<T, String> {
    receiver.recv().await.map_err(|error| error.to_string())?.ok_or_else(|| "it closed the connection".into())
}
