//! Describes each kind of divergence, from the log and the follower's call history.
//!
//! A description calls each variant by its role number.

use std::time::Duration;

use mvx_abi::control::{CallHistory, HISTORY};
use mvx_abi::table::{Call, TABLE};

use super::{difference, targets};
use crate::model::report::{Destination, Divergence, DivergenceKind, Witness};
use crate::model::variant_name;
use crate::stream::Log;
use crate::stream::text::{self, Record, signal_name};

/// A divergence with the last calls of the follower with this number, whose whole history is returned too.
fn begin(log: &Log, number: usize, kind: DivergenceKind, summary: String) -> (Divergence, Option<Box<CallHistory>>) {
    let cursor = log.members.get(number).and_then(|member| member.cursor.as_ref());
    let history = cursor.map(|cursor| cursor.history());
    let agreed = cursor.map_or(0, |cursor| cursor.side.calls());
    // The slot after the last agreed call belongs to the one in dispute.
    let past = (agreed.saturating_sub(HISTORY as u64 - 1)..agreed).filter_map(|call| {
        let past = &history.as_ref()?.calls[call as usize % HISTORY];
        let record = Record::parse(past.record.as_bytes()).filter(|record| record.line() != Call::START)?;
        Some(if past.returned == 0 {
            record.text()
        } else {
            format!("{} = {}", record.text(), text::result(past.result))
        })
    });
    (Divergence { pid: log.pid, history: past.collect(), ..Divergence::new(kind, summary) }, history)
}

fn witness(index: usize, call: impl Into<String>) -> Witness {
    Witness { index, call: call.into(), value: None, backtrace: Default::default(), calls_ahead: None }
}

