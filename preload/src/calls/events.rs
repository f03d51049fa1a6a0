//! epoll, `pselect` and the clocks.

use linux_raw_sys::errno::EFAULT;
use mvx_abi::arch::Field;
use mvx_abi::generated::structs::EPOLL_EVENT;
use mvx_abi::{Arch, Call, Class};

use super::Key;
use crate::memory::ProgramMemory;
use crate::signals::state;
use crate::thread::Thread;
use crate::{arch, sys};

const DATA: &Field = EPOLL_EVENT.field("data");
const DATA_OFFSET: u64 = DATA.offset(Arch::NATIVE) as u64;

/// The kernel gets a token in the place of the program's data, which is often a pointer.
pub fn register(thread: &mut Thread, call: &mut Call) -> i64 {
    let [epoll, _, fd, event, ..] = call.arguments;
    let Ok(given) = ProgramMemory.get::<[u8; EPOLL_EVENT.size(Arch::NATIVE)]>(event) else {
        return thread.replicate(call);
    };
    let token = epoll << 32 | fd & 0xffff_ffff;
    call.arguments[3] = thread.scratch.bytes(&given).unwrap_or(0);
    let _ = ProgramMemory.put(call.arguments[3] + DATA_OFFSET, &token);
    let data = mvx_abi::canonical::read_field(Arch::NATIVE, DATA, &given);
    // A parallel thread may get the event before this one has the result.
    let before = thread.process.values.lock().get(Key::Epoll(token));
    if !thread.process.is_serial() {
        thread.process.values.lock().set(Key::Epoll(token), data);
    }
    let result = thread.replicate(call);
    thread.process.values.lock().set(Key::Epoll(token), before.filter(|_| result != 0).unwrap_or(data));
    result
}

pub fn wait(thread: &mut Thread, call: &Call) -> i64 {
    let result = thread.replicate(call);
    if result > 0 {
        let values = thread.process.values.lock();
        let events = (call.arguments[1] + DATA_OFFSET..).step_by(EPOLL_EVENT.size(Arch::NATIVE));
        let _ = events.take(result.min(call.arguments[2] as i32 as i64) as usize).try_for_each(|data| {
            let token: u64 = ProgramMemory.get(data)?;
            // Another process or program made the registration. Most store the descriptor.
            ProgramMemory.put(data, &values.get(Key::Epoll(token)).unwrap_or(token & 0xffff_ffff))
        });
    }
    result
}

/// `pselect6` takes its mask through a pair of a pointer and a size.
pub fn select(thread: &mut Thread, call: &mut Call) -> i64 {
    let Ok(pair) = ProgramMemory.get_optional::<[usize; 2]>(call.arguments[5]) else { return sys::error(EFAULT) };
    let [mask, size] = pair.unwrap_or_default().map(|word| word as u64);
    call.arguments[5] = mask;
    state::note_waiting_mask(thread, call);
    thread.replicate_with(call, Class::Input, |thread, call| {
        let (mut arguments, pair) = (call.arguments, [call.arguments[5], size]);
        arguments[5] = if mask == 0 { 0 } else { sys::address_of(&pair) };
        thread.execute_as(call, arguments)
    })
}

/// Answers from the real vDSO where it can.
#[inline]
pub fn read_clock(thread: &Thread, call: &Call) -> i64 {
    match arch::vdso_clock(call.arguments[0] as u32) {
        Some(time) => ProgramMemory.put(call.arguments[1], &time).map_or(sys::error(EFAULT), |()| 0),
        None => thread.execute(call),
    }
}
