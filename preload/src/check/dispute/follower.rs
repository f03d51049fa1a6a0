//! A follower's steps in a dispute. One that has agreed already takes part too, since it must keep its own bytes.

use mvx_abi::record::Head;
use mvx_abi::relaxation::Span;
use mvx_ring::answer::MAX_SPANS;
use mvx_state::addresses::Comparison;

use super::settlement::{Offer, Settlement};
use crate::log::{FollowerLog, Note, corrupt};
use crate::mm::Scratch;
use crate::monitor::OrFail;
use crate::output::buffers;
use crate::output::data_check::{LEAST_PIECE, WINDOW};
use crate::prelude::*;
use crate::task::{OwnAddresses, Thread};

/// After the `Enter` record of `call`. At a mismatch, tells the core and returns the last head read.
#[inline]
pub fn follow<'a>(
    (thread, scratch): (&Thread, &'a Scratch),
    log: &mut FollowerLog,
    call: &Call,
    is_agreed: bool,
) -> Result<Option<Settlement<'a>>, Head> {
    if !is_agreed {
        log.object();
    }
    match log.read_value(Note::Dispute) {
        Some(offer) => take_part((thread, scratch), log, call, offer, is_agreed),
        None if is_agreed => Ok(None),
        None => Err(log.report_mismatch(Head::END)),
    }
}

#[cold]
fn take_part<'a>(
    (thread, scratch): (&Thread, &'a Scratch),
    log: &mut FollowerLog,
    call: &Call,
    offer: Offer,
    is_agreed: bool,
) -> Result<Option<Settlement<'a>>, Head> {
    let (process, fd) = (thread.process(), call.arguments[0] as i32);
    let own_tail = process.descriptors.with_file(fd, |file| file.tail).filter(|_| offer.tail.is_open());
    let bytes = buffers::join(scratch, own_tail.unwrap_or(offer.tail).bytes(), call, WINDOW);
    let bytes = bytes.or_fail("copy a write that is in dispute");
    let mut leaders = Vec::with_capacity(bytes.len());
    while leaders.len() < (offer.length as usize).min(2 * WINDOW as usize) {
        leaders.extend(log.read_note(Note::Contents).filter(|it| !it.is_empty()).unwrap_or_else(|| corrupt()));
    }
    let (mut own_spans, mut covered) = (Vec::new(), bytes.len());
    if is_agreed {
        log.publish();
    } else {
        covered = explain(thread, log, &offer, [&leaders, bytes], &mut own_spans);
        log.answer(covered, &own_spans);
    }
    let mut settlement = Settlement { fd, offer, bytes, spans: Vec::new(), own_spans, slots: Vec::new() };
    let is_settled = read_verdict(log, &mut settlement);
    let Settlement { bytes: written, spans, own_spans, .. } = &mut settlement;
    own_spans.retain(|span| span.range().start < written.len());
    let refused = own_spans.iter().find(|span| spans.binary_search(span).is_err());
    if !is_agreed && (!is_settled || covered < written.len() || refused.is_some()) {
        let differs = |at: &usize| leaders.get(*at) != bytes.get(*at);
        refused.and_then(|span| span.range().find(differs)).inspect(|at| point_at(log, &offer, [&leaders, bytes], *at));
        return Err(log.report_mismatch(Head::END));
    }
    settlement.store(process);
    if is_agreed {
        log.publish()
    } else {
        log.agree()
    }
    Ok(is_settled.then_some(settlement))
}

/// An address that began in the last write is shown from the start of this one.
fn point_at(log: &mut FollowerLog, offer: &Offer, bytes: [&[u8]; 2], at: usize) {
    let start = offer.tail.bytes().len();
    let (from, at) = if at < start { (0, at) } else { (start, at - start) };
    log.point_at(buffers::DATA, bytes.map(|bytes| bytes.get(from..).unwrap_or_default()), at);
}

/// Finds this variant's `spans`, and returns how far they cover all differences: 0 if one is no address.
fn explain(thread: &Thread, log: &mut FollowerLog, offer: &Offer, bytes: [&[u8]; 2], spans: &mut Vec<Span>) -> usize {
    let ([leaders, own], takes_words) = (bytes, offer.target.is_run());
    let takes_unfinished_words =
        takes_words && own.len() - offer.tail.bytes().len().min(own.len()) >= LEAST_PIECE as usize;
    let comparison = Comparison { leaders, own, is_whole: offer.is_whole != 0, takes_words, takes_unfinished_words };
    let mut covered = comparison.judged().min(offer.limit as usize);
    let keep = |span: Span| match span.range().start {
        start if start >= covered => {}
        start if spans.len() == MAX_SPANS => covered = start,
        _ => spans.push(span),
    };
    let outcome = match offer.target.takes_addresses() && leaders.len() == own.len() {
        true => comparison.explain(&OwnAddresses(thread), keep).map_err(Some),
        false => Err(None),
    };
    if let Some(at) = outcome.err().flatten().or_else(|| comparison.next_difference(0)) {
        point_at(log, offer, bytes, at);
    }
    if outcome.is_err() {
        spans.clear();
    }
    outcome.map_or(0, |()| covered)
}

/// Returns false if the leader has settled nothing.
fn read_verdict(log: &mut FollowerLog, settlement: &mut Settlement<'_>) -> bool {
    fn list<T: Pod>(log: &mut FollowerLog, note: Note) -> impl Iterator<Item = T> {
        log.read_note(note).unwrap_or_else(|| corrupt()).chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }
    let covered = log.read_value::<u32>(Note::Verdict).unwrap_or_else(|| corrupt()) as usize;
    if covered == 0 {
        return false;
    }
    let written = settlement.bytes.get(..covered).filter(|_| covered > settlement.data().start);
    settlement.bytes = written.unwrap_or_else(|| corrupt());
    settlement.spans.extend(list::<Span>(log, Note::Spans));
    let ranges = settlement.slot_ranges().unwrap_or_else(|| corrupt());
    settlement.slots.extend(ranges.into_iter().zip(list(log, Note::Slots)));
    true
}
