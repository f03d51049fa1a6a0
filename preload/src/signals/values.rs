//! The `sigval` that comes with a timer's or a queued signal. It is often a pointer, so each variant keeps its own.

use core::sync::atomic::{AtomicU32, Ordering::*};

use bytemuck::Zeroable;
use linux_raw_sys::errno::{EFAULT, ENOSYS};
use linux_raw_sys::general::*;
use mvx_abi::Call;
use mvx_abi::canonical::Fault;
use mvx_abi::control::{OWN_SIGNAL, RELAYED_CODE};
use mvx_abi::table::kinds::Kind;

use super::{RESERVED, SignalInfo, bit};
use crate::calls::Key;
use crate::memory::ProgramMemory;
use crate::sys;
use crate::thread::Thread;

/// Swaps the leader's value for this variant's.
pub(super) fn own(thread: &Thread, info: SignalInfo) -> SignalInfo {
    SignalInfo { value: own_value(thread, info.code, info.sender, info.value), code: own_code(info.code), ..info }
}

fn own_code(code: i32) -> i32 {
    if code == RELAYED_CODE { SI_USER as i32 } else { code }
}

fn own_value(thread: &Thread, code: i32, timer: u32, value: u64) -> u64 {
    match code {
        SI_TIMER => thread.process.values.lock().get(Key::Timer(timer)).unwrap_or(value),
        SI_MESGQ => thread.process.values.lock().get(Key::Queue(value as u32)).unwrap_or(value),
        ..0 => {
            let [token, own] = slot(thread, value >> 32);
            if token.load(Acquire) == value >> 32 && value >> 32 != 0 { own.load(Relaxed) } else { value }
        }
        _ => value,
    }
}

fn slot(thread: &Thread, token: u64) -> &'static [core::sync::atomic::AtomicU64; 2] {
    let slots = &thread.process.variant.signal_values;
    &slots[token as usize % slots.len()]
}

/// Makes `call` with mvx's own signal taken out of the set at `position`, so that the program cannot wait for that.
pub fn without_own_signal(thread: &Thread, call: &Call, position: usize) -> i64 {
    let mut arguments = call.arguments;
    let set = ProgramMemory.get::<u64>(arguments[position]).map(|set| set & !bit(OWN_SIGNAL));
    arguments[position] = set.as_ref().map_or(arguments[position], sys::address_of);
    thread.execute_as(call, arguments)
}

/// `rt_sigpending`.
pub fn pending(thread: &Thread, call: &Call) -> i64 {
    let result = thread.execute(call);
    if let (0, 8, Ok(set)) = (result, call.arguments[1], ProgramMemory.get::<u64>(call.arguments[0])) {
        let _ = ProgramMemory.put(call.arguments[0], &(set | thread.block.inbox.deferred.load(Relaxed)));
    }
    result
}

fn wait_in_leader(thread: &Thread, call: &Call) -> i64 {
    let (set, pid) = (ProgramMemory.get(call.arguments[0]).unwrap_or(0), thread.process.pid.load(Relaxed));
    let reserved = || {
        let info = thread.block.inbox.take_reserved(set, pid)?;
        thread.block.interrupt.store(thread.block.inbox.is_full(), Relaxed);
        Some(ProgramMemory.put_optional(call.arguments[1], &info).map_or(sys::error(EFAULT), |()| info.signal.into()))
    };
    reserved().unwrap_or_else(|| match without_own_signal(thread, call, 0) {
        error @ ..0 => reserved().unwrap_or(error),
        signal => signal,
    })
}

/// `rt_sigtimedwait`.
pub fn wait(thread: &mut Thread, call: &Call) -> i64 {
    let result = thread.replicate_with(call, call.spec.class, wait_in_leader);
    // The handler has blocked the others, if it took this one.
    thread.signals.is_mask_stale |= result > 0 && RESERVED & bit(result as u32) != 0;
    if let (1.., Ok(Some(info))) = (result, ProgramMemory.get_optional(call.arguments[1])) {
        let _ = ProgramMemory.put(call.arguments[1], &own(thread, info).native());
    }
    result
}

