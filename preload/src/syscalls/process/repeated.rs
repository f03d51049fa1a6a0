//! The calls that followers repeat for themselves: ids, groups, capabilities, `mlock` and the like, and scheduling.

use linux_raw_sys::general::_LINUX_CAPABILITY_VERSION_3;
use mvx_abi::request::Request;
use mvx_abi::table::TABLE;
use mvx_ring::scheduling::Change;

use crate::arch::uaccess::get_user;
use crate::mm::Scratch;
use crate::prelude::*;
use crate::task::Thread;
use crate::{monitor, sys};

/// The id that owns nothing.
const NOBODY: u64 = 65534;
/// How many words of a `Change` come before the bytes that its call reads.
const HEAD: usize = 5;

/// In a follower. `seen` counts the changes that others have left for this thread.
#[inline]
pub(in crate::syscalls) fn after_call(thread: &Thread, scratch: &Scratch, seen: &mut u32, call: &Call, result: i64) {
    let changes = &thread.process().variant.scheduling;
    if core::mem::replace(seen, changes.count()) != *seen {
        changes.take(thread.tid()).for_each(|change| apply(scratch, &change));
    }
    if call.spec.is_repeated && result >= 0 {
        repeat(thread, scratch, *call);
    } else if result == 0 && [numbers::unshare, numbers::setns].contains(&call.spec.number) {
        monitor::notify(Request::Unconfined);
    }
}

#[cold]
fn repeat(thread: &Thread, scratch: &Scratch, mut call: Call) {
    if let Some(position) = call.spec.arguments.iter().position(|argument| matches!(argument.name, "pid" | "who")) {
        return schedule(thread, scratch, call, position);
    } else if call.spec.number == numbers::capset {
        // Its header names the thread by the leader's id.
        call.arguments[0] =
            get_user::<u32>(call.arguments[0]).and_then(|version| scratch.value(&[version, 0])).unwrap_or(0);
    }
    // One that may lead was started as its leader was, and the gate would take any other call for a hijack.
    if sys::program::forward(&call).is_err() && call.spec.is_gated && thread.process().settings.may_lead == 0 {
        // This one was started with other privileges than its leader, and so cannot take the same steps.
        if sys::geteuid() == Ok(0) || sys::getuid() == Ok(0) {
            become_user(NOBODY, NOBODY);
        }
        let _ = sys::capset(&mut [_LINUX_CAPABILITY_VERSION_3, 0], &[0; 6]);
    }
}

pub fn become_user(user: u64, group: u64) {
    let _ = (sys::clear_groups(), sys::setresgid(group), sys::setresuid(user));
}

/// The argument at `position` names the thread whose scheduling changes.
fn schedule(thread: &Thread, scratch: &Scratch, mut call: Call, position: usize) {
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
        let bytes = scratch.memory().bytes(call.arguments[position], room.len());
        room[..bytes.len()].copy_from_slice(bytes);
    }
    change[0] = call.line as u64;
    change[1..HEAD].copy_from_slice(&call.arguments[..HEAD - 1]);
    if target == thread.tid() {
        apply(scratch, &change)
    } else {
        thread.process().variant.scheduling.add(target, change)
    }
}

fn apply(scratch: &Scratch, change: &Change) {
    let line = change[0] as usize;
    if let Some(spec) = TABLE.get(line).filter(|spec| spec.is_repeated && !spec.is_gated) {
        let mut arguments = [change[1], change[2], change[3], change[4], 0, 0];
        let bytes = scratch.bytes(bytemuck::cast_slice(&change[HEAD..])).unwrap_or(0);
        positions(spec.pointers).for_each(|position| arguments[position] = bytes);
        // On another host the processors or the limits may differ.
        let _ = sys::program::forward_with(&Call::event(line, 0), arguments);
    }
}
