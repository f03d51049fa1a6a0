//! Followers behind a link. For each, the core reads the logs in its place and writes its cursors.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use mvx_abi::record::MAX_PAYLOAD;
use mvx_compact::{Descriptors, DigestKey, Shrinker};
use mvx_link::{Connection, Key, Transport};
use mvx_ring::Rest;
use mvx_ring::pages::Phase;
use tokio::sync::mpsc;

use super::clock::Clock;
use super::verdict::Ground;
use super::{Run, Stop};
use crate::error::Doing;
use crate::os::pipe::Pipe;
use crate::os::shared::Tap;
use crate::os::tether::{self, Tether};
use crate::os::{children, reexec};
use crate::report::Backtrace;
use crate::site::{Log, LogId, Site};
use crate::wire::{self, FromPeer, Launch, Outbox, Task, ToPeer};
use crate::{Error, ErrorKind, diagnosis};

/// A daemon gives up on a leader's host that has been silent for this long, or for the timeout if that is longer.
pub const LEADER_SILENCE: Duration = Duration::from_secs(30);
const BACKTRACE_PATIENCE: Duration = Duration::from_secs(10);

/// With the place of the follower that it came from.
type Heard = (usize, Result<FromPeer, String>);

struct Remote {
    /// Its variant's index, which is also its place in the supervisor's site.
    index: usize,
    name: String,
    outbox: Outbox<ToPeer>,
    taps: HashMap<LogId, (Tap, Descriptors)>,
    shrinker: Shrinker,
    silent_ticks: u32,
    _reader: Task,
    /// Apart from its other messages, so that it can be awaited alone.
    backtraces: mpsc::Receiver<Backtrace>,
    /// A peer that this core started, and its pid.
    own_peer: Option<(Tether, u32)>,
}

pub struct Remotes {
    remotes: Vec<Remote>,
    heard: (mpsc::Sender<Heard>, mpsc::Receiver<Heard>),
    /// Logs that had records at the last look. They are looked at again soon, so their leaders need not ring.
    busy: HashSet<LogId>,
    static_paths: Vec<PathBuf>,
}

pub fn new_digest_key() -> Result<DigestKey, Error> {
    let mut key = DigestKey::default();
    // So few bytes never come short.
    rustix::rand::getrandom(&mut key, rustix::rand::GetRandomFlags::empty()).doing("make a key")?;
    Ok(key)
}

fn lost(name: &str, reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Follower, format_args!("{name}: {reason}"))
}

fn corruption(id: LogId, log: &Log, place: usize) -> Stop {
    Stop::diverged(diagnosis::corruption(Some(log), place), id, place, Ground::Alone)
}

async fn start_own_peer(transport: Transport) -> Result<(Connection, (Tether, u32)), Error> {
    let quiet = |command: &mut std::process::Command| {
        _ = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null())
    };
    let (child, socket) = reexec::spawn_peer(quiet).doing("start a peer core")?;
    let tether = Tether::new(child.id()).doing("watch the peer core")?;
    let (mut pipe, key) = (Pipe::new(socket).doing("reach the peer core")?, Key::generate().doing("make a key")?);
    pipe.send(&(transport, &key)).await.doing("reach the peer core")?;
    let address: Result<SocketAddr, String> = pipe.receive().await.unwrap_or(Err("it has died".into()));
    let address = address.map_err(|reason| lost("the peer core", reason))?;
    let connection = mvx_link::connect(transport, &address.to_string(), &key).await;
    Ok((connection.map_err(|error| lost("the peer core", error))?, (tether, child.id())))
}

impl Remotes {
    pub fn new(static_paths: &[PathBuf]) -> Self {
        // A program may name a file by either path.
        let resolved = static_paths.iter().filter_map(|path| path.canonicalize().ok());
        let static_paths = static_paths.iter().cloned().chain(resolved).collect();
        Self { remotes: Vec::new(), heard: mpsc::channel(64), busy: HashSet::new(), static_paths }
    }

