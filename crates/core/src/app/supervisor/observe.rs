//! Reads the logs and `/proc`, and turns what they show into the plain data that the policy takes.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytemuck::Contiguous;
use mvx_abi::Call;
use mvx_abi::handover::Obstacle;
use mvx_ring::pages::Phase;

use crate::broker::UnauthorizedCall;
use crate::diagnosis::describe;
use crate::model::report::Divergence;
use crate::model::{Error, ErrorKind, LogId, VariantId, variant_name};
use crate::os::proc;
use crate::policy::{
    Cause, Fault, Finding, FollowerProgress, LeaderSample, LogSample, PolicyEvent, SoleLog, Stall, Stalled, Standing,
};
use crate::stream::text::Record;
use crate::stream::{Log, Logs};
use crate::variants::VariantSet;

pub fn finding(logs: &Logs, log: LogId, variant: VariantId, cause: Cause, mut divergence: Divergence) -> Finding {
    divergence.response.indices = logs.roster().all().map(|variant| variant.0).collect();
    let member = logs.get(&log).map(|log| &log[variant]);
    let (claim, is_crash) = match (member.and_then(|member| Some(member.cursor.as_ref()?.history())), cause) {
        (Some(history), Cause::Mismatch) => {
            let (own, record) = (&history.mismatch.follower, history.mismatch.follower.record.as_bytes());
            (Some([record, &own.window, &own.head.to_le_bytes()].concat()), Record::is_of_line(record, Call::FAULT))
        }
        (Some(history), Cause::LateLeader) => {
            (Some(history.arrived[0].to_le_bytes().into()), history.arrived[0] == Call::FAULT as u64 + 1)
        }
        _ => (None, false),
    };
    let agreed = member.map_or(0, |member| member.agreed());
    let process = logs.get(&logs.process_of(log));
    let standing = match process {
        Some(process) if process.is_contained => Standing::Contained,
        _ if logs.has_parent(log) => Standing::Child,
        _ => Standing::Root,
    };
    let shares_memory = process.is_some_and(Log::shares_memory);
    Finding { divergence: Box::new(divergence), log, variant, cause, agreed, claim, is_crash, standing, shares_memory }
}

pub fn mismatch(logs: &Logs, id: LogId, variant: VariantId) -> Finding {
    let Some(log) = logs.get(&id) else { return corruption(logs, id, variant) };
    finding(logs, id, variant, Cause::Mismatch, describe::mismatch(log, log.number(variant)))
}

pub fn corruption(logs: &Logs, id: LogId, variant: VariantId) -> Finding {
    finding(logs, id, variant, Cause::BadFollower, describe::corruption(logs.get(&id), logs.roster().number(variant)))
}

/// No honest shim comes to the gate without approval, so this variant is hijacked.
pub fn unauthorized(logs: &Logs, UnauthorizedCall { log, variant, number }: UnauthorizedCall) -> Finding {
    let cause = if variant == logs.roster().leader() { Cause::Hijacked } else { Cause::BadFollower };
    finding(logs, log, variant, cause, describe::unauthorized(logs.get(&log), logs.roster().number(variant), number))
}

pub fn leaving_addresses(logs: &Logs, id: LogId) -> Finding {
    finding(logs, id, logs.roster().leader(), Cause::NoMinority, describe::leaving_addresses(logs.get(&id)))
}

/// Describes a stall that has lasted for the timeout.
pub fn timeout(logs: &Logs, id: LogId, stall: Stall, timeout: Duration) -> Result<Finding, Error> {
    let (log, number) = (&logs[&id], |variant| logs.roster().number(variant));
    let (variant, cause, divergence) = match stall {
        Stall::Follower(it) => (it, Cause::BadFollower, describe::late_follower(log, number(it), timeout)),
        Stall::Leader(it) => (it, Cause::LateLeader, describe::late_leader(log, number(it), timeout)),
        Stall::LeaderAfterFault(it, signal) => (it, Cause::LateLeader, describe::lone_fault(log, number(it), signal)),
        Stall::Loading | Stall::Computing | Stall::Signal => {
            let problem = format_args!("the shim did not start in process {} within {timeout:?}", log.pid);
            return Err(Error::new(ErrorKind::Unmonitorable, problem));
        }
    };
    Ok(finding(logs, id, variant, cause, divergence))
}

