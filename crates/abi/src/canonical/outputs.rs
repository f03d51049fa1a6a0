//! The body of a `Leave` record: everything that a call wrote.

use super::buffers::{data, segment_data};
use super::inputs::shaped;
use super::message::{self, Message, TRANSFERRED};
use super::{Segments, capacity, exchange, is_interruption, pointed, size_of_shape};
use crate::generated::structs::MMSGHDR;
use crate::memory::{Fault, Memory, is_error, read_field};
use crate::record::{Head, Sink, Tag};
use crate::table::kinds::{Count, Kind, Shape};
use crate::table::{Call, positions};

/// Emits the outputs of `ran`, which gave `result`. `asked` is the call as the program made it: where a call
/// overwrites its capacities, `ran` is a staged copy and `asked` still holds them.
#[inline]
pub fn outputs<M: Memory>(memory: &M, asked: &Call, ran: &Call, result: i64, sink: &mut impl Sink) {
    for position in positions(ran.spec.written) {
        if ran.arguments[position] != 0 {
            // What cannot be read here, the kernel could not write.
            let _ = output(memory, asked, ran, position, result, sink);
        }
    }
}

#[inline]
fn output<M: Memory>(
    memory: &M,
    asked: &Call,
    ran: &Call,
    position: usize,
    result: i64,
    sink: &mut impl Sink,
) -> Result<(), Fault> {
    let address = ran.arguments[position];
    let head = Head::new(Tag::Bytes, position, 0, 0);
    let returned = result as usize;
    match ran.spec.arguments[position].kind() {
        Kind::Update(read, shape @ Shape { count: Count::Pointed(at), .. }) => {
            let reported = if is_error(result) { 0 } else { pointed(memory, &ran.arguments, at) };
            let filled = reported.max(size_of_shape(memory, asked, read));
            shaped(memory, shape, address, capacity(memory, asked, shape.count).min(filled), position, sink)
        }
        Kind::Update(_, shape) => shaped(memory, shape, address, capacity(memory, ran, shape.count), position, sink),
        Kind::InPlace(layout) => {
            exchange::answer(memory, layout, (asked.arguments[position], address), position, result, sink)
        }
        Kind::Remainder(shape) if is_interruption(M::ARCH, result) => shaped(memory, shape, address, 1, position, sink),
        _ if is_error(result) || result == 0 && ran.spec.may_find_nothing => Ok(()),
        Kind::Out(shape) => {
            let filled = match shape.count {
                Count::Returned(_) => returned,
                Count::ReturnedAfterWord(_) => returned.saturating_add(M::ARCH.word()),
                Count::Pointed(at) => pointed(memory, &ran.arguments, at),
                Count::StatedUpTo(_) => pointed(memory, &ran.arguments, position),
                _ => usize::MAX,
            };
            shaped(memory, shape, address, capacity(memory, asked, shape.count).min(filled), position, sink)
        }
        Kind::Scatter(count) => {
            let segments = Segments::read(memory, address, capacity(memory, ran, Count::Given(count)))?;
            segment_data(memory, segments, returned, head, sink)
        }
        Kind::Send(count @ Some(_)) => {
            message::each(memory, ran, position, count).take(returned).try_for_each(|(index, at)| {
                sink.words(Head::new(Tag::Fields, position, index, 0), &[transferred(memory, at)? as u64]);
                Ok(())
            })
        }
        Kind::Receive(count) => {
            let pairs = message::each(memory, asked, position, count).zip(message::each(memory, ran, position, count));
            pairs.take(count.map_or(1, |_| returned)).try_for_each(|(before, after)| {
                let length = if count.is_some() { transferred(memory, after.1)? } else { returned };
                let name_room = Message::read(memory, before)?.name.1;
                Message::read(memory, after)?.encode_received(memory, position, (length, name_room), sink)
            })
        }
        Kind::OutThrough(layout) => {
            let holder = memory.read(address, layout.size(M::ARCH))?;
            let [pointer, length] = [0, 1].map(|field| read_field(M::ARCH, &layout.fields[field], holder));
            data(memory, pointer, if pointer == 0 { 0 } else { length as usize }, head, sink)?;
            sink.words(Head::new(Tag::Fields, position, 0, 0), &[length]);
            Ok(())
        }
        _ => Ok(()),
    }
}

fn transferred<M: Memory>(memory: &M, message: u64) -> Result<usize, Fault> {
    Ok(read_field(M::ARCH, TRANSFERRED, memory.read(message, MMSGHDR.size(M::ARCH))?) as usize)
}

/// Whether `matters` holds for any buffer that the call would fill through the pointers behind argument `position`.
pub fn written_through<M: Memory>(memory: &M, call: &Call, position: usize, matters: impl Fn(u64) -> bool) -> bool {
    let address = call.arguments[position];
    let any_segment =
        |segments: Result<Segments<'_>, Fault>| segments.is_ok_and(|all| all.iter().any(|(base, _)| matters(base)));
    match call.spec.arguments[position].kind() {
        Kind::Scatter(count) => {
            any_segment(Segments::read(memory, address, capacity(memory, call, Count::Given(count))))
        }
        Kind::Receive(count) => message::each(memory, call, position, count)
            .filter_map(|place| Message::read(memory, place).ok())
            .any(|message| {
                matters(message.name.0) || matters(message.control.0) || any_segment(message.segments(memory))
            }),
        Kind::OutThrough(layout) => memory
            .read(address, layout.size(M::ARCH))
            .is_ok_and(|holder| matters(read_field(M::ARCH, &layout.fields[0], holder))),
        _ => false,
    }
}
