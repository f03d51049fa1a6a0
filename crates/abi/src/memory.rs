//! A variant's memory, and the fields of structs in it.

use crate::arch::{Arch, Field, FieldKind};

pub(crate) const SMALLEST_PAGE: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault;

/// A value does not fit the field that this architecture has for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overflow;

/// A variant's memory, reached through addresses that may be bad.
pub trait Memory {
    const ARCH: Arch;

    /// As much of the range as can be read, from its start.
    fn view(&self, address: u64, length: usize) -> &[u8];
    fn write(&self, address: u64, data: &[u8]) -> Result<(), Fault>;
    fn is_writable(&self, address: u64) -> bool;

    #[inline]
    fn read(&self, address: u64, length: usize) -> Result<&[u8], Fault> {
        Some(self.view(address, length)).filter(|bytes| bytes.len() == length).ok_or(Fault)
    }

    /// A little-endian number of up to 8 bytes.
    #[inline]
    fn number(&self, address: u64, size: usize) -> Result<u64, Fault> {
        Ok(load(self.read(address, size)?))
    }

    /// The string at `address` without its NUL, cut at `limit`. The error holds the part before a fault.
    fn text(&self, address: u64, limit: usize) -> Result<&[u8], &[u8]> {
        let mut length = 0;
        while length < limit {
            let at = address.wrapping_add(length as u64);
            let page = self.view(at, (SMALLEST_PAGE - at as usize % SMALLEST_PAGE).min(limit - length));
            if let Some(end) = page.iter().position(|byte| *byte == 0) {
                return Ok(self.view(address, length + end));
            }
            if page.is_empty() {
                return Err(self.view(address, length));
            }
            length += page.len();
        }
        Ok(self.view(address, limit))
    }
}

pub const fn is_error(result: i64) -> bool {
    -4096 < result && result < 0
}

#[inline]
pub(crate) fn load(bytes: &[u8]) -> u64 {
    match *bytes {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte)),
    }
}

/// The value of an integer or pointer field of the struct in `bytes`.
#[inline]
pub fn read_field(arch: Arch, field: &Field, bytes: &[u8]) -> u64 {
    let size = field.size(arch);
    let value = bytes.get(field.offset(arch)..field.offset(arch) + size).map_or(0, load);
    if field.kind == FieldKind::Signed { sign_extend(value, size) } else { value }
}

#[inline]
pub fn write_field(arch: Arch, field: &Field, bytes: &mut [u8], value: u64) {
    match bytes.get_mut(field.offset(arch)..field.offset(arch) + field.size(arch)) {
        Some(place @ [_, _, _, _, _, _, _, _]) => place.copy_from_slice(&value.to_le_bytes()),
        Some(place @ [_, _, _, _]) => place.copy_from_slice(&(value as u32).to_le_bytes()),
        Some(place) => place.iter_mut().zip(value.to_le_bytes()).for_each(|(place, byte)| *place = byte),
        None => {}
    }
}

/// An unsigned field takes a negative value too: the headers call some times unsigned.
#[inline]
pub fn try_write_field(arch: Arch, field: &Field, bytes: &mut [u8], value: u64) -> Result<(), Overflow> {
    write_field(arch, field, bytes, value);
    let size = field.size(arch);
    let fits =
        size >= 8 || sign_extend(value, size) == value || field.kind != FieldKind::Signed && value >> (8 * size) == 0;
    if fits { Ok(()) } else { Err(Overflow) }
}

#[inline]
pub(crate) fn sign_extend(value: u64, size: usize) -> u64 {
    let unused = 64 - 8 * size as u32;
    ((value << unused) as i64 >> unused) as u64
}

/// Memory that lives as long as the call, reachable through the same `Memory`.
pub trait Arena {
    fn allocate(&mut self, length: usize) -> Option<u64>;
    /// As `allocate`. It is zeroed, and the first byte after it cannot be read.
    fn allocate_before_fault(&mut self, length: usize) -> Option<u64>;
}
