//! musl's `sem_open` writes a `sem_t` from its stack to a new file, with whatever the unused part holds. That part is
//! cleared in every variant, and the write is then compared as any other.

use crate::arch::uaccess::put_user;
use crate::check::Checker;
use crate::prelude::*;

const SIZE: u64 = 32;
const USED: u64 = 12;

static HAS_OPENED: AtomicBool = AtomicBool::new(false);

/// Sees each call of a program into which the shim was injected.
#[inline]
pub(super) fn on_call(checker: &Checker<'_>, call: &Call) {
    let [_, buffer, length, ..] = call.arguments;
    if call.spec.number == numbers::openat {
        HAS_OPENED.store(checker.memory().path(buffer).starts_with(b"/dev/shm/tmp-"), Relaxed);
    } else if HAS_OPENED.load(Relaxed) && call.spec.number != numbers::fcntl {
        HAS_OPENED.store(false, Relaxed);
        if (call.spec.number, length) == (numbers::write, SIZE) {
            let _ = put_user(buffer.wrapping_add(USED), &[0u8; (SIZE - USED) as usize]);
        }
    }
}
