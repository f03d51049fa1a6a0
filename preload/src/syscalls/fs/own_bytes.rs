//! Reads from a pipe or socket pair of the run, in which marks stand for bytes that differ between variants.
//!
//! The leader finds the marks and logs where they are. Every variant then puts its own bytes there.
//!
//! A mark names a slot in a page of each variant's. If a read ends in what may be a mark, the core peeks at the channel
//! for the rest. That is exact because the leader writes marks in pieces that the kernel takes whole.

use linux_raw_sys::net::MSG_PEEK;
use mvx_abi::record::{Frame, MAX_PAYLOAD, Tag};
use mvx_abi::request::Request;
use mvx_ring::own_bytes::{Evicted, MARK_SIZE, OwnBytes, SlotId};
use mvx_state::fd_table::FileKind;

use crate::arch::uaccess::{ProgramMemory, address_of, copy_to_user};
use crate::check::{Checker, Leader, Role};
use crate::log::{FollowerLog, Note};
use crate::monitor;
use crate::output::{buffers, destination};
use crate::prelude::*;
use crate::task::Process;

/// The bytes of one slot that a read has taken.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Part {
    slot: SlotId,
    /// The inode that was read.
    reader: u32,
    /// Among the bytes that were read, and in the slot.
    offset: u32,
    from: u16,
    length: u16,
}

/// The flags of `call`, if it reads from a descriptor that may be a channel.
#[inline]
fn flags(call: &Call) -> Option<u32> {
    match call.spec.number {
        numbers::read | numbers::readv | numbers::preadv2 => Some(0),
        numbers::recvfrom | numbers::recvmmsg => Some(call.arguments[3] as u32),
        numbers::recvmsg => Some(call.arguments[2] as u32),
        _ => None,
    }
}

/// After any call that has given more than 0.
#[inline]
pub fn after_call(checker: &mut Checker<'_>, call: &Call, result: i64) {
    let (process, memory) = (checker.process, checker.memory());
    let Some(peeks) = flags(call).map(|flags| flags & MSG_PEEK != 0) else { return };
    match &mut checker.role {
        Role::Leader(_) if process.variant.own_bytes.is_empty() => {}
        Role::Leader(leader) => lead(leader, call, result, peeks),
        Role::Follower(follower) => {
            if follower.log.peek().tag() == Tag::Note {
                follow(process, &mut follower.log, &filled(memory, call, result), peeks);
            }
        }
    }
}

/// Each piece of the program's buffers that the call has filled, after its offset.
fn filled<'a>(memory: ProgramMemory<'a>, call: &Call, result: i64) -> Vec<(usize, &'a [u8])> {
    let (mut pieces, mut offset) = (Vec::new(), 0);
    mvx_abi::canonical::outputs(&memory, call, call, result, &mut |frame: Frame<'_>| {
        if (frame.head.tag(), frame.head.argument()) == (Tag::Bytes, buffers::DATA) {
            pieces.push((offset, memory.bytes(address_of(frame.payload), frame.payload.len())));
            offset += frame.payload.len();
        }
    });
    pieces
}

fn evicted<T>(_: Evicted) -> T {
    monitor::fail(format_args!("too many addresses wait in the program's pipes and socket pairs"))
}

#[cold]
fn lead(Leader { kernel, log, .. }: &mut Leader<'_>, call: &Call, result: i64, peeks: bool) {
    let (process, fd) = (kernel.process, call.arguments[0] as i32);
    let Some(status) = destination::status(process, fd).filter(|it| it.kind == FileKind::Channel) else { return };
    let pieces = filled(kernel.scratch.memory(), call, result);
    let data = Vec::from_iter(pieces.iter().map(|(_, piece)| *piece)).concat();
    let parts = find(process, (fd, status.inode as u32), &data, peeks).unwrap_or_else(evicted);
    if parts.is_empty() {
        return;
    }
    parts.iter().for_each(|part| restore(&process.variant.own_bytes, &pieces, part));
    parts
        .chunks(MAX_PAYLOAD / size_of::<Part>())
        .for_each(|it| log.write_note(Note::OwnBytes, bytemuck::cast_slice(it)));
    // A slot must not be used again before every follower has taken its bytes.
    log.write_note(Note::Word, &[]);
    log.writer.await_readers();
    parts.iter().filter(|_| !peeks).for_each(|part| consume(&process.variant.own_bytes, part));
}

