//! Turns what a follower left behind into a divergence that a person can read. None of it is trusted.

mod difference;
mod digest;
mod display;
pub mod dump;
mod hints;
mod maps;
mod probe;
mod registers;
mod scene;
mod targets;
pub mod text;

use std::time::Duration;

use mvx_abi::control::{CallHistory, HISTORY};
use mvx_abi::generated::constants::SIGNALS;
use mvx_abi::table::{Call, TABLE};

use crate::report::{Divergence, DivergenceKind, Witness, variant_name};
use crate::site::Log;
pub use digest::complete_evidence;
pub use scene::{Scene, own_backtrace};
use text::Record;
pub use text::printable;

/// A divergence with the history of the follower at `place`, whose trail is returned too.
fn begin(log: &Log, place: usize, kind: DivergenceKind, summary: String) -> (Divergence, Option<Box<CallHistory>>) {
    let cursor = log.members.get(place).and_then(|member| member.cursor.as_ref());
    let trail = cursor.map(|cursor| cursor.trail());
    let agreed = cursor.map_or(0, |cursor| cursor.side.calls());
    // The slot after the last agreed call belongs to the one in dispute.
    let past = (agreed.saturating_sub(HISTORY as u64 - 1)..agreed).filter_map(|number| {
        let past = &trail.as_ref()?.calls[number as usize % HISTORY];
        let record = Record::parse(past.record.as_bytes()).filter(|record| record.line() != Call::START)?;
        Some(
            record.text()
                + &if past.returned == 0 { String::new() } else { format!(" = {}", text::result(past.result)) },
        )
    });
    let history = past.collect();
    (Divergence { pid: log.pid, history, ..bare(kind, summary) }, trail)
}

fn bare(kind: DivergenceKind, summary: String) -> Divergence {
    let (variants, history) = Default::default();
    Divergence {
        kind,
        summary,
        syscall: None,
        argument: None,
        offset: None,
        pid: 0,
        tid: None,
        variants,
        history,
        hint: None,
        program: None,
        thread: None,
        descriptors: Vec::new(),
        suspects: Vec::new(),
        response: Default::default(),
    }
}

fn witness(index: usize, call: impl Into<String>) -> Witness {
    Witness { index, call: call.into(), value: None, backtrace: Default::default(), calls_ahead: None }
}

pub fn signal_name(signal: i64) -> String {
    SIGNALS.name_of(signal).map_or_else(|| format!("signal {signal}"), Into::into)
}

pub fn mismatch(log: &Log, place: usize) -> Divergence {
    let (mut divergence, Some(trail)) = begin(log, place, DivergenceKind::Call, String::new()) else {
        return corruption(Some(log), place);
    };
    let evidence = &trail.mismatch;
    let Some((leader, follower)) =
        Record::parse(evidence.leader.record.as_bytes()).zip(Record::parse(evidence.follower.record.as_bytes()))
    else {
        return corruption(Some(log), place);
    };
    let sides = [(0, &leader), (place, &follower)];
    divergence.tid = leader.tid();
    divergence.syscall =
        sides.iter().find(|(_, record)| record.line() != Call::FAULT).map(|(_, record)| record.spec.name.into());
    divergence.variants = sides.map(|(index, record)| witness(index, record.text())).into();
    divergence.descriptors = targets::named_by([&leader, &follower]);
    if let Some((index, record)) = sides.into_iter().find(|(_, record)| record.line() == Call::FAULT) {
        divergence.kind = DivergenceKind::Crash;
        divergence.summary = format!("{} crashed with {}", variant_name(index), record.argument(0));
    } else if leader.spec.name != follower.spec.name {
        divergence.summary = format!(
            "the leader called {}, and {} called {}",
            leader.spec.name,
            variant_name(place),
            follower.spec.name
        );
    } else {
        let difference = difference::find(&leader, &follower, evidence);
        let at = difference.offset.map_or(String::new(), |offset| format!(" at byte {offset}"));
        divergence.summary = format!("the argument {} of {} differs{at}", difference.argument, leader.spec.name);
        divergence.suspects = difference.suspects;
        (divergence.kind, divergence.argument, divergence.offset) =
            (DivergenceKind::Argument, Some(difference.argument), difference.offset);
        divergence.variants.iter_mut().zip(difference.values).for_each(|(witness, value)| witness.value = Some(value));
    }
    if sides.iter().any(|(_, record)| record.line() == Call::LOCK) {
        divergence.hint = Some("threads that share data outside pthread locks need --threads serial".into());
    }
    divergence
}

