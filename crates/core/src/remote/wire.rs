//! The messages between a supervisor and a peer. Any change here, or to the call table, needs a new `WIRE_VERSION`.

use std::ffi::OsString;
use std::path::PathBuf;

use bytes::Bytes;
use mvx_compact::{DigestKey, FileNumber, Gap, Piece};
use mvx_link::Session;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::model::report::Backtrace;
use crate::model::{LogId, ProgramRules, Rules, Usage, VariantId};

use crate::program::Package;
use crate::stream::AbnormalExit;
use crate::variants::{FileMessage, SandboxEvent};

#[derive(Serialize, Deserialize)]
pub enum ToPeer {
    /// The first message. Answered with `Launched` or `Failed`.
    Launch(Box<Launch>),
    /// A child or a parallel thread has a new log.
    Open { log: LogId, parent: LogId, is_thread: bool },
    /// More of a log, and how many calls it now holds.
    Records { log: LogId, pieces: Vec<Piece>, calls: u64 },
    /// From now on this number stands for that static file.
    File { number: FileNumber, path: PathBuf },
    /// Answers the oldest `Wanted` of this log.
    Payload { log: LogId, bytes: Bytes },
    /// The leader is about to exec this, or its own first program again. Answered with `Prepared`.
    Prepare { log: LogId, path: Option<PathBuf>, rules: ProgramRules },
    /// About a mapped file.
    AboutFile(FileMessage),
    /// The leader of this log is gone.
    Close { log: LogId, ticket: u32 },
    /// Sent at each tick of the watchdog.
    Heartbeat,
    /// The variants have diverged in this log. Answered with `Backtrace`.
    Backtrace { log: LogId },
    /// The follower is to take the leader's side in the call at which it has diverged.
    Excuse { log: LogId },
    /// The follower's process is to be killed, and these turns on shared memory skipped.
    Abandon { log: LogId, tickets: Vec<u32> },
}

#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub variant: VariantId,
    /// How many the run has.
    pub followers: usize,
    pub program: PathBuf,
    /// For a foreign program. Only a peer that the supervisor has started obeys it.
    pub sysroot: Option<PathBuf>,
    /// The leader's architecture and package, for a daemon.
    pub leader: Option<(String, Option<Package>)>,
    pub arguments: Vec<OsString>,
    pub environment: Vec<OsString>,
    pub directory: PathBuf,
    pub stack_limit: u64,
    pub rules: Rules,
    pub program_rules: ProgramRules,
    pub digest_key: DigestKey,
    /// How long the supervisor may be silent.
    pub silence_limit: std::time::Duration,
    /// The run's `--timeout`, which sets how often the peer reports progress.
    pub timeout: std::time::Duration,
}

#[derive(Serialize, Deserialize)]
pub enum FromPeer {
    /// The follower's first process runs.
    Launched { pid: u32, arch: String },
    /// The follower's cursor has moved, or its phase has changed.
    Progress { log: LogId, position: u64, calls: u64, phase: u32 },
    /// The follower has yet to come to a call that it has been sent.
    Usage { log: LogId, usage: Usage },
    /// The follower's `Answer` in a dispute. It comes before the `Progress` for which the leader waits.
    Answer { log: LogId, calls: u64, covered: u32, spans: Vec<u64> },
    /// The follower's history and evidence.
    CallHistory { log: LogId, bytes: Bytes },
    /// This host's copy of a static file is missing or differs.
    Wanted { log: LogId, gap: Gap },
    /// Answers `Prepare`, with the reason if the follower cannot run that program.
    Prepared { log: LogId, refusal: Option<String> },
    /// The follower's process or thread has exited.
    Gone { log: LogId, exit: Option<AbnormalExit> },
    /// The follower has found a mismatch, or a corrupt log. Its `CallHistory` has come before this.
    Diverged { log: LogId, is_corrupt: bool },
    /// From the follower's shim, for the supervisor's gate and report.
    Sandbox(SandboxEvent),
    /// About a mapped file.
    AboutFile(FileMessage),
    /// For the report's notes.
    Warning(String),
    /// The peer gives the run up.
    Failed(String),
    /// Sent at each tick of the peer's clock.
    Heartbeat,
    /// Answers `ToPeer::Backtrace`.
    Backtrace(Backtrace),
}

/// Sends in the background, so that a slow link never holds up a verdict. What waits here is bounded, since no
/// log's records are sent further than a window beyond what the peer has acknowledged.
pub struct Outbox<T> {
    queue: mpsc::UnboundedSender<T>,
    /// Once the queue is dropped, it closes the session and ends.
    task: JoinHandle<()>,
}

/// The messages that have arrived, and last why there will be no more, unless the other end has closed in order.
pub type Inbox<T> = mpsc::Receiver<Result<T, String>>;

impl<T: Serialize + 'static> Outbox<T> {
    pub fn new<In: DeserializeOwned + 'static>(session: Session) -> (Self, Inbox<In>) {
        let ((queue, queued), (arrivals, inbox)) = (mpsc::unbounded_channel(), mpsc::channel(64));
        let task = tokio::task::spawn_local(async move {
            if let Err(error) = session.run(queued, async |message| drop(arrivals.send(Ok(message)).await)).await {
                let _ = arrivals.send(Err(error.to_string())).await;
            }
        });
        (Self { queue, task }, inbox)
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
        let Self { queue, task } = self;
        drop(queue);
        let _ = tokio::time::timeout(std::time::Duration::from_secs(1), task).await;
    }
}

/// The next message, or why there will be no more.
pub async fn receive<T>(inbox: &mut Inbox<T>) -> Result<T, String> {
    inbox.recv().await.unwrap_or_else(|| Err("it closed the connection".into()))
}