    /// Starts a follower at `daemon`, or else under a new peer, and returns its pid and architecture.
    pub async fn start(
        &mut self,
        transport: Transport,
        daemon: Option<(&str, &Key)>,
        launch: Launch,
    ) -> Result<(u32, String), Error> {
        let (index, shrinker) = (launch.index, Shrinker::new(launch.digest_key, self.static_paths.clone()));
        let name = daemon.map_or(format!("follower {index}"), |(host, _)| format!("follower {index} at {host}"));
        let (connection, own_peer) = match daemon {
            Some((host, key)) => {
                (mvx_link::connect(transport, host, key).await.map_err(|error| lost(&name, error))?, None)
            }
            None => start_own_peer(transport).await.map(|(connection, peer)| (connection, Some(peer)))?,
        };
        let (outbox, mut receiver) = Outbox::new(connection);
        let patience = launch.timeout.max(2 * mvx_link::CONNECT_TIMEOUT);
        outbox.send(ToPeer::Launch(Box::new(launch)));
        let launched = match tokio::time::timeout(patience, wire::receive(&mut receiver)).await {
            Ok(Ok(FromPeer::Launched { pid, arch })) => (pid, arch),
            Ok(Ok(FromPeer::Failed(reason)) | Err(reason)) => return Err(lost(&name, reason)),
            _ => return Err(lost(&name, "it did not start the program")),
        };
        let heard = self.heard.0.clone();
        let (backtrace_sender, backtraces) = mpsc::channel(1);
        let reader = Task(tokio::task::spawn_local(async move {
            loop {
                let message = wire::receive(&mut receiver).await;
                if let Ok(FromPeer::Backtrace(backtrace)) = message {
                    let _ = backtrace_sender.try_send(backtrace);
                    continue;
                }
                let is_last = message.is_err();
                if heard.send((index, message)).await.is_err() || is_last {
                    return;
                }
            }
        }));
        self.remotes.push(Remote {
            index,
            name,
            outbox,
            taps: HashMap::new(),
            shrinker,
            silent_ticks: 0,
            _reader: reader,
            backtraces,
            own_peer,
        });
        Ok(launched)
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Heard {
        match self.heard.1.recv().await {
            Some(heard) => heard,
            None => std::future::pending().await,
        }
    }

    pub fn broadcast(&self, message: impl Fn() -> ToPeer) {
        self.remotes.iter().for_each(|remote| remote.outbox.send(message()));
    }

    pub fn places(&self) -> impl Iterator<Item = usize> {
        self.remotes.iter().map(|remote| remote.index)
    }

    /// Breaks the link to the follower at `place`, if there is one, at which its peer ends it.
    pub fn dismiss(&mut self, place: usize) {
        self.remotes.retain(|remote| remote.index != place);
    }

    /// Asks the peer of the follower at `place` where that stands.
    pub async fn backtrace(&mut self, place: usize, log: LogId) -> Option<Backtrace> {
        let remote = self.remotes.iter_mut().find(|remote| remote.index == place)?;
        remote.outbox.send(ToPeer::Backtrace { log });
        tokio::time::timeout(BACKTRACE_PATIENCE, remote.backtraces.recv()).await.ok()?
    }

    /// Begins to read a new log for every remote follower.
    pub fn tap(&mut self, id: LogId, site: &Site) {
        let Some(log) = site.logs.get(&id) else { return };
        for remote in &mut self.remotes {
            let Some(cursor) = log.members[remote.index].cursor.clone() else { continue };
            let descriptors = remote.taps.get(&log.parent).map(|(_, parents)| parents.inherited()).unwrap_or_default();
            remote.taps.insert(id, (Tap::tap(log.page.clone(), cursor), descriptors));
            self.busy.insert(id);
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.busy.is_empty()
    }

    pub(super) fn relay(&mut self, id: LogId, site: &Site) -> Result<(), Stop> {
        if self.send_records(id, site, Rest::Nap)? {
            self.busy.insert(id);
        } else if !self.busy.contains(&id) && self.send_records(id, site, Rest::Sleep)? {
            self.busy.insert(id);
            self.send_records(id, site, Rest::Nap)?;
        }
        Ok(())
    }

    pub(super) fn relay_busy(&mut self, site: &Site) -> Result<(), Stop> {
        std::mem::take(&mut self.busy).into_iter().try_for_each(|id| self.relay(id, site))
    }

    /// Sends all that is new in a log, and leaves word of how the core rests. Returns whether there was any.
    fn send_records(&mut self, id: LogId, site: &Site, rest: Rest) -> Result<bool, Stop> {
        let (Some(log), mut any) = (site.logs.get(&id), false) else { return Ok(false) };
        for remote in &mut self.remotes {
            let Some((tap, descriptors)) = remote.taps.get_mut(&id) else { continue };
            let (reader, corrupt) = (tap.get(), || corruption(id, log, remote.index));
            while !reader.ask_for_more(rest) {
                let (bytes, calls) = reader.take_all().map_err(|_| corrupt())?;
                if let Some(calls) = calls {
                    any = true;
                    // A copy, since a hijacked leader could change the bytes while they are parsed.
                    let bytes = bytes.to_vec();
                    let pieces = remote.shrinker.shrink(&bytes, descriptors, log.pid).map_err(|_| corrupt())?;
                    for (number, path) in remote.shrinker.new_files() {
                        remote.outbox.send(ToPeer::File { number, path });
                    }
                    remote.outbox.send(ToPeer::Records { log: id, pieces, calls });
                }
            }
        }
        Ok(any)
    }

    pub(super) fn close_log(&mut self, id: LogId, ticket: u32, site: &Site) -> Result<(), Stop> {
        self.send_records(id, site, Rest::Sleep)?;
        self.broadcast(|| ToPeer::Close { log: id, ticket });
        Ok(())
    }

    pub fn forget(&mut self, id: LogId) {
        self.remotes.iter_mut().for_each(|remote| drop(remote.taps.remove(&id)));
    }

    pub(super) fn check_silence(&mut self, clock: &Clock) -> Result<(), Stop> {
        for remote in &mut self.remotes {
            remote.silent_ticks += 1;
            remote.outbox.send(ToPeer::Heartbeat);
            // A little early, so that a lost host is not taken for a late variant.
            if clock.is_overdue(remote.silent_ticks + 2) && remote.silent_ticks > 4 {
                let error = lost(&format!("lost {}", remote.name), "its host has gone silent");
                return Err(Stop::Lost { place: remote.index, error });
            }
        }
        Ok(())
    }

    /// Ends every remote follower's run, and waits for the peers that this core started.
    pub async fn close(self) {
        for remote in self.remotes {
            let peer =
                remote.own_peer.as_ref().and_then(|(_, pid)| crate::os::readable(tether::watch(*pid).ok()?).ok());
            remote.outbox.close().await;
            if let Some(peer) = peer {
                let _ = tokio::time::timeout(Duration::from_secs(5), peer.readable()).await;
            }
        }
        children::reap();
    }
}

impl Run<'_> {
    pub(super) async fn hear_remote(&mut self, place: usize, message: Result<FromPeer, String>) -> Result<(), Stop> {
        let Some(remote) = self.remotes.remotes.iter_mut().find(|remote| remote.index == place) else { return Ok(()) };
        remote.silent_ticks = 0;
        let cursor = |id: LogId| self.site.logs.get(&id).and_then(|log| log.members[place].cursor.as_ref());
        match message.map_err(|reason| Stop::Lost { place, error: lost(&format!("lost {}", remote.name), reason) })? {
            FromPeer::Progress { log, position, calls, phase } => {
                if let Some(((tap, _), cursor)) = remote.taps.get_mut(&log).zip(cursor(log)) {
                    cursor.status.set(Phase::from_number(phase));
                    tap.get().report(position, calls);
                }
            }
            FromPeer::CallHistory { log, bytes } => cursor(log).into_iter().for_each(|cursor| cursor.set_trail(&bytes)),
            FromPeer::Wanted { log: id, gap } => {
                remote.shrinker.note_difference(gap.file);
                let Some(log) = self.site.logs.get(&id) else { return Ok(()) };
                // The follower has not got past the gap, so an honest leader has not overwritten it.
                let bytes = log.page.copy_from(gap.position, gap.length.min(MAX_PAYLOAD));
                let bytes = bytes.ok_or_else(|| corruption(id, log, place))?.into();
                remote.outbox.send(ToPeer::Payload { log: id, bytes });
            }
            FromPeer::Prepared { log, refusal } => {
                if let Some(reason) = &refusal {
                    let warning = format!("an exec is refused, since {} cannot follow: {reason}", remote.name);
                    self.warn(&warning).await;
                }
                self.count_exec_answer(log, place, refusal.is_none());
            }
            FromPeer::Gone { log, mishap } => self.site.set_gone(log, place, mishap, None),
            FromPeer::Diverged { log, corrupt } => {
                if let Some((page, cursor)) = self.site.logs.get(&log).map(|log| &log.page).zip(cursor(log)) {
                    let unverified = page.copy_from(cursor.side.position(), usize::MAX).unwrap_or_default();
                    let mut trail = cursor.trail();
                    diagnosis::complete_evidence(&mut trail, &unverified, |payload| remote.shrinker.hash(payload));
                    cursor.set_trail(bytemuck::bytes_of(&*trail));
                }
                return Err(self.divergence(log, place, corrupt));
            }
            FromPeer::Guard(news) => self.hear_guard(place, news)?,
            FromPeer::Warning(text) => self.warn(&text).await,
            FromPeer::Failed(reason) => return Err(Stop::Lost { place, error: lost(&remote.name, reason) }),
            FromPeer::Launched { .. } | FromPeer::Backtrace(_) | FromPeer::Heartbeat => {}
        }
        Ok(())
    }
}