#[cold]
fn follow(process: &Process, log: &mut FollowerLog, pieces: &[(usize, &[u8])], peeks: bool) {
    while let Some(parts) = log.read_note(Note::OwnBytes) {
        for part in parts.chunks_exact(size_of::<Part>()).map(bytemuck::pod_read_unaligned) {
            restore(&process.variant.own_bytes, pieces, &part);
            if !peeks {
                consume(&process.variant.own_bytes, &part);
            }
        }
    }
    log.read_note(Note::Word);
    log.publish();
}

fn find(process: &Process, (fd, reader): (i32, u32), data: &[u8], peeks: bool) -> Result<Vec<Part>, Evicted> {
    let (own_bytes, prefix, mut parts) = (&process.variant.own_bytes, process.mark_prefix(), Vec::new());
    // Returns where the slot ends.
    let mut take = |slot, offset: usize, from: usize| {
        let length = own_bytes.load(slot)?.1.saturating_sub(from).min(data.len() - offset);
        parts.push(Part { slot, reader, offset: offset as u32, from: from as u16, length: length as u16 });
        Ok(offset + length)
    };
    let mut next = own_bytes.position_of(reader)?.map_or(Ok(0), |(slot, from)| take(slot, 0, from))?;
    while let Some(start) = data[next..].iter().position(|byte| *byte == prefix[0]).map(|at| next + at) {
        let seen = &data[start..data.len().min(start + MARK_SIZE)];
        let mark = match seen.try_into() {
            Ok(mark) => Some(mark),
            Err(_) if seen.iter().zip(prefix).any(|(byte, wanted)| *byte != wanted) => None,
            Err(_) => complete(fd, seen, if peeks { data.len() } else { 0 }),
        };
        let slot = mark.map(|mark| own_bytes.find(prefix, mark)).transpose()?.flatten();
        next = slot.map_or(Ok(start + 1), |slot| take(slot, start, 0))?;
    }
    Ok(parts)
}

/// A read has ended in what may be a mark. The kernel has taken every mark whole, so the rest would be there.
fn complete(fd: i32, seen: &[u8], skipped: usize) -> Option<[u8; MARK_SIZE]> {
    let reply = monitor::request(Request::Peek { skipped: skipped as u32 }, Some(fd)).ok()?;
    let mut mark = [0; MARK_SIZE];
    let filled = mark.iter_mut().zip(seen.iter().chain(reply.text())).map(|(place, byte)| *place = *byte);
    (filled.fold(0, |count, ()| count + 1) == MARK_SIZE).then_some(mark)
}

fn restore(own_bytes: &OwnBytes, pieces: &[(usize, &[u8])], part: &Part) {
    let (bytes, _) = own_bytes.load(part.slot).unwrap_or_else(evicted);
    for (offset, byte) in (part.offset as usize..).zip(bytes.iter().skip(part.from.into()).take(part.length.into())) {
        let piece = pieces.partition_point(|(start, _)| *start <= offset).checked_sub(1).map(|index| pieces[index]);
        if let Some(place) = piece.and_then(|(start, piece)| piece.get(offset - start)) {
            let _ = copy_to_user(address_of(place), &[*byte]);
        }
    }
}

fn consume(own_bytes: &OwnBytes, part: &Part) {
    let read = usize::from(part.from) + usize::from(part.length);
    let has_more = own_bytes.load(part.slot).is_ok_and(|(_, length)| read < length);
    if has_more || part.from != 0 {
        own_bytes.set_position(part.reader, has_more.then_some((part.slot, read)));
    }
    if !has_more {
        own_bytes.release(part.slot);
    }
}
