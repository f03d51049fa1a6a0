//! The supervisor's end of each link. It reads the logs for a remote follower, and writes that follower's cursors.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use mvx_abi::record::MAX_PAYLOAD;
use mvx_compact::{Descriptors, DigestKey, Shrinker};
use mvx_link::{Key, Session, Transport};
use mvx_ring::Rest;
use mvx_ring::pages::Phase;
use tokio::sync::mpsc;

use super::digest;
use super::wire::{self, FromPeer, Launch, Outbox, ToPeer};
use crate::model::report::Backtrace;
use crate::model::{Doing, Error, ErrorKind, LogId, VariantId};
use crate::os::channel::Channel;
use crate::os::clock::Clock;
use crate::os::shared::{Batch, LogReader};
use crate::os::signal::KillPipe;
use crate::os::{self, Task, children, proc, reexec};
use crate::stream::{Log, Logs};
use crate::variants::{FileMessage, VariantEvent, VariantSet};

const BACKTRACE_TIMEOUT: Duration = Duration::from_secs(10);

/// A peer's next message, or why its link has ended.
type Received = (VariantId, Result<FromPeer, String>);

struct Remote {
    name: String,
    outbox: Outbox<ToPeer>,
    readers: HashMap<LogId, (LogReader, Descriptors)>,
    shrinker: Shrinker,
    digest_key: DigestKey,
    silent_ticks: u32,
    _receiver: Task,
    /// Apart from its other messages, so that it can be awaited alone.
    backtraces: mpsc::Receiver<Backtrace>,
    /// A peer that this core started, and its pid.
    own_peer: Option<(KillPipe, u32)>,
}

pub struct Remotes {
    remotes: BTreeMap<VariantId, Remote>,
    inbox: (mpsc::Sender<Received>, mpsc::Receiver<Received>),
    /// Logs that had records at the last look. They are looked at again soon, so their leaders need not ring.
    busy: HashSet<LogId>,
    static_paths: Vec<PathBuf>,
}

fn lost(name: &str, reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Follower, format_args!("{name}: {reason}"))
}

async fn start_own_peer(transport: Transport, patience: Duration) -> Result<(Session, (KillPipe, u32)), Error> {
    let quiet = |command: &mut std::process::Command| {
        _ = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null())
    };
    let (child, socket) = reexec::spawn(reexec::PEER, quiet).doing("start a peer core")?;
    let kill_pipe = KillPipe::new(child.id()).doing("watch the peer core")?;
    let (mut channel, key) = (Channel::new(socket).doing("reach the peer core")?, Key::generate().doing("make a key")?);
    channel.send(&(transport, &key)).await.doing("reach the peer core")?;
    let address: Result<SocketAddr, String> = channel.receive().await.unwrap_or(Err("it has died".into()));
    let address = address.map_err(|reason| lost("the peer core", reason))?;
    let session = Session::dial(transport, &address.to_string(), &key, patience).await;
    Ok((session.map_err(|error| lost("the peer core", error))?, (kill_pipe, child.id())))
}

impl Remotes {
    pub fn new(static_paths: &[PathBuf]) -> Self {
        // A program may name a file by either path.
        let resolved = static_paths.iter().filter_map(|path| path.canonicalize().ok());
        let static_paths = static_paths.iter().cloned().chain(resolved).collect();
        Self { remotes: BTreeMap::new(), inbox: mpsc::channel(64), busy: HashSet::new(), static_paths }
    }

    /// Starts a follower at `daemon`, or else under a new peer, and returns its pid and architecture.
    pub async fn start(
        &mut self,
        transport: Transport,
        daemon: Option<(&str, &Key)>,
        launch: Launch,
    ) -> Result<(u32, String), Error> {
        let Launch { variant: variant @ VariantId(index), digest_key, .. } = launch;
        let shrinker = Shrinker::new(digest_key, self.static_paths.clone());
        let name = daemon.map_or(format!("follower {index}"), |(host, _)| format!("follower {index} at {host}"));
        let (session, own_peer) = match daemon {
            Some((host, key)) => {
                (Session::dial(transport, host, key, launch.timeout).await.map_err(|error| lost(&name, error))?, None)
            }
            None => start_own_peer(transport, launch.timeout).await.map(|(session, peer)| (session, Some(peer)))?,
        };
        let (outbox, mut receiver) = Outbox::new(session);
        let timeout = launch.timeout.max(2 * mvx_link::CONNECT_TIMEOUT);
        outbox.send(ToPeer::Launch(Box::new(launch)));
        let launched = match tokio::time::timeout(timeout, wire::receive(&mut receiver)).await {
            Ok(Ok(FromPeer::Launched { pid, arch })) => (pid, arch),
            Ok(Ok(FromPeer::Failed(reason)) | Err(reason)) => return Err(lost(&name, reason)),
            _ => return Err(lost(&name, "it did not start the program")),
        };
        let inbox = self.inbox.0.clone();
        let (backtrace_sender, backtraces) = mpsc::channel(1);
        let _receiver = Task(tokio::task::spawn_local(async move {
            loop {
                let message = wire::receive(&mut receiver).await;
                if let Ok(FromPeer::Backtrace(backtrace)) = message {
                    let _ = backtrace_sender.try_send(backtrace);
                    continue;
                }
                let is_last = message.is_err();
                if inbox.send((variant, message)).await.is_err() || is_last {
                    return;
                }
            }
        }));
        let (readers, silent_ticks) = Default::default();
        let remote =
            Remote { name, outbox, readers, shrinker, digest_key, silent_ticks, _receiver, backtraces, own_peer };
        self.remotes.insert(variant, remote);
        Ok(launched)
    }

