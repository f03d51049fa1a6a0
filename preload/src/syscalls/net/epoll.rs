//! epoll. The kernel gets a token in the place of the program's data, which is often a pointer.

use mvx_abi::arch::Field;
use mvx_abi::generated::structs::EPOLL_EVENT;
use mvx_abi::memory::read_field;

use crate::arch::uaccess::{get_user, put_user};
use crate::check::{Checker, Outcome};
use crate::prelude::*;
use crate::task::Key;

const DATA: &Field = EPOLL_EVENT.field("data");
const DATA_OFFSET: u64 = DATA.offset(Arch::NATIVE) as u64;

pub fn register(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    let ([epoll, _, fd, event, ..], process) = (call.arguments, checker.process);
    let Ok(given) = get_user::<[u8; EPOLL_EVENT.size(Arch::NATIVE)]>(event) else { return checker.replicate(call) };
    let (token, data) = (epoll << 32 | fd & 0xffff_ffff, read_field(Arch::NATIVE, DATA, &given));
    call.arguments[3] = checker.scratch.bytes(&given)?;
    put_user(call.arguments[3] + DATA_OFFSET, &token)?;
    // A parallel thread may get the event before this one has the result.
    let before = process.values.lock().get(Key::Epoll(token));
    if !process.is_serial() {
        process.values.lock().set(Key::Epoll(token), data);
    }
    let result = checker.replicate(call)?;
    process.values.lock().set(Key::Epoll(token), before.filter(|_| result != 0).unwrap_or(data));
    if result == 0 {
        process.descriptors.with(|table| table.get_or_add(epoll as i32).map(|file| file.is_epoll = true));
    }
    Ok(result)
}

pub fn wait(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let result = checker.replicate(call)?;
    if result > 0 {
        let values = checker.process.values.lock();
        let events = (call.arguments[1] + DATA_OFFSET..).step_by(EPOLL_EVENT.size(Arch::NATIVE));
        let _ = events.take(result.min(call.arguments[2] as i32 as i64) as usize).try_for_each(|data| {
            let token: u64 = get_user(data)?;
            // Another process made the registration. Most store the descriptor.
            put_user(data, &values.get(Key::Epoll(token)).unwrap_or(token & 0xffff_ffff))
        });
    }
    Ok(result)
}
