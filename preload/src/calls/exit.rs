//! The end of a thread or process, with what the kernel would do to its memory done while it still has the turn.

use core::sync::atomic::Ordering::*;

use linux_raw_sys::errno::{EINVAL, EPERM};
use linux_raw_sys::general::*;
use mvx_abi::Call;
use mvx_abi::canonical::{Fault, RESTART};
use mvx_abi::generated::numbers;
use mvx_abi::request::Request;
use mvx_abi::table::Handler;
use mvx_ring::pages::Phase;

use super::{futex, lock_order};
use crate::control;
use crate::memory::ProgramMemory;
use crate::signals::state;
use crate::sys::{self, Errno};
use crate::thread::Thread;

pub fn exit(thread: &mut Thread, call: &Call) -> i64 {
    thread.check(call, call.spec.class);
    if call.spec.handler == Handler::ExitProcess {
        lock_order::await_other_threads(thread);
    }
    state::hold_back(thread);
    let is_signal_due = thread.block.inbox.is_full();
    if thread.leave(call, if is_signal_due { RESTART } else { 0 }) != 0 {
        return RESTART;
    }
    let _ = abandon_robust_locks(thread);
    let _ = sys::plain(numbers::set_robust_list, [0, size_of::<RobustList>() as u64]);
    let (process, status) = (thread.process, call.arguments[0]);
    thread.end_record();
    if call.spec.handler == Handler::ExitProcess || process.live_threads.fetch_sub(1, AcqRel) == 1 {
        super::emulated_vfork::give_back();
        thread.release_shared_turn(false);
        process.channel.pages.status.set(Phase::Ended);
        thread.publish();
        sys::exit(status);
    }
    if let Ok(word) = ProgramMemory.futex_word(thread.clear_tid) {
        word.store(0, SeqCst);
        let _ = futex::wake(thread.clear_tid, 0);
    }
    thread.pages.status.set(Phase::InCall);
    if !process.is_serial() {
        thread.publish();
        control::tell(Request::ThreadExited, thread.pages.id);
    } else if thread.leads {
        thread.release_turn(false);
    } else {
        thread.release_shared_turn(false);
        thread.block.tid.store(0, Relaxed);
        thread.pass_baton();
    }
    loop {
        let _ = sys::plain(numbers::exit, [status]);
    }
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct RobustList {
    first: usize,
    word_offset: isize,
    pending: usize,
}

/// The kernel knows only a follower's real id, and would act too late in the leader.
fn abandon_robust_locks(thread: &Thread) -> Result<(), Fault> {
    let list: RobustList = ProgramMemory.get(thread.robust_list)?;
    // The lowest bit of a link marks a priority-inheriting lock.
    let entries = core::iter::successors(Some(list.first & !1), |entry| {
        Some(ProgramMemory.get::<usize>(*entry as u64).ok()? & !1)
    });
    for entry in entries
        .take_while(|entry| *entry as u64 != thread.robust_list)
        .take(ROBUST_LIST_LIMIT as usize)
        .chain([list.pending & !1])
    {
        let address = entry.wrapping_add_signed(list.word_offset) as u64;
        let abandon =
            |seen: u32| (seen & FUTEX_TID_MASK == thread.tid()).then_some(seen & FUTEX_WAITERS | FUTEX_OWNER_DIED);
        if ProgramMemory.futex_word(address)?.try_update(SeqCst, SeqCst, abandon).is_ok() {
            let _ = futex::wake(address, 0);
        }
    }
    Ok(())
}

/// `set_robust_list` and `get_robust_list`.
pub fn robust_list(thread: &mut Thread, call: &Call) -> Result<u64, Errno> {
    let [first, second, third, ..] = call.arguments;
    if call.spec.number == numbers::set_robust_list {
        // The kernel hears of it too, for a leader that is killed.
        if second != size_of::<RobustList>() as u64 {
            return Err(Errno(EINVAL));
        }
        sys::forward(call);
        thread.robust_list = first;
    } else if [0, thread.tid()].contains(&(first as u32)) {
        ProgramMemory.put(second, &(thread.robust_list as usize))?;
        ProgramMemory.put(third, &size_of::<RobustList>())?;
    } else {
        return Err(Errno(EPERM));
    }
    Ok(0)
}
