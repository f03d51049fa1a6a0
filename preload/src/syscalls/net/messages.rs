//! Messages, which may carry descriptors from one process to another.

use linux_raw_sys::net::{SCM_RIGHTS, SOL_SOCKET};
use mvx_abi::arch::Field;
use mvx_abi::canonical::MAX_SEGMENTS;
use mvx_abi::generated::structs::{CMSGHDR, MMSGHDR, MSGHDR};
use mvx_abi::memory::{Memory, read_field};
use mvx_state::fd_table::FileKind;

use crate::arch::uaccess::ProgramMemory;
use crate::check::{Checker, Outcome};
use crate::monitor::OrFail;
use crate::output::destination;
use crate::prelude::*;
use crate::sys;
use crate::syscalls::fs::{huge_writes, proc_masking};
use crate::task::Process;

fn field(field: &Field, bytes: &[u8]) -> u64 {
    read_field(Arch::NATIVE, field, bytes)
}

/// The descriptors in the first `count` messages of `call`.
fn descriptors(memory: &ProgramMemory<'_>, call: &Call, count: usize) -> impl Iterator<Item = i32> {
    let headers = (call.arguments[1]..).step_by(MMSGHDR.size(Arch::NATIVE)).take(count.min(MAX_SEGMENTS));
    headers.map_while(|header| memory.read(header, MSGHDR.size(Arch::NATIVE)).ok()).flat_map(|header| {
        let length = field(const { MSGHDR.field("msg_controllen") }, header) as usize;
        let mut rest = memory.bytes(field(const { MSGHDR.field("msg_control") }, header), length);
        let items = core::iter::from_fn(move || {
            let [length, level, kind] = [0, 1, 2].map(|index| field(&CMSGHDR.fields[index], rest));
            let data = rest.get(CMSGHDR.size(Arch::NATIVE)..length as usize)?;
            rest = rest.get((length as usize).next_multiple_of(size_of::<usize>())..).unwrap_or_default();
            Some(if [level, kind] == [SOL_SOCKET, SCM_RIGHTS].map(u64::from) { data } else { &[] })
        });
        items.flat_map(|data| data.as_chunks().0).map(|number| i32::from_ne_bytes(*number))
    })
}

/// In the leader, for a descriptor that `call` sends or has received.
fn note_passing(process: &Process, call: &Call, fd: i32) {
    let is_channel = || destination::status(process, fd).is_some_and(|status| status.kind == FileKind::Channel);
    let stays_in_run = || destination::of(process, call.arguments[0] as i32, &[]).is_run();
    if process.settings.has_disputes != 0 && is_channel() && !stays_in_run() {
        destination::leave_run(process, fd, false);
    }
}

/// `sendmsg`, `recvmsg`, and their forms for several messages.
#[inline]
pub fn run(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let (is_single, memory) = ([numbers::sendmsg, numbers::recvmsg].contains(&call.spec.number), checker.memory());
    if call.spec.class == Class::Output {
        for fd in descriptors(&memory, call, if is_single { 1 } else { call.arguments[2] as u32 as usize }) {
            checker.process.descriptors.with_file(fd, |file| (file.is_private, file.is_read_only) = (false, false));
            checker.leads().then(|| note_passing(checker.process, call, fd));
        }
        return huge_writes::replicate(checker, call);
    }
    checker.replicate_with(call, call.spec.class, |kernel, call| {
        let result = kernel.execute(call);
        // A process outside the run may have opened a variant's map.
        for fd in
            descriptors(&memory, call, usize::try_from(result).map_or(0, |count| if is_single { 1 } else { count }))
        {
            let masked = sys::status(fd).and_then(|status| proc_masking::mask(fd, &status));
            masked.or_fail("take a descriptor that leads to a variant's memory");
            note_passing(kernel.process, call, fd);
        }
        result
    })
}

/// The kernel puts no limit on the messages of `recvmmsg`, but a record does. The call may give fewer than asked.
pub fn receive_many(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    call.arguments[2] = u64::from(call.arguments[2] as u32).min(MAX_SEGMENTS as u64);
    run(checker, call)
}
