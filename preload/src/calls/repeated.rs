//! The calls that followers repeat for themselves: ids, groups, capabilities, what guards secrets, and scheduling.

use linux_raw_sys::general::_LINUX_CAPABILITY_VERSION_3;
use mvx_abi::Call;
use mvx_abi::canonical::Memory;
use mvx_abi::generated::numbers;
use mvx_abi::table::{TABLE, positions};
use mvx_ring::scheduling::Change;

use crate::memory::ProgramMemory;
use crate::sys::{self, address_of};
use crate::thread::Thread;

/// The id that owns nothing.
const NOBODY: u64 = 65534;
/// How many words of a `Change` come before the bytes that its call reads.
const HEAD: usize = 5;

/// In a follower, after the leader has succeeded.
#[cold]
pub fn repeat(thread: &mut Thread, call: &Call) {
    let mut own = *call;
    let header = ProgramMemory.get::<u32>(call.arguments[0]).map(|version| [version, 0]);
    if let Some(position) = thread_position(call) {
        return schedule(thread, own, position);
    } else if let (numbers::capset, Ok(header)) = (call.spec.number, &header) {
        // It names the thread by the leader's id.
        own.arguments[0] = address_of(header);
    }
    // One that may lead was started as its leader was, and the gate would take any other call for a hijack.
    if sys::forward(&own) < 0 && call.spec.is_gated && thread.process.settings.may_lead == 0 {
        drop_all();
    }
}

/// For a follower that was started with other privileges than its leader, and so cannot take the same steps.
fn drop_all() {
    if sys::plain(numbers::geteuid, []) == Ok(0) || sys::plain(numbers::getuid, []) == Ok(0) {
        become_user(NOBODY, NOBODY);
    }
    let (header, none) = ([_LINUX_CAPABILITY_VERSION_3, 0], [0u32; 6]);
    let _ = sys::for_program(numbers::capset, [address_of(&header), address_of(&none)]);
}

/// At the start of a program. A daemon that runs as root may follow a leader that does not.
pub fn take_leaders_ids(thread: &Thread, user: u64, group: u64) {
    let is_apart = !thread.leads && thread.process.settings.may_lead == 0;
    if is_apart && user != 0 && sys::plain(numbers::geteuid, []) == Ok(0) {
        become_user(user, group);
    }
}

fn become_user(user: u64, group: u64) {
    let _ = sys::plain(numbers::setgroups, [0]);
    let _ = sys::plain(numbers::setresgid, [group; 3]);
    let _ = sys::plain(numbers::setresuid, [user; 3]);
}

/// Which argument names the thread, if `call` changes one's scheduling.
fn thread_position(call: &Call) -> Option<usize> {
    call.spec.arguments.iter().position(|argument| matches!(argument.name, "pid" | "who"))
}

fn schedule(thread: &mut Thread, mut call: Call, position: usize) {
    let mut target = core::mem::take(&mut call.arguments[position]) as u32;
    if position == 1 {
        let one_thread = u64::from(call.spec.number == numbers::ioprio_set);
        // Of a group or a user, only the caller's own is known to be in the run.
        if core::mem::replace(&mut call.arguments[0], one_thread) as u32 != one_thread as u32 && target != 0 {
            return;
        }
    }
    target = if target == 0 { thread.tid() } else { target };
    let mut change: Change = [0; _];
    let room: &mut [u8] = bytemuck::cast_slice_mut(&mut change[HEAD..]);
    if call.spec.number == numbers::sched_setaffinity {
        call.arguments[1] = u64::from(call.arguments[1] as u32).min(room.len() as u64);
    }
    for position in positions(call.spec.pointers) {
        let bytes = ProgramMemory.view(call.arguments[position], room.len());
        room[..bytes.len()].copy_from_slice(bytes);
    }
    change[0] = call.line as u64;
    change[1..HEAD].copy_from_slice(&call.arguments[..HEAD - 1]);
    if target == thread.tid() { apply(&change) } else { thread.process.variant.scheduling.add(target, change) }
}

fn apply(change: &Change) {
    let Some(spec) = TABLE.get(change[0] as usize).filter(|spec| spec.is_repeated && !spec.is_gated) else { return };
    let mut arguments = [change[1], change[2], change[3], change[4]];
    positions(spec.pointers).for_each(|position| arguments[position] = address_of(&change[HEAD..]));
    // On another host the processors or the limits may differ.
    let _ = sys::for_program(spec.number, arguments);
}

/// In a follower, makes the changes that others have left for this thread.
#[inline]
pub fn take_changes(thread: &mut Thread) {
    let changes = &thread.process.variant.scheduling;
    if core::mem::replace(&mut thread.scheduling_seen, changes.count()) != thread.scheduling_seen {
        changes.take(thread.tid()).for_each(|change| apply(&change));
    }
}
