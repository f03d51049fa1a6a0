//! The calls that write to what may be a file, or change its size or times.

use linux_raw_sys::general::*;

use super::{huge_writes, mapped_writes};
use crate::arch::uaccess::{get_optional, get_user};
use crate::check::{Checker, Outcome};
use crate::output::destination;
use crate::prelude::*;
use crate::sys;

/// As `Checker::replicate`, for a call that may write or move bytes.
#[inline]
pub fn output(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let source = match call.spec.number {
        numbers::splice | numbers::tee => Some(call.arguments[0]),
        numbers::sendfile => Some(call.arguments[1]),
        _ => None,
    };
    // These bytes get to no reader that would put a variant's own back.
    source.filter(|_| checker.leads()).inspect(|fd| destination::leave_run(checker.process, *fd as i32, false));
    huge_writes::replicate(checker, call)
}

#[inline]
pub fn write(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let is_copy = [numbers::splice, numbers::copy_file_range].contains(&call.spec.number);
    let fd = call.arguments[if is_copy { 2 } else { 0 }] as i32;
    mapped_writes::prepare(checker, fd);
    let result = output(checker, call)?;
    if result >= 0 {
        mapped_writes::update(checker, call, fd, || changed_range(call, fd, result as u64));
    }
    Ok(result)
}

/// `truncate`, which names its file by a path.
pub fn truncate(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    checked(checker.replicate(call)?)?;
    let open = || sys::open(AT_FDCWD, call.arguments[0], O_PATH);
    let file = checker.leads().then(|| sys::with_spare_descriptors(open).ok()).flatten();
    mapped_writes::update(checker, call, file.as_ref().map_or(-1, |file| file.0), || (0, 0));
    Ok(0)
}

/// Whether Linux has ignored the offset that `call` gave.
fn appends(call: &Call, fd: i32) -> bool {
    const RWF_NOAPPEND: u32 = 0x20;
    let asked = if call.spec.number == numbers::pwritev2 { call.arguments[5] as u32 } else { 0 };
    asked & RWF_APPEND != 0 || asked & RWF_NOAPPEND == 0 && sys::has_flag(fd, O_APPEND)
}

/// The start and length of what `call` has changed.
fn changed_range(call: &Call, fd: i32, written: u64) -> (u64, u64) {
    let end = match (call.spec.number, call.arguments) {
        (numbers::fallocate, [_, mode, start, length, ..]) => {
            return (start, if mode as u32 & !FALLOC_FL_KEEP_SIZE == 0 { 0 } else { length });
        }
        (numbers::ftruncate, _) => return (0, 0),
        (numbers::pwrite64 | numbers::pwritev | numbers::pwritev2, _) if appends(call, fd) => {
            sys::status(fd).map_or(0, |status| status.stx_size)
        }
        (numbers::pwrite64 | numbers::pwritev | numbers::pwritev2, [_, _, _, start, ..]) if start as i64 >= 0 => {
            return (start, written);
        }
        (numbers::splice | numbers::copy_file_range, [_, _, _, end, ..]) if end != 0 => get_user(end).unwrap_or(0),
        _ => sys::lseek(fd, 0, SEEK_CUR).unwrap_or(0),
    };
    (end.saturating_sub(written), written)
}

/// The seconds beside `UTIME_NOW` and `UTIME_OMIT` mean nothing, and are often left unset.
pub fn set_times(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    if let Ok(Some(times)) = get_optional::<[[u64; 2]; 2]>(call.arguments[2]) {
        let is_special = |nanoseconds| [UTIME_NOW, UTIME_OMIT].map(|it| it as usize).contains(&(nanoseconds as usize));
        let times =
            times.map(|[seconds, nanoseconds]| [if is_special(nanoseconds) { 0 } else { seconds }, nanoseconds]);
        call.arguments[2] = checker.scratch.value(&times).unwrap_or(call.arguments[2]);
    }
    checker.replicate(call)
}