pub fn stalls(VariantSet { logs, locals, .. }: &VariantSet) -> PolicyEvent {
    let (mut stalls, mut samples) = (Vec::new(), BTreeMap::new());
    let shared_turn = &locals[&logs.roster().leader()].page.turn;
    for (id, log) in logs.iter() {
        let (leader, phase) = (&log.page.side, log.leader().map(|_| log.page.status.phase()));
        // One that lets held output out waits for a follower, between two of the program's instructions.
        let is_computing = phase == Some(Phase::Computing) && log.pid != 0 && !leader.is_resting();
        let stalled = |stall, progress, usage| Stalled { log: *id, stall, progress, usage };
        // A leader that a signal or a debugger has stopped is not late.
        let of_leader = |stall, holds: bool| {
            (holds && !proc::is_stopped(log.pid)).then(|| stalled(stall, leader.position(), proc::usage(log.pid)))
        };
        stalls.extend(log.followers().filter_map(|(variant, cursor)| {
            let (position, calls) = (cursor.side.position(), cursor.side.calls());
            match cursor.status.phase() {
                Phase::AwaitingTurn if !logs.pid(*id, variant).is_some_and(proc::is_stopped) => None,
                Phase::Disputing if position >= leader.position() => None,
                _ if calls < leader.calls() || position < leader.wanted().0 => {
                    let usage = logs.pid(*id, variant).map_or(log[variant].usage, proc::usage);
                    Some(stalled(Stall::Follower(variant), position.wrapping_add(calls), usage))
                }
                phase => of_leader(Stall::Leader(variant), phase == Phase::Arrived && is_computing),
            }
        }));
        let keeps_turn =
            log.page.turn.is_slice_spent() || shared_turn.holder() == Some(*id) && shared_turn.is_slice_spent();
        stalls.extend(of_leader(Stall::Computing, is_computing && keeps_turn));
        stalls.extend(of_leader(Stall::Signal, is_computing && log.has_signal_waiting()));
        stalls.extend(of_leader(Stall::Loading, phase == Some(Phase::Loading)));
        let (position, calls) = (leader.position(), leader.calls());
        let least_agreed = log.followers().map(|(_, cursor)| cursor.side.calls()).fold(calls, u64::min);
        samples.insert(*id, LogSample { position, calls, is_computing, least_agreed });
    }
    PolicyEvent::Watched(stalls, samples)
}

/// The error, if a local variant has just been refused memory that the other got. They then cannot stay in step.
pub fn lack_of_memory(logs: &Logs, id: LogId, follower: VariantId) -> Option<Error> {
    /// A program takes a few calls to say that it has no memory.
    const RECENT: u64 = 16;
    let log = logs.get(&id).filter(|_| logs.roster().is_local(follower))?;
    let next = log[follower].agreed() + 1;
    let has_lacked = |variant: &VariantId| {
        let at = log.status(*variant).lacked_memory_at.load(Relaxed);
        at != 0 && next.checked_sub(at).is_some_and(|since| since < RECENT)
    };
    let [variant] = Vec::from_iter([logs.roster().leader(), follower].into_iter().filter(has_lacked))[..] else {
        return None;
    };
    Some(Error::new(ErrorKind::System, format_args!("{} has run out of memory", variant_name(log.number(variant)))))
}

pub fn fault(logs: &Logs, log: LogId, variant: VariantId, signal: i64) -> Option<PolicyEvent> {
    let (leaders_position, cursor) = (logs.get(&log)?.page.side.position(), logs[&log].follower(variant)?);
    let usage = logs.pid(log, variant).and_then(|pid| proc::thread_usage(pid, cursor.status.runner.load(Relaxed)));
    let (agreed, used) = (cursor.side.calls(), usage.map_or(Duration::MAX, |(used, _)| used));
    Some(PolicyEvent::Faulted(log, variant, Fault { signal, agreed, used, leaders_position }))
}

pub fn leaders(logs: &Logs, ids: impl Iterator<Item = LogId>) -> PolicyEvent {
    let sample = |id| {
        let Log { page, pid, .. } = logs.get(&id).filter(|log| log.leader().is_some())?;
        let usage = proc::thread_usage(*pid, page.status.runner.load(Relaxed));
        let usage = usage.filter(|_| page.status.phase() == Phase::Computing);
        Some((id, LeaderSample { usage, calls: page.side.calls() }))
    };
    PolicyEvent::Sampled(ids.filter_map(sample).collect())
}

pub fn followers(logs: &Logs, ids: impl Iterator<Item = LogId>) -> PolicyEvent {
    let progress = |log: &Log| {
        Vec::from_iter(log.followers().map(|(variant, cursor)| {
            let (own, leader) = (&cursor.side, &log.page.side);
            let awaits_leader = cursor.status.phase() == Phase::Arrived && log.page.status.phase() == Phase::Computing;
            // One in a dispute cannot go on before the vote is over. If it disagrees after all, that is a vote of its own.
            let has_checked = own.calls() >= leader.calls() || cursor.status.phase() == Phase::Disputing;
            let is_level = has_checked && own.position() >= leader.position() && !awaits_leader;
            FollowerProgress { variant, agreed: own.calls(), is_level }
        }))
    };
    PolicyEvent::Polled(ids.filter_map(|id| Some((id, progress(logs.get(&id)?)))).collect())
}

pub fn sole_log(logs: &Logs) -> Option<SoleLog> {
    let (id, Log { page, .. }) = logs.sole()?;
    let obstacle = page.handover.obstacle().and_then(Obstacle::from_integer);
    Some(SoleLog { id, calls: page.side.calls(), is_in_lock_step: page.handover.needs_lock_step(), obstacle })
}
