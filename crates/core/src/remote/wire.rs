//! The messages between a supervisor and a peer. Any change here, or to the call table, needs a new `WIRE_VERSION`.

use std::ffi::OsString;
use std::path::PathBuf;

use bytes::Bytes;
use mvx_compact::{DigestKey, FileNumber, Gap, Piece};
use mvx_link::{Connection, Receiver};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::model::report::Backtrace;
use crate::model::{LogId, ProgramRules, Rules, Usage, VariantId};
use crate::os::Task;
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
    /// The variants have diverged in this log. Answered with `Backtrace`, once in a run.
    Backtrace { log: LogId },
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
    task: Task,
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
