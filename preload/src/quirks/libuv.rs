//! libuv's signal handler writes a pointer and the signal's number to a pipe, which the same process reads. The
//! kernel gets a token in the pointer's place, and each variant gets its own pointer back.

use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::general::O_NONBLOCK;
use mvx_abi::Call;
use mvx_abi::canonical::{Fault, Memory};
use mvx_abi::generated::numbers;

use crate::calls::{Key, Special};
use crate::memory::ProgramMemory;
use crate::signals::bit;
use crate::thread::Thread;

pub const MESSAGE_SIZE: u64 = 16;
/// No address has these upper bits.
const TOKEN: u64 = u64::from_be_bytes(*b"mvxp\0\0\0\0");

/// Remembers the two ends of what may be such a pipe.
pub fn note_pipe(thread: &Thread, call: &Call, [reader, writer]: [i32; 2]) {
    if call.spec.number == numbers::pipe2 && call.arguments[1] as u32 & O_NONBLOCK != 0 {
        thread.process.values.lock().set(Key::PipeReader(writer), reader as u64);
    }
}

/// Makes `call` with a token if it writes such a message.
#[cold]
pub fn write_message(thread: &mut Thread, call: &Call) -> Option<i64> {
    if call.spec.number != numbers::write {
        return None;
    }
    let process = thread.process;
    let [pointer, signal] = ProgramMemory.get::<[u64; 2]>(call.arguments[1]).ok()?;
    // The number is an `int`, and padding follows.
    let signal = signal & 0xffff_ffff;
    let is_in_handler =
        (1..=64).contains(&signal) && process.handled.load(Relaxed) & thread.signals.mask & bit(signal as u32) != 0;
    if !is_in_handler || ProgramMemory.read(pointer, 1).is_err() {
        return None;
    }
    let mut values = process.values.lock();
    let reader = values.get(Key::PipeReader(call.arguments[0] as i32))? as i32;
    let token = (TOKEN..).find(|token| values.get(Key::Message(*token)).is_none())?;
    let mut call = *call;
    call.arguments[1] = thread.scratch.value(&[token, signal]).ok()?;
    values.set(Key::Message(token), pointer);
    drop(values);
    if process.descriptors.special(reader).is_none() {
        process.descriptors.set_special(reader, Special::Messages);
    }
    let result = thread.replicate(&call);
    if result < 0 {
        process.values.lock().remove(Key::Message(token));
    }
    Some(result)
}

/// Puts this variant's pointers into the `length` bytes just read from the pipe.
pub fn fix_messages(thread: &Thread, buffer: u64, length: u64) -> Result<(), Fault> {
    let mut values = thread.process.values.lock();
    for message in (buffer..).step_by(MESSAGE_SIZE as usize).take((length / MESSAGE_SIZE) as usize) {
        let key = Key::Message(ProgramMemory.get(message)?);
        if let Some(pointer) = values.get(key) {
            values.remove(key);
            ProgramMemory.put(message, &pointer)?;
        }
    }
    Ok(())
}