    /// The next message, to be passed to `receive`. Cancel-safe.
    pub async fn next(&mut self) -> Option<Received> {
        self.inbox.1.recv().await
    }

    /// Acts on a message, and returns what is left for the supervisor to do.
    pub fn receive(&mut self, (variant, message): Received, variants: &mut VariantSet) -> Option<VariantEvent> {
        let VariantSet { logs, lifecycle, mappings, .. } = variants;
        let remote = self.remotes.get_mut(&variant)?;
        remote.silent_ticks = 0;
        let cursor = |id: LogId| logs.get(&id)?[variant].cursor.as_ref();
        Some(match message {
            Ok(FromPeer::Progress { log, position, calls, phase }) => {
                let ((reader, _), cursor) = remote.readers.get_mut(&log).zip(cursor(log))?;
                cursor.status.set(Phase::from_number(phase));
                reader.acknowledge(position, calls);
                return None;
            }
            Ok(FromPeer::Usage { log, usage }) => {
                logs.get_mut(log)?[variant].usage = Some(usage);
                return None;
            }
            Ok(FromPeer::Answer { log, calls, covered, spans }) => {
                cursor(log)?.answer.set(calls, covered, bytemuck::cast_slice(&spans));
                return None;
            }
            Ok(FromPeer::CallHistory { log, bytes }) => {
                cursor(log)?.set_history(&bytes);
                return None;
            }
            Ok(FromPeer::Wanted { log, gap }) => {
                remote.shrinker.note_difference(gap.file);
                // The follower has not got past the gap, so an honest leader has not overwritten it.
                if let Some(bytes) = logs.get(&log)?.page.copy_from(gap.position, gap.length.min(MAX_PAYLOAD)) {
                    remote.outbox.send(ToPeer::Payload { log, bytes: bytes.into() });
                    return None;
                }
                VariantEvent::Corrupt(log, variant)
            }
            Ok(FromPeer::Prepared { log, refusal }) => {
                let warning = |reason| format!("an exec is refused, since {} cannot follow: {reason}", remote.name);
                VariantEvent::Prepared(log, variant, refusal.map(warning))
            }
            Ok(FromPeer::Gone { log, exit }) => {
                lifecycle.set_gone(logs, log, variant, exit);
                return None;
            }
            Ok(FromPeer::Diverged { log, is_corrupt }) => {
                if let Some((Log { page, .. }, cursor)) = logs.get(&log).zip(cursor(log)) {
                    let unverified = page.copy_from(cursor.side.position(), usize::MAX).unwrap_or_default();
                    let mut history = cursor.history();
                    digest::complete_evidence(&mut history, &unverified, |payload| remote.shrinker.hash(payload));
                    cursor.set_history(bytemuck::bytes_of(&*history));
                }
                if is_corrupt { VariantEvent::Corrupt(log, variant) } else { VariantEvent::Mismatch(log, variant) }
            }
            Ok(FromPeer::AboutFile(message)) => {
                mappings.receive_from_follower(variant, message);
                return None;
            }
            Ok(FromPeer::Sandbox(event)) => VariantEvent::Sandbox(variant, event),
            Ok(FromPeer::Warning(text)) => VariantEvent::Warning(text),
            Ok(FromPeer::Failed(reason)) => VariantEvent::Failed(variant, lost(&remote.name, reason)),
            Ok(FromPeer::Launched { .. } | FromPeer::Backtrace(_) | FromPeer::Heartbeat) => return None,
            Err(reason) => VariantEvent::Failed(variant, lost(&format!("lost {}", remote.name), reason)),
        })
    }

    pub fn send_about_file(&self, follower: VariantId, mut message: FileMessage) {
        let Some(remote) = self.remotes.get(&follower) else { return };
        if let Some(contents) = message.contents() {
            contents.path.take_if(|path| !self.static_paths.iter().any(|root| path.starts_with(root)));
            contents.path.is_some().then(|| contents.shrink(&remote.digest_key));
        }
        remote.outbox.send(ToPeer::AboutFile(message));
    }

    pub fn send(&self, follower: VariantId, message: ToPeer) {
        self.remotes.get(&follower).into_iter().zip([message]).for_each(|(remote, it)| remote.outbox.send(it));
    }

    /// Stops reading a log for a follower, whose peer kills that process.
    pub fn abandon(&mut self, follower: VariantId, log: LogId, tickets: Vec<u32>) {
        self.remotes.entry(follower).and_modify(|remote| drop(remote.readers.remove(&log)));
        self.send(follower, ToPeer::Abandon { log, tickets });
    }

