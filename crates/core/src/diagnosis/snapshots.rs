//! The state of the variants at a divergence: copied quickly before they are killed, and explained afterwards.
//!
//! Both steps run on threads of their own and are given up after a time, since a variant chooses what they read.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::Duration;

use mvx_ring::pages::Phase;
use mvx_unwind::{Backtrace, Frame, Snapshot};

use super::maps::Maps;
use super::probe::Probe;
use super::{hints, targets};
use crate::broker::destinations::Destinations;
use crate::model::report::{Divergence, DivergenceKind, Variant};
use crate::model::{LogId, ProgramRules, VariantId};
use crate::stream::{Log, text};
use crate::variants::VariantSet;

const COPY_TIMEOUT: Duration = Duration::from_secs(2);
const UNWIND_TIMEOUT: Duration = Duration::from_secs(10);
/// Debug information is parsed recursively. Only the pages that are used count.
const STACK_SIZE: usize = 256 << 20;

pub struct Snapshots {
    /// One for each witness. A follower on another host has none.
    snapshots: Vec<Option<Result<Snapshot, String>>>,
    leaders_maps: Option<Maps>,
    rules: Rc<ProgramRules>,
    /// Some of the files that have changed while the process had them mapped.
    changed_files: Vec<PathBuf>,
    /// A witness whose backtrace only its own peer can give.
    pub remote_witness: Option<VariantId>,
}

impl Snapshots {
    /// Also adds to `divergence` what can be learnt only while the leader lives.
    ///
    /// A leader that is about to be ended should be frozen by now. Any other is not disturbed.
    pub fn capture(variants: &VariantSet, id: LogId, divergence: &mut Divergence, ends_leader: bool) -> Self {
        let (logs, roster) = (&variants.logs, variants.logs.roster());
        let may_pause =
            |variant| ends_leader || divergence.kind == DivergenceKind::Timeout || variant != roster.leader();
        let witnesses: Vec<_> = divergence.variants.iter().filter_map(|it| roster.with_number(it.index)).collect();
        let probe = |variant| roster.is_local(variant).then(|| Probe::new(variants, id, variant, may_pause(variant)));
        let probes: Vec<_> = witnesses.iter().copied().map(probe).collect();
        let unseen = probes.iter().map(|probe| probe.as_ref().map(|_| Err("reading its memory took too long".into())));
        let remote_witness = witnesses.iter().copied().find(|variant| !roster.is_local(*variant));
        let changed_files =
            variants.mappings.files.changed_paths((logs.process_of(id), roster.leader())).take(3).collect();
        let mut taken = Self {
            snapshots: unseen.collect(),
            leaders_maps: None,
            rules: logs.rules(id),
            changed_files,
            remote_witness,
        };
        if let (Some(log), [leader, follower]) = (logs.get(&id), &mut divergence.variants[..]) {
            leader.calls_ahead = calls_ahead(log, follower.index);
        }

        let is_alive = logs.pid(id, roster.leader()).is_some();
        let (mut described, destinations) = (divergence.clone(), variants.destinations.clone());
        let (sender, receiver) = mpsc::channel();
        let _ = std::thread::Builder::new().spawn(move || {
            let captures: Vec<_> = probes.into_iter().map(|probe| Some(probe?.and_then(Probe::look))).collect();
            if is_alive {
                describe_leader(&mut described, &destinations);
            }
            let _ = sender.send((captures, described));
        });
        if let Ok((captures, described)) = receiver.recv_timeout(COPY_TIMEOUT) {
            *divergence = described;
            let keep = |(variant, capture): (VariantId, Option<Result<_, String>>)| {
                Some(capture?.map(|(snapshot, maps)| {
                    taken.leaders_maps = taken.leaders_maps.take().or((variant == roster.leader()).then_some(maps));
                    snapshot
                }))
            };
            taken.snapshots = witnesses.into_iter().zip(captures).map(keep).collect();
        }
        taken
    }

    /// Adds the backtraces and the hints.
    pub async fn explain(self, divergence: &mut Divergence, remote: Option<Backtrace>, variants: &[Variant]) {
        let unwind = |snapshot| in_background(|| backtrace(snapshot));
        let unwinding: Vec<_> = self.snapshots.into_iter().map(|snapshot| snapshot.map(unwind)).collect();
        for (witness, unwinding) in divergence.variants.iter_mut().zip(unwinding) {
            let backtrace = match unwinding {
                Some(unwinding) => unwinding.await,
                None => remote.clone().unwrap_or_else(|| Backtrace::missing("its host has not answered")),
            };
            witness.backtrace = backtrace.cleaned(text::name);
        }
        divergence.address = hints::find_address(divergence, self.leaders_maps.as_ref());
        divergence.next_step = Some(hints::next_step(divergence).into());
        let hints = hints::all(divergence, self.leaders_maps.as_ref(), variants, &self.rules, &self.changed_files);
        divergence.hint =
            divergence.hint.take().into_iter().chain(hints).reduce(|first, next| first + "; also, " + &next);
    }
}

/// Only what tells one difference from another: the program and the destination.
pub fn locate(variants: &VariantSet, divergence: &mut Divergence) {
    describe_leader(divergence, &variants.destinations);
}

/// The backtrace of a peer's follower, whose state is copied at once.
pub fn own_backtrace(variants: &VariantSet, id: LogId, variant: VariantId) -> impl Future<Output = Backtrace> + use<> {
    let probe = Probe::new(variants, id, variant, true);
    let unwinding = in_background(move || backtrace(probe.and_then(Probe::look).map(|(snapshot, _)| snapshot)));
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

/// Starts at once.
fn in_background<F: FnOnce() -> Backtrace + Send + 'static>(work: F) -> impl Future<Output = Backtrace> + use<F> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(|| drop(sender.send(work())));
    let answer = tokio::time::timeout(UNWIND_TIMEOUT, receiver);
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

fn describe_leader(divergence: &mut Divergence, destinations: &Destinations) {
    let (pid, tid) = (divergence.pid, divergence.tid.unwrap_or(divergence.pid));
    // After a hand-over the thread's id is an alias, and once the first thread has ended the process shows no program.
    let links = [format!("/proc/{pid}/task/{tid}/exe"), format!("/proc/{pid}/exe")];
    let program = links.iter().find_map(|link| std::fs::read_link(link).ok());
    divergence.program = program.map(|path| text::name(&path.to_string_lossy()));
    let thread = std::fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok();
    divergence.thread =
        thread.map(|name| text::name(&String::from_utf8_lossy(name.strip_suffix(b"\n").unwrap_or(&name))));
    let written = divergence.written.and_then(|number| targets::destination(pid, number, destinations));
    divergence.destination = divergence.destination.or(written);
    if let Some((output, number)) = divergence.output.as_mut().zip(divergence.written) {
        output.target.get_or_insert_with(|| targets::receiver(pid, number));
    }
    divergence.descriptors.iter_mut().for_each(|descriptor| descriptor.target = targets::of(pid, descriptor.number));
}
