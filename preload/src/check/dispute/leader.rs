//! The leader's steps in a dispute.

use bytemuck::cast_slice;
use mvx_abi::record::MAX_PAYLOAD;
use mvx_abi::relaxation::{Form, Span, Target};
use mvx_state::addresses::{self, LOOK_AHEAD};

use super::settlement::{Offer, Settlement};
use crate::check::error::CallError;
use crate::execute::Kernel;
use crate::log::{LeaderLog, Note};
use crate::monitor::OrFail;
use crate::output::data_check::{LEAST_PIECE, WINDOW};
use crate::output::{buffers, destination};
use crate::prelude::*;
use crate::task::OwnAddresses;

/// So that the spans, and their slots, each fit into a frame.
const MAX_SPANS: usize = MAX_PAYLOAD / size_of::<Span>() / 2;

/// Returns once every follower has agreed, with the call that the kernel is to get. `None` if that is `call` itself,
/// as when the run goes on without those that objected.
#[cold]
pub fn lead<'a>(
    kernel: &Kernel<'a>,
    log: &mut LeaderLog,
    call: &Call,
) -> Result<Option<(Call, Settlement<'a>)>, CallError> {
    let mut settlement = offer(kernel, log, call);
    log.writer.await_position();
    let is_settled = collect(kernel, log.writer.calls(), &mut settlement) && allocate(kernel, &mut settlement);
    log.write_value(Note::Verdict, &if is_settled { settlement.bytes.len() as u32 } else { 0 });
    if is_settled {
        log.write_note(Note::Spans, cast_slice(&settlement.spans));
        log.write_note(Note::Slots, cast_slice(&Vec::from_iter(settlement.slots.iter().map(|(_, id)| *id))));
    }
    log.writer.await_readers();
    if kernel.thread.log().page().handover.is_outvoted() {
        return Err(CallError::Pause { restarts: false });
    }
    Ok(is_settled.then(|| (substitute(kernel, call, &settlement), settlement)))
}

fn offer<'a>(&Kernel { process, scratch, .. }: &Kernel<'a>, log: &mut LeaderLog, call: &Call) -> Settlement<'a> {
    let (fd, address) = (call.arguments[0] as i32, buffers::address(scratch.memory(), call));
    let known = Some(destination::of(process, fd, address)).filter(Target::takes_addresses);
    let target = known.unwrap_or_else(|| destination::ask(process, fd, address));
    let tail = process.descriptors.with_file(fd, |file| file.tail).unwrap_or_default();
    let bytes = buffers::join(scratch, tail.bytes(), call, WINDOW).or_fail("copy a write that is in dispute");
    let (start, length) = (tail.bytes().len(), bytes.len());
    let is_whole = ((length - start) as u64) < WINDOW || buffers::length(scratch.memory(), call) == WINDOW;
    let judged = if is_whole { length } else { length - LOOK_AHEAD };
    // The kernel must not cut a mark, or a reader could not tell it from other bytes.
    let atomic_end = Some(start + target.atomic_size as usize).filter(|end| *end > start && *end < judged);
    let limit = atomic_end.map_or(judged, |end| end.min(judged - LEAST_PIECE as usize));
    let offer = Offer { target, length: length as u32, limit: limit as u32, tail, is_whole: is_whole.into() };
    log.write_value(Note::Dispute, &offer);
    bytes.chunks(MAX_PAYLOAD).for_each(|piece| log.write_note(Note::Contents, piece));
    Settlement { fd, offer, bytes, spans: Vec::new(), own_spans: Vec::new(), slots: Vec::new() }
}

/// Takes the spans of the followers' answers, and cuts the write to what all have explained. False if nothing is left.
fn collect(kernel: &Kernel<'_>, calls: u64, settlement: &mut Settlement<'_>) -> bool {
    let Settlement { offer, bytes, spans, .. } = settlement;
    let (owner, mut covered, mut is_answered) = (OwnAddresses(kernel.thread), offer.limit as usize, false);
    for answer in kernel.thread.log().answers(calls).filter(|answer| answer.covered() != 0) {
        (covered, is_answered) = (covered.min(answer.covered() as usize), true);
        spans.extend(answer.spans());
    }
    spans.sort_unstable();
    spans.dedup();
    let is_allowed = |span: &Span| offer.target.is_run() || span.form() != Some(Form::Word);
    spans.retain(|span| is_allowed(span) && addresses::confirms(bytes, *span, &owner));
    covered = spans.get(MAX_SPANS).map_or(covered, |first_left| covered.min(first_left.range().start));
    for span in spans.iter().rev().map(Span::range) {
        covered = if span.end > covered { covered.min(span.start) } else { covered };
    }
    spans.retain(|span| span.range().end <= covered);
    let is_divided = covered < bytes.len() || offer.is_whole == 0;
    *bytes = &bytes[..covered];
    is_answered
        && offer.target.takes_addresses()
        && covered > offer.tail.bytes().len()
        && !(is_divided && offer.target.has_messages != 0)
}

fn allocate(&Kernel { process, .. }: &Kernel<'_>, settlement: &mut Settlement<'_>) -> bool {
    let (Some(ranges), target) = (settlement.slot_ranges(), settlement.offer.target) else { return false };
    settlement.slots.extend(ranges.into_iter().map(|it| (it, process.variant.own_bytes.allocate(target.channel))));
    // Whoever lets the channel leave from now on finds the slots.
    let has_left = target.is_run() && !destination::of(process, settlement.fd, &[]).is_run();
    if has_left {
        settlement.release(process, 0);
    } else {
        settlement.store(process);
    }
    !has_left
}

/// The same call with a mark or a pseudonym in the place of each address.
fn substitute(&Kernel { thread, process, scratch, .. }: &Kernel<'_>, call: &Call, settlement: &Settlement<'_>) -> Call {
    let Settlement { fd, offer, bytes, spans, slots, .. } = settlement;
    let mut new = bytes.to_vec();
    for (range, id) in slots {
        let mark = id.mark(process.mark_prefix()).into_iter().chain(core::iter::repeat(0));
        new[range.clone()].iter_mut().zip(mark).for_each(|(place, byte)| *place = byte);
    }
    for span in spans.iter().filter(|_| !offer.target.is_run()) {
        let hash = |input: &[u8]| blake3::keyed_hash(&process.settings.address_key, input).into();
        addresses::mask(bytes, *span, &mut new, hash).ok_or(Errno(EINVAL)).or_fail("mask an address");
        thread.log().page().masked.fetch_add((span.is_unfinished == 0).into(), Relaxed);
    }
    if !spans.is_empty() {
        destination::report(process, *fd, offer.target);
    }
    buffers::with_data(scratch, call, &new[settlement.data()]).or_fail("copy a write that is in dispute")
}