    pub fn broadcast(&self, message: impl Fn() -> ToPeer) {
        self.remotes.values().for_each(|remote| remote.outbox.send(message()));
    }

    pub fn variants(&self) -> impl Iterator<Item = VariantId> {
        self.remotes.keys().copied()
    }

    /// Closes the link to this follower, if there is one. Its peer then kills it.
    pub fn disconnect(&mut self, variant: VariantId) {
        self.remotes.remove(&variant);
    }

    pub async fn backtrace(&mut self, variant: VariantId, log: LogId) -> Option<Backtrace> {
        let remote = self.remotes.get_mut(&variant)?;
        // One that came too late was for another process.
        let _ = remote.backtraces.try_recv();
        remote.outbox.send(ToPeer::Backtrace { log });
        tokio::time::timeout(BACKTRACE_TIMEOUT, remote.backtraces.recv()).await.ok()?
    }

    /// Begins to read a new log for every remote follower.
    pub fn attach(&mut self, id: LogId, log: &Log) {
        for (variant, remote) in &mut self.remotes {
            let Some(cursor) = log.follower(*variant).cloned() else { continue };
            let inherited = remote.readers.get(&log.parent).map(|(_, parents)| parents.inherited()).unwrap_or_default();
            remote.readers.insert(id, (LogReader::new((log.page.clone(), cursor)), inherited));
            self.busy.insert(id);
        }
    }

    pub fn detach(&mut self, id: LogId) {
        self.remotes.values_mut().for_each(|remote| drop(remote.readers.remove(&id)));
    }

    pub fn is_busy(&self) -> bool {
        !self.busy.is_empty()
    }

    /// Sends a log's new records. Here and below, the error is the event for a log that is corrupt.
    pub fn relay(&mut self, id: LogId, logs: &Logs) -> Result<(), VariantEvent> {
        if self.send_records(id, logs, Rest::Nap)? {
            self.busy.insert(id);
        } else if !self.busy.contains(&id) && self.send_records(id, logs, Rest::Sleep)? {
            self.busy.insert(id);
            self.send_records(id, logs, Rest::Nap)?;
        }
        Ok(())
    }

    pub fn relay_busy(&mut self, logs: &Logs) -> Result<(), VariantEvent> {
        std::mem::take(&mut self.busy).into_iter().try_for_each(|id| self.relay(id, logs))
    }

    pub fn close_log(&mut self, id: LogId, ticket: u32, logs: &Logs) -> Result<(), VariantEvent> {
        self.send_records(id, logs, Rest::Sleep)?;
        self.broadcast(|| ToPeer::Close { log: id, ticket });
        Ok(())
    }

    /// Returns whether there were any. `rest` tells the leader whether to ring for the next ones.
    fn send_records(&mut self, id: LogId, logs: &Logs, rest: Rest) -> Result<bool, VariantEvent> {
        let (Some(log), mut any) = (logs.get(&id), false) else { return Ok(false) };
        for (variant, remote) in &mut self.remotes {
            let Some((reader, descriptors)) = remote.readers.get_mut(&id) else { continue };
            let corrupt = || VariantEvent::Corrupt(id, *variant);
            while let Some(Batch { bytes, calls }) = reader.read(rest).map_err(|_| corrupt())? {
                let Some(calls) = calls else { continue };
                any = true;
                let pieces = remote.shrinker.shrink(&bytes, descriptors, log.pid).map_err(|_| corrupt())?;
                for (number, path) in remote.shrinker.new_files() {
                    remote.outbox.send(ToPeer::File { number, path });
                }
                remote.outbox.send(ToPeer::Records { log: id, pieces, calls });
            }
        }
        Ok(any)
    }

    /// Sends the heartbeats, and gives the failure of a follower whose host has sent none for too long.
    pub fn check_silence(&mut self, clock: &Clock, timeout: Duration) -> Result<(), VariantEvent> {
        for (variant, remote) in &mut self.remotes {
            remote.silent_ticks += 1;
            remote.outbox.send(ToPeer::Heartbeat);
            // A little early, so that a lost host is not taken for a late variant.
            if clock.span(remote.silent_ticks + 2) >= timeout && remote.silent_ticks > 4 {
                let error = lost(
                    &format!("lost {}", remote.name),
                    "its host has gone silent, and no new connection could be made",
                );
                return Err(VariantEvent::Failed(*variant, error));
            }
        }
        Ok(())
    }

    /// Ends every remote follower's run, and waits for the peers that this core started.
    pub async fn close(self) {
        for remote in self.remotes.into_values() {
            let peer = remote.own_peer.as_ref().and_then(|(_, pid)| os::readable(proc::pidfd(*pid).ok()?).ok());
            remote.outbox.close().await;
            if let Some(peer) = peer {
                let _ = tokio::time::timeout(Duration::from_secs(5), peer.readable()).await;
            }
        }
        children::reap();
    }
}
