//! `pselect6`. The kernel reads no more of its sets than its table of descriptors has places, so programs can pass
//! the limit on open files as `nfds`, with sets that are far shorter.

use linux_raw_sys::general::{__FD_SETSIZE, POLLNVAL};
use mvx_state::signals::SignalMask;

use crate::arch::uaccess::{address_of, get_optional};
use crate::check::{Checker, Outcome};
use crate::prelude::*;
use crate::sys;
use crate::task::{Process, Thread};

/// How many descriptors one `ppoll` looks at.
const BATCH: usize = 256;

pub fn select(checker: &mut Checker<'_>, signal_mask: &mut SignalMask, call: &mut Call) -> Outcome {
    if call.arguments[0] as i32 > __FD_SETSIZE as i32 {
        let asked = u64::from(call.arguments[0] as u32);
        let used = if checker.leads() { used_count(checker.thread, asked) } else { 0 };
        call.arguments[0] =
            checker.share_before(&Call { arguments: [asked, 0, 0, 0, 0, 0], ..*call }, used)?.min(asked);
    }
    // The mask comes through a pair of a pointer and a size.
    let [mask, size] = get_optional::<[usize; 2]>(call.arguments[5])?.unwrap_or_default().map(|word| word as u64);
    (call.arguments[5], signal_mask.waiting) = (mask, get_optional(mask).ok().flatten());
    checker.replicate_with(call, Class::Input, |kernel, call| {
        let (mut arguments, pair) = (call.arguments, [call.arguments[5], size]);
        arguments[5] = if mask == 0 { 0 } else { address_of(&pair) };
        kernel.execute_with(call, arguments)
    })
}

/// What the leader's kernel will use of `asked`.
#[cold]
fn used_count(thread: &Thread, asked: u64) -> u64 {
    if sys::fd_flags(asked as i32 - 1).is_ok() {
        return asked;
    }
    // The table's size is a power of two.
    let mut size = u64::from(__FD_SETSIZE);
    while size < asked && !is_beyond_table(thread, size) {
        size *= 2;
    }
    // The shim's own descriptor may be all that has made the table grow.
    while size > __FD_SETSIZE.into() && (size / 2..size).step_by(BATCH).all(|first| are_unused(thread.process(), first))
    {
        size /= 2;
    }
    size
}

/// `select` rejects a closed descriptor within the table, and ignores one beyond it.
fn is_beyond_table(thread: &Thread, fd: u64) -> bool {
    let mut set = alloc::vec![0u64; fd as usize / 64 + 1];
    set[fd as usize / 64] = 1 << (fd % 64);
    sys::fd_flags(fd as i32).is_err()
        && thread.filters.allow(numbers::pselect6, [fd + 1, address_of(&*set), 0, 0, address_of(&fd), 0])
        && sys::select_now(fd + 1, &mut set).is_ok()
}

/// Whether the program has none of the `BATCH` descriptors from `first` on.
fn are_unused(process: &Process, first: u64) -> bool {
    let mut polls: [_; BATCH] = core::array::from_fn(|index| [first as i32 + index as i32, 0]);
    let is_unused =
        |[fd, events]: &[i32; 2]| *events as u32 >> 16 == POLLNVAL || *fd == process.monitor_socket.load(Relaxed);
    sys::poll(&mut polls, false).is_ok() && polls.iter().all(is_unused)
}