pub fn mismatch(log: &Log, number: usize) -> Divergence {
    let (mut divergence, Some(history)) = begin(log, number, DivergenceKind::Call, String::new()) else {
        return corruption(Some(log), number);
    };
    let evidence = &history.mismatch;
    let Some((leader, follower)) =
        Record::parse(evidence.leader.record.as_bytes()).zip(Record::parse(evidence.follower.record.as_bytes()))
    else {
        return corruption(Some(log), number);
    };
    let sides = [(0, &leader), (number, &follower)];
    divergence.tid = leader.tid();
    divergence.syscall =
        sides.iter().find(|(_, record)| record.line() != Call::FAULT).map(|(_, record)| record.spec.name.into());
    divergence.variants = sides.map(|(index, record)| witness(index, record.text())).into();
    (divergence.descriptors, divergence.written) =
        (targets::named_by([&leader, &follower]), targets::written_by(&leader));
    divergence.output = targets::output_of(&leader);
    if let Some((index, record)) = sides.into_iter().find(|(_, record)| record.line() == Call::FAULT) {
        divergence.kind = DivergenceKind::Crash;
        divergence.summary = format!("{} crashed with {}", variant_name(index), record.argument(0));
    } else if leader.spec.name != follower.spec.name {
        let (leaders, name, own) = (leader.spec.name, variant_name(number), follower.spec.name);
        divergence.summary = format!("the leader called {leaders}, and {name} called {own}");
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

pub fn corruption(log: Option<&Log>, number: usize) -> Divergence {
    let summary = format!("the log that {} reads is corrupt", variant_name(number));
    match log {
        Some(log) => begin(log, number, DivergenceKind::Call, summary).0,
        None => Divergence::new(DivergenceKind::Call, summary),
    }
}

/// A call that came to the gate without approval.
pub fn unauthorized(log: Option<&Log>, number: usize, call: u32) -> Divergence {
    let call = Call::from_registers(call, [0; 6]).spec.name;
    let summary = format!("{} made {call} behind the monitor's back, and the kernel stopped it", variant_name(number));
    Divergence { summary, syscall: Some(call.into()), ..corruption(log, number) }
}

pub fn leaving_addresses(log: Option<&Log>) -> Divergence {
    let summary = "addresses that differ between the variants wait in a pipe or socket pair, and would leave the run by \
                   splice, tee, sendfile or a passed descriptor";
    let (kind, variants) = (DivergenceKind::Argument, vec![witness(0, "(about to make that call)")]);
    Divergence { kind, summary: summary.into(), variants, destination: Some(Destination::Run), ..corruption(log, 1) }
}

pub fn death(log: &Log, number: usize, status: Option<i32>) -> Divergence {
    let how = match status {
        Some(status) if libc::WIFSIGNALED(status) => {
            format!("was killed by {}", signal_name(libc::WTERMSIG(status).into()))
        }
        Some(status) => format!("ended unchecked with status {}", libc::WEXITSTATUS(status)),
        None => "has vanished".into(),
    };
    let (divergence, _) = begin(log, number, DivergenceKind::Crash, format!("{} {how}", variant_name(number)));
    Divergence { variants: vec![witness(0, "(running)"), witness(number, format!("({how})"))], ..divergence }
}

pub fn late_follower(log: &Log, number: usize, timeout: Duration) -> Divergence {
    let call = log.members[number].cursor.as_ref().and_then(|cursor| log.page.call_after(cursor.side.position()));
    let record = call.as_ref().and_then(|call| Record::parse(call.as_bytes()));
    let name = record.as_ref().map(|record| record.spec.name);
    let (tid, descriptors) = (record.as_ref().and_then(Record::tid), targets::named_by(&record));
    let (follower, call) = (variant_name(number), name.unwrap_or("call"));
    let summary = format!("timeout: {follower} did not reach the leader's {call} within {timeout:?}");
    let (written, output) =
        record.as_ref().map_or((None, None), |it| (targets::written_by(it), targets::output_of(it)));
    let variants =
        vec![witness(0, record.map_or("(waiting)".into(), |record| record.text())), witness(number, "(no call)")];
    let divergence = begin(log, number, DivergenceKind::Timeout, summary).0;
    Divergence { syscall: name.map(Into::into), tid, descriptors, variants, written, output, ..divergence }
}

pub fn late_leader(log: &Log, number: usize, timeout: Duration) -> Divergence {
    let (divergence, history) = begin(log, number, DivergenceKind::Timeout, String::new());
    let [line, argument] = history.map_or([0; 2], |history| history.arrived);
    let line = (line as usize).wrapping_sub(1);
    if line == Call::FAULT {
        return lone_fault(log, number, argument as i64);
    }
    let syscall = TABLE.get(line).map(|spec| spec.name);
    let (follower, name) = (variant_name(number), syscall.unwrap_or("a call"));
    let summary = format!("timeout: the leader made no call within {timeout:?}, while {follower} waited at {name}");
    let variants = vec![witness(0, "(no call)"), witness(number, format!("{name}(...)"))];
    Divergence { syscall: syscall.map(Into::into), summary, variants, ..divergence }
}

/// A follower has faulted, and the leader has come to no call.
pub fn lone_fault(log: &Log, number: usize, signal: i64) -> Divergence {
    let summary = format!("{} crashed with {}", variant_name(number), signal_name(signal));
    let (divergence, _) = begin(log, number, DivergenceKind::Crash, summary);
    Divergence { variants: vec![witness(0, "(no call)"), witness(number, "fault(...)")], ..divergence }
}

/// The warning about a thread that keeps the turn.
pub fn long_computation(log: &Log, timeout: Duration) -> String {
    let tid = log.page.status.runner.load(std::sync::atomic::Ordering::Relaxed);
    let name = std::fs::read(format!("/proc/{}/task/{tid}/comm", log.pid)).unwrap_or_default();
    format!(
        "thread {} has run for {timeout:?} without a call, so the others now run beside it. If they read what it \
         writes, the variants may diverge; a longer --timeout avoids that",
        text::quoted(name.trim_ascii_end())
    )
}
