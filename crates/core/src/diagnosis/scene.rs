//! The state of the variants at a divergence: copied quickly before they are killed, and explained afterwards.
//!
//! Both steps run on threads of their own and are given up after a time, since a variant chooses what they read.

use std::sync::mpsc;
use std::time::Duration;

use mvx_ring::pages::Phase;
use mvx_unwind::{Backtrace, Frame, Snapshot};

use super::maps::Maps;
use super::probe::{Probe, Sighting};
use super::{hints, targets, text};
use crate::job::Layout;
use crate::report::{Divergence, DivergenceKind, Variant};
use crate::site::{Log, LogId, Site};

const COPY_PATIENCE: Duration = Duration::from_secs(2);
const UNWIND_PATIENCE: Duration = Duration::from_secs(10);
/// Debug information is parsed recursively. Only the pages that are used count.
const STACK_SIZE: usize = 256 << 20;

pub struct Scene {
    /// One for each witness. A follower on another host has none.
    snapshots: Vec<Option<Result<Snapshot, String>>>,
    leaders_maps: Option<Maps>,
}

impl Scene {
    /// Fills in all that the live leader knows.
    ///
    /// A leader that is about to be ended should be frozen by now. Any other is not disturbed.
    pub fn capture(site: &Site, id: LogId, divergence: &mut Divergence, ends_leader: bool) -> Self {
        let is_late = divergence.kind == DivergenceKind::Timeout;
        let places: Vec<_> = divergence.variants.iter().map(|witness| witness.index).collect();
        let probes = places.iter().map(|place| {
            site.variants.get(*place)?.local.as_ref()?;
            Some(Probe::new(site, id, *place, ends_leader || is_late || *place != 0))
        });
        let probes: Vec<_> = probes.collect();
        let unseen = |reason: &str| probes.iter().map(|probe| probe.as_ref().map(|_| Err(reason.into()))).collect();
        let mut scene = Self { snapshots: unseen("reading its memory took too long"), leaders_maps: None };
        if let (Some(log), [leader, follower]) = (site.logs.get(&id), &mut divergence.variants[..]) {
            leader.calls_ahead = calls_ahead(log, follower.index);
        }

        let is_alive = site.logs.get(&site.process_of(id)).is_some_and(|log| log.members[0].running().is_some());
        let mut described = divergence.clone();
        let (sender, receiver) = mpsc::channel();
        let _ = std::thread::Builder::new().spawn(move || {
            let sightings: Vec<_> = probes.into_iter().map(|probe| Some(probe?.and_then(Probe::look))).collect();
            if is_alive {
                describe_leader(&mut described);
            }
            let _ = sender.send((sightings, described));
        });
        if let Ok((sightings, described)) = receiver.recv_timeout(COPY_PATIENCE) {
            *divergence = described;
            let keep = |(place, sighting): (usize, Option<Result<Sighting, String>>)| {
                Some(sighting?.map(|Sighting { snapshot, maps }| {
                    scene.leaders_maps = scene.leaders_maps.take().or((place == 0).then_some(maps));
                    snapshot
                }))
            };
            scene.snapshots = places.into_iter().zip(sightings).map(keep).collect();
        }
        scene
    }

    /// The position among the witnesses of a follower whose backtrace only its own peer can give.
    pub fn remote_witness(&self) -> Option<usize> {
        self.snapshots.iter().position(Option::is_none)
    }

    /// Adds the backtraces and the hints.
    pub async fn explain(
        self,
        divergence: &mut Divergence,
        remote: Option<Backtrace>,
        variants: &[Variant],
        layout: Layout,
    ) {
        let unwinding: Vec<_> = self.snapshots.into_iter().map(|snapshot| snapshot.map(unwind)).collect();
        for (witness, unwinding) in divergence.variants.iter_mut().zip(unwinding) {
            let backtrace = match unwinding {
                Some(unwinding) => unwinding.await,
                None => remote.clone().unwrap_or_else(|| Backtrace::missing("its host has not answered")),
            };
            witness.backtrace = backtrace.cleaned(text::name);
        }
        let hints = hints::all(divergence, self.leaders_maps.as_ref(), variants, layout);
        divergence.hint =
            divergence.hint.take().into_iter().chain(hints).reduce(|first, next| first + "; also, " + &next);
    }
}

/// A peer's one follower. The copy is made at once.
pub fn own_backtrace(site: &Site, id: LogId) -> impl Future<Output = Backtrace> + use<> {
    let probe = Probe::new(site, id, 0, true);
    let unwinding = in_background(move || backtrace(probe.and_then(Probe::look).map(|sighting| sighting.snapshot)));
    async { unwinding.await.cleaned(text::name) }
}

fn backtrace(snapshot: Result<Snapshot, String>) -> Backtrace {
    snapshot.map_or_else(Backtrace::missing, |snapshot| without_wrappers(snapshot.backtrace()))
}

/// The shim's frames between the program's, such as that around `main`, say nothing of the program.
fn without_wrappers(mut backtrace: Backtrace) -> Backtrace {
    let is_own = |frame: &Frame| !frame.module.as_ref().is_some_and(|path| path.ends_with("libmvx_preload.so"));
    let frames = &mut backtrace.frames;
    if let Some((first, last)) = frames.iter().position(is_own).zip(frames.iter().rposition(is_own)) {
        frames.extract_if(first..last, |frame| !is_own(frame)).for_each(drop);
    }
    backtrace
}

fn unwind(snapshot: Result<Snapshot, String>) -> impl Future<Output = Backtrace> {
    in_background(|| backtrace(snapshot))
}

/// Starts at once.
fn in_background<F: FnOnce() -> Backtrace + Send + 'static>(work: F) -> impl Future<Output = Backtrace> + use<F> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(|| drop(sender.send(work())));
    let answer = tokio::time::timeout(UNWIND_PATIENCE, receiver);
    async {
        match (answer.await, thread) {
            (Ok(Ok(backtrace)), _) => backtrace,
            (_, Err(error)) => Backtrace::missing(format_args!("cannot start a thread to unwind it: {error}")),
            _ => Backtrace::missing("unwinding it took too long"),
        }
    }
}

/// `None` if the leader is at the call in dispute, or has not come to it.
fn calls_ahead(log: &Log, follower: usize) -> Option<u64> {
    let agreed = log.members.get(follower)?.cursor.as_ref()?.side.calls();
    let ahead = log.page.side.calls().checked_sub(agreed)?.checked_sub(1)?;
    (ahead > 0 || log.page.status.phase() != Phase::InCall).then_some(ahead)
}

fn describe_leader(divergence: &mut Divergence) {
    let (pid, tid) = (divergence.pid, divergence.tid.unwrap_or(divergence.pid));
    // After a hand-over the thread's id is an alias, and once the first thread has ended the process shows no program.
    let links = [format!("/proc/{pid}/task/{tid}/exe"), format!("/proc/{pid}/exe")];
    let program = links.iter().find_map(|link| std::fs::read_link(link).ok());
    divergence.program = program.map(|path| text::name(&path.to_string_lossy()));
    let thread = std::fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok();
    divergence.thread =
        thread.map(|name| text::name(&String::from_utf8_lossy(name.strip_suffix(b"\n").unwrap_or(&name))));
    divergence.descriptors.iter_mut().for_each(|descriptor| descriptor.target = targets::of(pid, descriptor.number));
}
