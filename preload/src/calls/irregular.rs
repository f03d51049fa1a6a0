//! Calls whose arguments or result need a small correction before they are regular.

use linux_raw_sys::errno::EINVAL;
use linux_raw_sys::general::*;
use mvx_abi::canonical::{MAX_SEGMENTS, Memory, read_field};
use mvx_abi::generated::constants::{IP_MSFILTER, IPC_STAT};
use mvx_abi::generated::numbers;
use mvx_abi::generated::structs::{GROUP_FILTER_REQUEST, IP_FILTER_REQUEST, SEMID_DS};
use mvx_abi::{Arch, Call, Class};

use crate::exchange::Note;
use crate::memory::ProgramMemory;
use crate::sys;
use crate::thread::Thread;

/// The core stands between the program and the parent that it would have had.
pub fn parent_id(thread: &Thread, call: &Call) -> i64 {
    let settings = thread.process.settings;
    match thread.execute(call) {
        parent if parent == settings.core_pid.into() => settings.bare_parent.into(),
        parent => parent,
    }
}

/// Later programs keep their address randomization, and gain no executable memory.
pub fn personality(thread: &mut Thread, call: &mut Call) -> i64 {
    const WEAKENING: u64 = 0x004_0000 | 0x020_0000 | 0x040_0000 | 0x010_0000;
    if call.arguments[0] as u32 != u32::MAX {
        call.arguments[0] &= !WEAKENING;
    }
    thread.replicate(call)
}

/// The header's version says how many sets follow.
pub fn capabilities(thread: &mut Thread, call: &mut Call) -> i64 {
    call.arguments[2] = match ProgramMemory.get(call.arguments[0]) {
        Ok(_LINUX_CAPABILITY_VERSION_1) => 1,
        Ok(_LINUX_CAPABILITY_VERSION_2 | _LINUX_CAPABILITY_VERSION_3) => 2,
        _ => 0,
    };
    thread.replicate(call)
}

/// `GETALL` and `SETALL`: only the leader can ask how many semaphores there are, which takes a call of its own.
pub fn all_semaphores(thread: &mut Thread, call: &mut Call) -> i64 {
    let mut status = [0u8; SEMID_DS.size(Arch::NATIVE)];
    if thread.leads {
        let command = IPC_STAT.on(Arch::NATIVE) as u64;
        let _ = sys::for_program(numbers::semctl, [call.arguments[0], 0, command, sys::address_of_mut(&mut status)]);
    }
    thread.check(call, Class::Input);
    thread.leave(call, 0);
    call.arguments[4] =
        thread.share(Note::Word, read_field(Arch::NATIVE, const { SEMID_DS.field("sem_nsems") }, &status));
    thread.end_record();
    thread.replicate(call)
}

/// The seconds beside `UTIME_NOW` and `UTIME_OMIT` mean nothing, and are often left unset.
pub fn set_times(thread: &mut Thread, call: &mut Call) -> i64 {
    if let Ok(Some(times)) = ProgramMemory.get_optional::<[[u64; 2]; 2]>(call.arguments[2]) {
        let is_special = |nanoseconds| [UTIME_NOW, UTIME_OMIT].map(|it| it as usize).contains(&(nanoseconds as usize));
        let times =
            times.map(|[seconds, nanoseconds]| [if is_special(nanoseconds) { 0 } else { seconds }, nanoseconds]);
        call.arguments[2] = thread.scratch.value(&times).unwrap_or(call.arguments[2]);
    }
    thread.replicate(call)
}

pub fn take_terminal(thread: &mut Thread, call: &mut Call) -> i64 {
    call.arguments[2] = u64::from(call.arguments[2] as u32 == 1);
    thread.replicate(call)
}

/// The kernel puts no limit on the messages of `recvmmsg`, but a record does. The call may give fewer than asked.
pub fn receive_many(thread: &mut Thread, call: &mut Call) -> i64 {
    call.arguments[2] = u64::from(call.arguments[2] as u32).min(MAX_SEGMENTS as u64);
    super::passing::run(thread, call)
}

/// Reads a multicast filter. The kernel writes as many sources as the request asks for, whatever `optlen` says, so
/// a request for more than fit fails.
pub fn source_filter(thread: &mut Thread, call: &Call) -> i64 {
    let (layout, count, source_size) = match call.arguments[2] as u32 == IP_MSFILTER.on(Arch::NATIVE) as u32 {
        true => (IP_FILTER_REQUEST, const { IP_FILTER_REQUEST.field("sources") }, 4),
        false => (GROUP_FILTER_REQUEST, const { GROUP_FILTER_REQUEST.field("sources") }, 128),
    };
    thread.replicate_with(call, call.spec.class, |thread, call| {
        let size = layout.size(Arch::NATIVE);
        let needed = |request| size as u64 + source_size * read_field(Arch::NATIVE, count, request);
        match (ProgramMemory.read(call.arguments[3], size).map(needed), ProgramMemory.get::<u32>(call.arguments[4])) {
            (Ok(needed), Ok(room)) if needed > room.into() => sys::error(EINVAL),
            _ => thread.execute(call),
        }
    })
}
