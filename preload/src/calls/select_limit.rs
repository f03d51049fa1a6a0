//! The kernel reads no more of a `select`'s sets than its table of descriptors has places. So programs can pass the
//! limit on open files as `nfds`, with sets that are far shorter.

use alloc::vec;
use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::general::{__FD_SETSIZE, F_GETFD, POLLNVAL, pollfd};
use mvx_abi::generated::numbers;
use mvx_abi::{Call, Class};

use crate::exchange::Note;
use crate::sys::{self, address_of_mut};
use crate::thread::Thread;

/// How many descriptors one `ppoll` looks at.
const BATCH: usize = 256;

/// Lowers `nfds` to what the leader's kernel will use. That takes a record of its own.
#[inline]
pub fn apply(thread: &mut Thread, call: &mut Call) {
    if call.arguments[0] as i32 > __FD_SETSIZE as i32 {
        let asked = u64::from(call.arguments[0] as u32);
        let used = if thread.leads { used_count(thread, asked) } else { 0 };
        let question = Call { arguments: [asked, 0, 0, 0, 0, 0], ..*call };
        thread.check(&question, Class::Input);
        thread.leave(&question, 0);
        call.arguments[0] = thread.share(Note::Word, used).min(asked);
        thread.end_record();
    }
}

#[cold]
fn used_count(thread: &Thread, asked: u64) -> u64 {
    if sys::plain(numbers::fcntl, [asked - 1, F_GETFD.into()]).is_ok() {
        return asked;
    }
    // The table's size is a power of two.
    let mut size = u64::from(__FD_SETSIZE);
    while size < asked && !is_beyond_table(thread, size) {
        size *= 2;
    }
    // The shim's own descriptor may be all that has made the table grow.
    while size > __FD_SETSIZE.into() && (size / 2..size).step_by(BATCH).all(|first| are_unused(thread, first)) {
        size /= 2;
    }
    size
}

/// `select` rejects a closed descriptor within the table, and ignores one beyond it.
fn is_beyond_table(thread: &Thread, fd: u64) -> bool {
    let (mut set, mut no_wait) = (vec![0u64; fd as usize / 64 + 1], [0u64; 2]);
    set[fd as usize / 64] = 1 << (fd % 64);
    let arguments = [fd + 1, address_of_mut(&mut set[..]), 0, 0, address_of_mut(&mut no_wait), 0];
    sys::plain(numbers::fcntl, [fd, F_GETFD.into()]).is_err()
        && thread.block.filters.allow(numbers::pselect6, arguments)
        && sys::for_program(numbers::pselect6, arguments).is_ok()
}

/// Whether the program has none of the `BATCH` descriptors from `first` on.
fn are_unused(thread: &Thread, first: u64) -> bool {
    let (control, mut no_wait) = (thread.process.control.load(Relaxed), [0u64; 2]);
    let mut polls: [pollfd; BATCH] =
        core::array::from_fn(|index| pollfd { fd: first as i32 + index as i32, events: 0, revents: 0 });
    sys::for_program(numbers::ppoll, [address_of_mut(&mut polls), BATCH as u64, address_of_mut(&mut no_wait)]).is_ok()
        && polls.iter().all(|poll| poll.revents as u32 == POLLNVAL || poll.fd == control)
}
