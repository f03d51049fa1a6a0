//! Messages that may carry descriptors from one process to another.

use linux_raw_sys::net::{SCM_RIGHTS, SOL_SOCKET};
use mvx_abi::arch::Field;
use mvx_abi::canonical::{MAX_SEGMENTS, Memory, read_field};
use mvx_abi::generated::numbers;
use mvx_abi::generated::structs::{CMSGHDR, MMSGHDR, MSGHDR};
use mvx_abi::{Arch, Call, Class};

use crate::control::OrFail;
use crate::guard;
use crate::memory::ProgramMemory;
use crate::sys;
use crate::thread::Thread;

fn field(field: &Field, bytes: &[u8]) -> u64 {
    read_field(Arch::NATIVE, field, bytes)
}

/// The descriptors in the first `count` messages of `call`.
fn descriptors(call: &Call, count: usize) -> impl Iterator<Item = i32> {
    let headers = (call.arguments[1]..).step_by(MMSGHDR.size(Arch::NATIVE)).take(count.min(MAX_SEGMENTS));
    headers.map_while(|header| ProgramMemory.read(header, MSGHDR.size(Arch::NATIVE)).ok()).flat_map(|header| {
        let length = field(const { MSGHDR.field("msg_controllen") }, header) as usize;
        let mut rest = ProgramMemory.view(field(const { MSGHDR.field("msg_control") }, header), length);
        let items = core::iter::from_fn(move || {
            let [length, level, kind] = [0, 1, 2].map(|index| field(&CMSGHDR.fields[index], rest));
            let data = rest.get(CMSGHDR.size(Arch::NATIVE)..length as usize)?;
            rest = rest.get((length as usize).next_multiple_of(size_of::<usize>())..).unwrap_or_default();
            Some(if [level, kind] == [SOL_SOCKET, SCM_RIGHTS].map(u64::from) { data } else { &[] })
        });
        items.flat_map(|data| data.as_chunks().0).map(|number| i32::from_ne_bytes(*number))
    })
}

/// `sendmsg`, `recvmsg`, and their forms for several messages.
#[inline]
pub fn run(thread: &mut Thread, call: &Call) -> i64 {
    let is_single = [numbers::sendmsg, numbers::recvmsg].contains(&call.spec.number);
    if call.spec.class == Class::Output {
        descriptors(call, if is_single { 1 } else { call.arguments[2] as u32 as usize })
            .for_each(|fd| thread.process.descriptors.note_passed(fd));
        return thread.replicate(call);
    }
    thread.replicate_with(call, call.spec.class, |thread, call| {
        let result = thread.execute(call);
        // A process outside the run may have opened a variant's map.
        for fd in descriptors(
            call,
            if result < 0 {
                0
            } else if is_single {
                1
            } else {
                result as usize
            },
        ) {
            let masked = sys::status(fd).and_then(|status| guard::files::mask(thread.pages.id, fd, &status));
            masked.or_fail("take a descriptor that leads to a variant's memory");
        }
        result
    })
}
