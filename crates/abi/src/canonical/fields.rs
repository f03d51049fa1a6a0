//! Structs, between one architecture's layout and a word for each field.

use crate::arch::{Arch, Field, FieldKind, Struct};
use crate::memory::{Fault, Memory, load, read_field, try_write_field, write_field};
use crate::record::{Frame, Head, Sink, Tag};

/// Enough for the fields of any struct of the table, and for all the bytes of one that is written.
const BATCH_WORDS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplayError {
    /// The variant's buffer cannot be written.
    Fault,
    /// No honest leader writes this frame.
    Malformed,
}

impl From<Fault> for ReplayError {
    fn from(_: Fault) -> Self {
        Self::Fault
    }
}

/// Copies the integers and pointers of a struct from one architecture's layout to another's.
pub fn convert(layout: &Struct, (from, source): (Arch, &[u8]), (to, target): (Arch, &mut [u8])) {
    layout.fields.iter().for_each(|field| write_field(to, field, target, read_field(from, field, source)));
}

/// Sets one field of the struct at `address`.
pub(super) fn store<M: Memory>(memory: &M, address: u64, field: &Field, value: u64) -> Result<(), Fault> {
    memory.write(address.wrapping_add(field.offset(M::ARCH) as u64), &value.to_le_bytes()[..field.size(M::ARCH)])
}

impl Struct {
    /// The size of the canonical form.
    #[inline]
    pub fn words(&self) -> usize {
        self.fields.iter().map(Field::words).sum()
    }

    /// Whether `length` bytes are one such struct, and already in the canonical form, as a 64-bit `timespec` is.
    #[inline]
    fn is_canonical(&self, arch: Arch, length: usize) -> bool {
        let is_word = |(index, field): (usize, &Field)| {
            matches!(field.kind, FieldKind::Signed | FieldKind::Unsigned)
                && (field.offset(arch), field.size(arch)) == (8 * index, 8)
        };
        length == self.size(arch) && length == 8 * self.fields.len() && self.fields.iter().enumerate().all(is_word)
    }
}

/// Emits the array of structs in `bytes`.
pub(super) fn encode(arch: Arch, layout: &Struct, position: usize, bytes: &[u8], sink: &mut impl Sink) {
    if layout.is_canonical(arch, bytes.len()) {
        return sink.frame(Frame::new(Head::new(Tag::Fields, position, 0, 0), bytes));
    }
    let mut batch = [0u64; BATCH_WORDS];
    let per_batch = BATCH_WORDS / layout.words();
    for (number, elements) in bytes.chunks(per_batch * layout.size(arch)).enumerate() {
        let mut used = 0;
        for element in elements.chunks_exact(layout.size(arch)) {
            for field in layout.fields {
                match field.kind {
                    FieldKind::Signed | FieldKind::Unsigned => batch[used] = read_field(arch, field, element),
                    FieldKind::Pointer => batch[used] = read_field(arch, field, element).min(2),
                    FieldKind::Bytes | FieldKind::Text => encode_array(arch, field, element, &mut batch[used..]),
                }
                used += field.words();
            }
        }
        sink.words(Head::new(Tag::Fields, position, 0, number * per_batch), &batch[..used]);
    }
}

fn encode_array(arch: Arch, field: &Field, element: &[u8], words: &mut [u64]) {
    let room: &mut [u8] = bytemuck::cast_slice_mut(&mut words[..field.words()]);
    room.fill(0);
    let bytes = element[field.offset(arch)..][..field.size(arch)].iter();
    let bytes = bytes.take_while(|byte| field.kind == FieldKind::Bytes || **byte != 0);
    room.iter_mut().zip(bytes).for_each(|(place, byte)| *place = *byte);
}

/// Writes `frame` into the array of `capacity` structs at `address`. What lies between the fields is kept if
/// `update`, and is otherwise zeroed, as the kernel does. Returns whether every value fits.
pub(super) fn decode<M: Memory>(
    memory: &M,
    layout: &Struct,
    (address, capacity): (u64, usize),
    update: bool,
    frame: Frame<'_>,
) -> Result<bool, ReplayError> {
    let (size, first) = (layout.size(M::ARCH), frame.head.offset());
    if frame.head.tag() == Tag::Fields
        && first == 0
        && capacity > 0
        && layout.is_canonical(M::ARCH, frame.payload.len())
    {
        return Ok(memory.write(address, frame.payload).map(|()| true)?);
    }
    let elements = frame.payload.chunks_exact(8 * layout.words());
    if frame.head.tag() != Tag::Fields
        || first.saturating_add(elements.len()) > capacity
        || !elements.remainder().is_empty()
    {
        return Err(ReplayError::Malformed);
    }
    let (mut native, mut fits) = ([0; 4 * BATCH_WORDS], true);
    let native = &mut native[..size];
    for (index, mut words) in elements.enumerate() {
        let address = address.wrapping_add(((first + index) * size) as u64);
        if update {
            native.copy_from_slice(memory.read(address, size)?);
        }
        for field in layout.fields {
            let (value, rest) = words.split_at(8 * field.words());
            match field.kind {
                FieldKind::Bytes | FieldKind::Text => {
                    let place = &mut native[field.offset(M::ARCH)..][..field.size(M::ARCH)];
                    place.iter_mut().zip(value).for_each(|(place, byte)| *place = *byte);
                }
                _ => fits &= try_write_field(M::ARCH, field, native, load(value)).is_ok(),
            }
            words = rest;
        }
        memory.write(address, native)?;
    }
    Ok(fits)
}
