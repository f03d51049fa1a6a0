//! The bytes of a write, however its call passes them, and the same call for other bytes.

use mvx_abi::canonical::MAX_SEGMENTS;

use crate::arch::uaccess::{ProgramMemory, copy_to_user, get_user, put_user};
use crate::mm::Scratch;
use crate::prelude::*;

/// An `iovec`, and a `msghdr`, in the words of this architecture.
type Segment = [usize; 2];
type Header = [usize; 7];

/// The position of the argument that leads to the bytes, in every write.
pub const DATA: usize = 1;

#[inline]
fn is_flat(call: &Call) -> bool {
    matches!(call.spec.number, numbers::write | numbers::sendto | numbers::pwrite64)
}

#[inline]
pub fn is_write(call: &Call) -> bool {
    is_flat(call)
        || matches!(call.spec.number, numbers::writev | numbers::sendmsg | numbers::pwritev | numbers::pwritev2)
}

/// Each buffer's address and length. Nothing for a call that is no write, or whose `iovec`s cannot be read.
#[inline]
fn segments<'a>(memory: ProgramMemory<'a>, call: &Call) -> impl Iterator<Item = Segment> + use<'a> {
    let [_, address, count, ..] = call.arguments;
    let (list, listed) = match call.spec.number {
        numbers::sendmsg => get_user::<Header>(address).map_or((0, 0), |header| (header[2] as u64, header[3])),
        _ if is_flat(call) || !is_write(call) => (0, 0),
        _ => (address, count as usize),
    };
    let size = if listed <= MAX_SEGMENTS { listed * size_of::<Segment>() } else { 0 };
    let list = Some(memory.bytes(list, size)).filter(|bytes| bytes.len() == size).unwrap_or_default();
    let listed = list.chunks_exact(size_of::<Segment>()).map(bytemuck::pod_read_unaligned);
    is_flat(call).then_some([address as usize, count as usize]).into_iter().chain(listed)
}

#[inline]
pub fn length(memory: ProgramMemory<'_>, call: &Call) -> u64 {
    segments(memory, call).fold(0, |sum: u64, [_, length]| sum.saturating_add(length as u64))
}

/// The parts of the buffers that hold these of the call's bytes.
#[inline]
fn within<'a>(memory: ProgramMemory<'a>, call: &Call, range: Range<u64>) -> impl Iterator<Item = Segment> + use<'a> {
    let parts = segments(memory, call).scan(0u64, move |next, [address, length]| {
        let offset = core::mem::replace(next, next.saturating_add(length as u64));
        let (start, end) = (offset.max(range.start), range.end.min(*next));
        Some([address.wrapping_add((start - offset) as usize), end.saturating_sub(start) as usize])
    });
    parts.filter(|[_, length]| *length > 0)
}

/// These of the call's bytes, up to the first that cannot be read.
#[inline]
pub fn bytes<'a>(
    memory: ProgramMemory<'a>,
    call: &Call,
    range: Range<u64>,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    within(memory, call, range).scan(true, move |is_whole, [address, length]| {
        let bytes = memory.bytes(address as u64, length);
        core::mem::replace(is_whole, bytes.len() == length).then_some(bytes)
    })
}

/// A copy of `before`, followed by at most `limit` of the call's bytes.
pub fn join<'a>(scratch: &'a Scratch, before: &[u8], call: &Call, limit: u64) -> Result<&'a [u8], Fault> {
    let limit = limit.min(length(scratch.memory(), call));
    let (start, mut used) = (scratch.room(before.len() + limit as usize)?, 0);
    for part in [before].into_iter().chain(bytes(scratch.memory(), call, 0..limit).map(|part| part as &[u8])) {
        copy_to_user(start + used as u64, part)?;
        used += part.len();
    }
    Ok(scratch.memory().bytes(start, used))
}

/// `call`, for only these of its bytes.
pub fn piece(scratch: &Scratch, call: &Call, range: Range<u64>) -> Result<Call, Fault> {
    with_segments(scratch, call, range.start, within(scratch.memory(), call, range))
}

/// `call`, for a copy of `data` in the place of its bytes.
pub fn with_data(scratch: &Scratch, call: &Call, data: &[u8]) -> Result<Call, Fault> {
    with_segments(scratch, call, 0, [[scratch.bytes(data)? as usize, data.len()]].into_iter())
}

/// The first `skipped` bytes of `call` have been written.
fn with_segments(
    scratch: &Scratch,
    call: &Call,
    skipped: u64,
    mut segments: impl Iterator<Item = Segment>,
) -> Result<Call, Fault> {
    let mut new = *call;
    let has_offset = matches!(call.spec.number, numbers::pwrite64 | numbers::pwritev | numbers::pwritev2);
    if has_offset && call.arguments[3] as i64 >= 0 {
        new.arguments[3] += skipped;
    }
    if is_flat(call) {
        [new.arguments[1], new.arguments[2]] = segments.next().ok_or(Fault)?.map(|word| word as u64);
        return Ok(new);
    }
    let (list, mut count) = (scratch.room(MAX_SEGMENTS * size_of::<Segment>())?, 0);
    for segment in segments {
        put_user(list + (count * size_of::<Segment>()) as u64, &segment)?;
        count += 1;
    }
    if call.spec.number == numbers::sendmsg {
        let [name, name_length, _, _, control, control_length, _] = get_user::<Header>(call.arguments[1])?;
        // Descriptors go with the first byte.
        let [control, control_length] = if skipped == 0 { [control, control_length] } else { [0; 2] };
        let header: Header = [name, name_length, list as usize, count, control, control_length, 0];
        new.arguments[1] = scratch.value(&header)?;
    } else {
        (new.arguments[1], new.arguments[2]) = (list, count as u64);
    }
    Ok(new)
}

/// The `sockaddr` that `call` sends to. Empty if it names none.
pub fn address<'a>(memory: ProgramMemory<'a>, call: &Call) -> &'a [u8] {
    const LONGEST: usize = 128;
    let [address, length] = match call.spec.number {
        numbers::sendto => [call.arguments[4] as usize, call.arguments[5] as usize],
        numbers::sendmsg => get_user(call.arguments[1]).unwrap_or_default(),
        _ => [0; 2],
    };
    memory.bytes(address as u64, (length as u32 as usize).min(LONGEST))
}
