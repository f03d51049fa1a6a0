//! libuv's signal handler writes a pointer and the signal's number to a pipe, which the same process reads. The
//! kernel gets a token in the pointer's place, and each variant gets its own pointer back.

use linux_raw_sys::general::O_NONBLOCK;
use mvx_state::fd_table::Special;
use mvx_state::signals::bit;

use crate::arch::uaccess::{get_user, put_user};
use crate::check::{Checker, Outcome};
use crate::prelude::*;
use crate::syscalls;
use crate::task::Key;

const MESSAGE_SIZE: u64 = 16;
/// No address has these upper bits.
const TOKEN: u64 = u64::from_be_bytes(*b"mvxp\0\0\0\0");

/// `mask` is the thread's signal mask.
pub fn on_call(checker: &mut Checker<'_>, mask: u64, call: &Call) -> Option<Outcome> {
    let ([first, second, length, ..], descriptors) = (call.arguments, &checker.process.descriptors);
    match call.spec.number {
        // It may be such a pipe.
        numbers::pipe2 if second as u32 & O_NONBLOCK != 0 => {
            Some(syscalls::fs::descriptors::make_pair(checker, call).inspect(|result| {
                let ends = get_user::<[i32; 2]>(first).ok().filter(|_| *result == 0);
                ends.into_iter().flatten().for_each(|fd| descriptors.set_special(fd, Special::Quirk));
            }))
        }
        _ if descriptors.special(first) != Some(Special::Quirk) => None,
        numbers::write if length == MESSAGE_SIZE => write_message(checker, mask, call),
        numbers::read => Some(read_messages(checker, call)),
        _ => None,
    }
}

/// Makes `call` with a token if it writes such a message.
fn write_message(checker: &mut Checker<'_>, mask: u64, call: &Call) -> Option<Outcome> {
    let ([pointer, signal], process) = (get_user::<[u64; 2]>(call.arguments[1]).ok()?, checker.process);
    // The number is an `int`, and padding follows.
    let signal = signal & 0xffff_ffff;
    let is_in_handler =
        (1..=64).contains(&signal) && process.signals.handled.load(Relaxed) & mask & bit(signal as u32) != 0;
    get_user::<u8>(pointer).ok().filter(|_| is_in_handler)?;
    let (mut values, mut call) = (process.values.lock(), *call);
    let token = (TOKEN..).find(|token| values.get(Key::Message(*token)).is_none())?;
    call.arguments[1] = checker.scratch.value(&[token, signal]).ok()?;
    values.set(Key::Message(token), pointer);
    drop(values);
    let outcome = checker.replicate(&call);
    if !matches!(outcome, Ok(0..)) {
        process.values.lock().remove(Key::Message(token));
    }
    Some(outcome)
}

/// Puts this variant's pointers into what is read from the pipe.
fn read_messages(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let ([_, buffer, room, ..], length) = (call.arguments, checked(checker.replicate(call)?)?);
    let mut values = checker.process.values.lock();
    for message in (buffer..).step_by(MESSAGE_SIZE as usize).take((length.min(room) / MESSAGE_SIZE) as usize) {
        let key = Key::Message(get_user(message)?);
        if let Some(pointer) = values.get(key) {
            values.remove(key);
            put_user(message, &pointer)?;
        }
    }
    Ok(length as i64)
}
