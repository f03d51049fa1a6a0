//! An `Exchange` as frames, and as the copy that the kernel gets.

use super::buffers::data;

use crate::arch::{Arch, FieldKind, Struct};
use crate::memory::{Arena, Fault, Memory, SMALLEST_PAGE, is_error};
use crate::record::{Head, Sink, Tag};
use crate::table::exchanges::{Exchange, Length};
use crate::table::kinds::Element;

/// The index of the frames of the head. In an answer it comes last, since it may say how much room the list has.
pub(super) const HEAD: usize = 1;
/// What room for text holds at first. No UTF-8 has it.
const UNWRITTEN: u8 = 0xff;

type Visit<'a> = &'a mut dyn FnMut(usize, &[u8]) -> Result<(), Fault>;

/// Visits the fields of the struct that lies `start` bytes after `address`, each with its offset from `address`.
fn visit_fields(memory: &impl Memory, layout: &Struct, address: u64, start: usize, visit: Visit) -> Result<(), Fault> {
    layout.fields.iter().try_for_each(|field| {
        let (offset, size) = (start + field.offset(Arch::CANONICAL), field.size(Arch::CANONICAL));
        let at = address.wrapping_add(offset as u64);
        let is_text = field.kind == FieldKind::Text;
        visit(offset, if is_text { memory.text(at, size).or(Err(Fault))? } else { memory.read(at, size)? })
    })
}

/// Visits what the call reads of a list of `room` bytes.
fn visit_list(memory: &impl Memory, layout: &Exchange, address: u64, room: usize, visit: Visit) -> Result<(), Fault> {
    let start = layout.size();
    match layout.listed {
        None => Ok(()),
        Some(Element::Plain(_)) => visit(start, memory.read(address.wrapping_add(start as u64), room)?),
        Some(Element::Fields(entry)) => (start..start + room)
            .step_by(entry.size(Arch::CANONICAL))
            .try_for_each(|start| visit_fields(memory, entry, address, start, visit)),
    }
}

pub(super) fn request(
    memory: &impl Memory,
    layout: &Exchange,
    address: u64,
    position: usize,
    sink: &mut impl Sink,
) -> Result<(), Fault> {
    let room = layout.room.of(memory.view(address, layout.size()));
    let visit_all = |visit: Visit| {
        visit_fields(memory, layout.head, address, 0, visit)?;
        visit_list(memory, layout, address, room, visit)
    };
    // What can be read only in part has no copy, and so is logged as a bad pointer.
    visit_all(&mut |_, _| Ok(()))?;
    visit_all(&mut |offset, bytes| {
        sink.data(Head::new(Tag::Bytes, position, 0, offset), bytes);
        Ok(())
    })
}

fn fill(memory: &impl Memory, address: u64, length: usize, byte: u8) -> Result<(), Fault> {
    let page = [byte; SMALLEST_PAGE];
    (0..length)
        .step_by(page.len())
        .try_for_each(|at| memory.write(address + at as u64, &page[..page.len().min(length - at)]))
}

pub(super) fn stage(
    memory: &impl Memory,
    arena: &mut impl Arena,
    layout: &Exchange,
    address: u64,
) -> Result<u64, Fault> {
    let size = layout.size();
    let copy_to = |copy: u64| move |offset: usize, bytes: &[u8]| memory.write(copy + offset as u64, bytes);
    // The room comes from a copy of the head, which no thread can change.
    let head = arena.allocate(size).ok_or(Fault)?;
    fill(memory, head, size, 0)?;
    visit_fields(memory, layout.head, address, 0, &mut copy_to(head))?;
    let head = memory.read(head, size)?;
    let room = layout.room.of(head);
    let copy = arena.allocate_before_fault(size + room).ok_or(Fault)?;
    memory.write(copy, head)?;
    if matches!(layout.filled, Length::Overwritten) {
        fill(memory, copy + size as u64, room, UNWRITTEN)?;
    }
    visit_list(memory, layout, address, room, &mut copy_to(copy)).map(|()| copy)
}

/// How much the call may write after `head`, which is as the program gave it.
pub(super) fn room_to_fill(layout: &Exchange, head: &[u8]) -> usize {
    if matches!(layout.filled, Length::Bytes(0)) { 0 } else { layout.room.of(head) }
}

/// `asked` is the program's struct, and `ran` the copy.
pub(super) fn answer<M: Memory>(
    memory: &M,
    layout: &Exchange,
    (asked, ran): (u64, u64),
    position: usize,
    result: i64,
    sink: &mut impl Sink,
) -> Result<(), Fault> {
    let (size, list) = (layout.size(), ran.wrapping_add(layout.size() as u64));
    if !is_error(result) {
        let room = room_to_fill(layout, memory.view(asked, size));
        let filled = match layout.filled {
            Length::Overwritten => {
                memory.view(list, room).iter().rposition(|it| *it != UNWRITTEN).map_or(0, |at| at + 1)
            }
            filled => filled.of(memory.read(ran, size)?).min(room),
        };
        data(memory, list, filled, Head::new(Tag::Bytes, position, 0, 0), sink)?;
    } else if super::translate_result(result, M::ARCH, Arch::CANONICAL) != -layout.answered_error {
        return Ok(());
    }
    data(memory, ran, size, Head::new(Tag::Bytes, position, HEAD, 0), sink)
}
