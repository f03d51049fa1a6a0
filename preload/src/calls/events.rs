//! epoll, `pselect` and the clocks.

use linux_raw_sys::errno::EFAULT;
use linux_raw_sys::general::*;
use mvx_abi::arch::Field;
use mvx_abi::canonical::Fault;
use mvx_abi::generated::numbers;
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
    let Ok(pair) = ProgramMemory.get_optional::<[u64; 2]>(call.arguments[5]) else { return sys::error(EFAULT) };
    let [mask, size] = pair.unwrap_or_default();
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
    let [first, second, ..] = call.arguments;
    let answer: Option<Result<i64, Fault>> = match call.spec.number {
        numbers::clock_gettime => {
            arch::vdso_clock(first as u32).map(|time| ProgramMemory.put(second, &time).map(|()| 0))
        }
        numbers::gettimeofday if second == 0 => arch::vdso_clock(CLOCK_REALTIME).map(|[seconds, nanoseconds]| {
            ProgramMemory.put_optional(first, &[seconds, nanoseconds / 1000]).map(|()| 0)
        }),
        numbers::time => arch::vdso_clock(CLOCK_REALTIME_COARSE)
            .map(|[seconds, _]| ProgramMemory.put_optional(first, &seconds).map(|()| seconds)),
        _ => None,
    };
    answer.map_or_else(|| thread.execute(call), |answer| answer.unwrap_or(sys::error(EFAULT)))
}