pub fn corruption(log: Option<&Log>, place: usize) -> Divergence {
    let summary = format!("the log that {} reads is corrupt", variant_name(place));
    match log {
        Some(log) => begin(log, place, DivergenceKind::Call, summary).0,
        None => bare(DivergenceKind::Call, summary),
    }
}

pub fn death(log: &Log, place: usize, status: Option<i32>) -> Divergence {
    let how = match status {
        Some(status) if libc::WIFSIGNALED(status) => {
            format!("was killed by {}", signal_name(libc::WTERMSIG(status).into()))
        }
        Some(status) => format!("ended unchecked with status {}", libc::WEXITSTATUS(status)),
        None => "has vanished".into(),
    };
    let (divergence, _) = begin(log, place, DivergenceKind::Crash, format!("{} {how}", variant_name(place)));
    Divergence { variants: vec![witness(0, "(running)"), witness(place, format!("({how})"))], ..divergence }
}

pub fn late_follower(log: &Log, place: usize, timeout: Duration) -> Divergence {
    let call = log.members[place].cursor.as_ref().and_then(|cursor| log.page.call_after(cursor.side.position()));
    let record = call.as_ref().and_then(|call| Record::parse(call.as_bytes()));
    let name = record.as_ref().map(|record| record.spec.name);
    let (tid, descriptors) = (record.as_ref().and_then(Record::tid), targets::named_by(&record));
    let summary = format!(
        "timeout: {} did not reach the leader's {} within {timeout:?}",
        variant_name(place),
        name.unwrap_or("call")
    );
    let variants =
        vec![witness(0, record.map_or("(waiting)".into(), |record| record.text())), witness(place, "(no call)")];
    let divergence = begin(log, place, DivergenceKind::Timeout, summary).0;
    Divergence { syscall: name.map(Into::into), tid, descriptors, variants, ..divergence }
}

pub fn late_leader(log: &Log, place: usize, timeout: Duration) -> Divergence {
    let (divergence, trail) = begin(log, place, DivergenceKind::Timeout, String::new());
    let [line, argument] = trail.map_or([0; 2], |trail| trail.arrived);
    let line = (line as usize).wrapping_sub(1);
    if line == Call::FAULT {
        return lone_fault(log, place, argument as i64);
    }
    let syscall = TABLE.get(line).map(|spec| spec.name);
    let name = syscall.unwrap_or("a call");
    Divergence {
        syscall: syscall.map(Into::into),
        summary: format!(
            "timeout: the leader made no call within {timeout:?}, while {} waited at {name}",
            variant_name(place)
        ),
        variants: vec![witness(0, "(no call)"), witness(place, format!("{name}(...)"))],
        ..divergence
    }
}

/// A follower has faulted, and the leader has come to no call.
pub fn lone_fault(log: &Log, place: usize, signal: i64) -> Divergence {
    let summary = format!("{} crashed with {}", variant_name(place), signal_name(signal));
    let (divergence, _) = begin(log, place, DivergenceKind::Crash, summary);
    Divergence { variants: vec![witness(0, "(no call)"), witness(place, "fault(...)")], ..divergence }
}

pub fn spinning(log: &Log, timeout: Duration) -> Divergence {
    let tid = log.page.turn.holder().unwrap_or(log.pid);
    let name = std::fs::read(format!("/proc/{}/task/{tid}/comm", log.pid)).unwrap_or_default();
    let name = text::quoted(name.trim_ascii_end());
    let summary = format!(
        "timeout: thread {name} ({tid}) has run for {timeout:?} without a call, while others wait for their turn"
    );
    let hint = Some("if it computes rather than spins, raise --timeout, or use --threads parallel".into());
    Divergence {
        tid: Some(tid),
        hint,
        variants: vec![witness(0, "(no call)")],
        ..begin(log, 1, DivergenceKind::Timeout, summary).0
    }
}
