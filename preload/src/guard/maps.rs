//! What the kernel says of this process's mappings.

use linux_raw_sys::general::{AT_FDCWD, O_RDONLY};

use crate::sys::{self, Errno};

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
pub fn is_executable(address: u64) -> Result<bool, Errno> {
    let file = sys::open(AT_FDCWD, c"/proc/self/maps", O_RDONLY)?;
    let (mut buffer, mut head, mut column) = ([0; 1024], [0; HEAD], 0);
    loop {
        let length = sys::read(&file, &mut buffer)?;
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
