//! What the kernel says of this process's mappings.

use crate::sys::{self, Errno, Fd};

/// Room for the addresses and the rights with which a line starts.
const HEAD: usize = 40;

/// The end of a line's mapping, and whether it is executable.
fn parse(head: &[u8]) -> Option<(u64, bool)> {
    let mut fields = head.split(|byte| b"- ".contains(byte));
    let end = u64::from_str_radix(str::from_utf8(fields.nth(1)?).ok()?, 16).ok()?;
    let rights = head.iter().position(|byte| *byte == b' ')? + 1;
    Some((end, *head.get(rights + 2)? == b'x'))
}

/// Of the first mapping that ends after `address`.
pub fn is_executable(maps: &Fd, address: u64) -> Result<bool, Errno> {
    let (mut buffer, mut head, mut column, mut offset) = ([0; 1024], [0; HEAD], 0, 0);
    loop {
        let length = sys::read_at(maps.number(), &mut buffer, offset)?;
        offset += length as u64;
        if length == 0 {
            return Ok(false);
        }
        for byte in &buffer[..length] {
            head.get_mut(column).into_iter().for_each(|place| *place = *byte);
            column = if *byte == b'\n' { 0 } else { column + 1 };
            if let Some((_, is_executable)) = (column == 0).then(|| parse(&head)).flatten().filter(|it| it.0 > address)
            {
                return Ok(is_executable);
            }
        }
    }
}