/// `waitid`.
pub fn wait_for_child(thread: &mut Thread, call: &Call) -> i64 {
    let result = thread.replicate(call);
    if let (0, Ok(Some(info))) = (result, ProgramMemory.get_optional::<SignalInfo>(call.arguments[2])) {
        let _ = ProgramMemory.put(call.arguments[2], &info.native());
    }
    result
}

/// Gives the `length` bytes just read from a signalfd this variant's values.
pub fn fix_records(thread: &Thread, buffer: u64, length: u64) -> Result<(), Fault> {
    const CODE: u64 = 8;
    const TIMER: u64 = 24;
    const INT: u64 = 44;
    const POINTER: u64 = 48;
    (buffer..buffer + length).step_by(128).try_for_each(|record| {
        let memory = ProgramMemory;
        let value =
            own_value(thread, memory.get(record + CODE)?, memory.get(record + TIMER)?, memory.get(record + POINTER)?);
        memory.put(record + CODE, &own_code(memory.get(record + CODE)?))?;
        memory.put(record + INT, &(value as u32))?;
        memory.put(record + POINTER, &value)
    })
}

/// `sigqueue` and its kin. The kernel gets the value's `int`, which is compared unless the signal stays in this
/// process, beside a token for the whole.
pub fn queue(thread: &mut Thread, call: &mut Call) -> i64 {
    static SENT: AtomicU32 = AtomicU32::new(0);
    let position = call.spec.pointers.trailing_zeros() as usize;
    let Ok(Some(given)) = ProgramMemory.get_optional(call.arguments[position]) else {
        return thread.replicate(call);
    };
    let given = SignalInfo::from_native(given);
    let pid = thread.process.pid.load(Relaxed);
    let token = u64::from(pid.wrapping_mul(0x9e37_79b1).wrapping_add(SENT.fetch_add(1, Relaxed)) | 1 << 31);
    let [known_token, own] = slot(thread, token);
    own.store(given.value, Relaxed);
    known_token.store(token, Release);

    let stays = matches!(call.spec.arguments[0].kind, Kind::Int) && call.arguments[0] as u32 == pid;
    let value = token << 32 | if stays { 0 } else { given.value & 0xffff_ffff };
    let Ok(sent) = thread.scratch.value(&SignalInfo { value, padding: 0, rest: Zeroable::zeroed(), ..given }) else {
        return sys::error(EFAULT);
    };
    call.arguments[position] = sent;
    thread.replicate(call)
}

/// The start of the kernel's `sigevent`.
#[derive(Clone, Copy, bytemuck::Pod, Zeroable)]
#[repr(C)]
struct Event {
    value: usize,
    signal: u32,
    kind: u32,
    thread: u32,
    rest: [u32; 13 - size_of::<usize>() / 4],
}

/// `timer_create` and `mq_notify`.
pub fn register_event(thread: &mut Thread, call: &mut Call) -> i64 {
    let is_timer = call.spec.written != 0;
    let Ok(Some(given)) = ProgramMemory.get_optional::<Event>(call.arguments[1]) else { return thread.replicate(call) };
    if given.kind == SIGEV_THREAD && !is_timer {
        // The kernel would copy the program's pointers to a netlink socket.
        return sys::error(ENOSYS);
    }
    let event = Event {
        value: if is_timer { 0 } else { call.arguments[0] as u32 as usize },
        signal: if given.kind == SIGEV_NONE { 0 } else { given.signal },
        kind: given.kind,
        thread: if given.kind & SIGEV_THREAD_ID == 0 { 0 } else { given.thread },
        rest: Zeroable::zeroed(),
    };
    call.arguments[1] = thread.scratch.value(&event).unwrap_or(1);
    let result = thread.replicate(call);
    if result == 0 {
        let key = match is_timer {
            true => Key::Timer(ProgramMemory.get(call.arguments[2]).unwrap_or(0)),
            false => Key::Queue(event.value as u32),
        };
        thread.process.values.lock().set(key, given.value as u64);
    }
    result
}
