//! New threads and processes. Each starts in the shim, on a stack of its own, and is checked from its first step.
#![allow(unsafe_code)]

use alloc::boxed::Box;
use core::sync::atomic::Ordering::*;

use linux_raw_sys::errno::{EAGAIN, EINVAL};
use linux_raw_sys::general::*;
use mvx_abi::canonical::RESTART;
use mvx_abi::request::Request;
use mvx_abi::{Call, Class};

use super::emulated_vfork::{self, Loan};
use crate::arch::{self, CloneArguments};
use crate::channel::Channel;
use crate::control::{self, OrFail};
use crate::exchange::Note;
use crate::guard;
use crate::memory::ProgramMemory;
use crate::process::Process;
use crate::signals::{ThreadSignals, state};
use crate::space::SPACE;
use crate::sys::{self, Errno, Fd, raw};
use crate::thread::{Home, OwnedChannel, Thread};

/// What a child must know to finish its parent's call.
#[derive(Clone, Copy)]
pub struct Birth {
    flags: u32,
    child_tid: u64,
    parent: &'static Process,
    /// The core watches this socket to learn of a child that dies before it has spoken.
    lifeline: i32,
    loan: [u64; 2],
}

const THREAD: u32 = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
/// The shim does these itself, with the leader's ids.
const EMULATED: u32 = CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID;

fn is_supported(flags: u32) -> bool {
    match flags & (THREAD | CLONE_VFORK) & !CLONE_FS {
        0 | CLONE_VFORK => true,
        shared => shared == THREAD & !CLONE_FS || shared == CLONE_VM | CLONE_VFORK,
    }
}

pub fn clone(thread: &mut Thread, call: &Call) -> i64 {
    let flags = call.arguments[0] as u32;
    let is_thread = flags & CLONE_THREAD != 0;
    thread.check(call, Class::Critical);
    if !is_thread {
        guard::consent(thread, call);
    }
    state::hold_back(thread);
    if !is_thread && flags & CLONE_VM == 0 && thread.process.has_shared_memory.load(Relaxed) {
        thread.process.begin_sharing();
    }
    let needs_log = !is_thread || !thread.process.is_serial();
    let mut log = None;
    // The result so far is the id of the child's log.
    let plan = if !thread.leads {
        0
    } else if thread.block.inbox.is_full() {
        RESTART
    } else if !is_supported(flags) {
        control::warn(format_args!(
            "clone: refused, since only a thread may share its parent's descriptors or memory for good"
        ));
        sys::error(EINVAL)
    } else if needs_log {
        raw(open_log(thread, Request::OpenLog { is_thread })
            .map(|opened| log.insert(opened).0.pages.id.into())
            .or(Err(Errno(EAGAIN))))
    } else {
        0
    };
    let plan = thread.leave(call, plan);
    if plan < 0 {
        if !is_thread {
            guard::withdraw_consent(thread, call);
        }
        return plan;
    }
    // A vfork does not return before its child has made calls, which need the followers' children.
    if thread.leads {
        thread.publish();
    }
    if needs_log && !thread.leads {
        log = Some(open_log(thread, Request::JoinLog { id: plan as u32 }).or_fail("open a child's log"));
    }
    let arguments = CloneArguments::of(&call.arguments);
    let (channel, lifeline) = log.unzip();
    let lifeline = lifeline.as_ref().map_or(-1, Fd::number);
    let birth = Birth { flags, child_tid: arguments.child_tid, parent: thread.process, lifeline, loan: [0; 2] };
    let [result, pidfd] = match channel {
        Some(channel) if !is_thread => start_process(thread, birth, &arguments, channel),
        channel => [start_thread(thread, birth, &arguments, channel), 0],
    };
    if result > 0 && flags & (CLONE_PARENT_SETTID | CLONE_PIDFD) != 0 && !is_thread {
        let _ =
            ProgramMemory.put(arguments.parent_tid, &(if flags & CLONE_PIDFD == 0 { result } else { pidfd } as u32));
    }
    result
}

fn open_log(thread: &Thread, request: Request) -> Result<(OwnedChannel, Fd), Errno> {
    let mut answer = control::ask(request, thread.pages.id, None)?;
    let channel = Channel::map(answer.reply.value, thread.leads, answer.descriptors())?;
    Ok((OwnedChannel::new(channel), answer.line))
}

fn new_home(
    parent: &mut Thread,
    process: &'static Process,
    channel: Option<OwnedChannel>,
    (birth, stack): (Birth, u64),
) -> Result<Home, Errno> {
    let context = parent.context().for_child(stack);
    let keeps_stack = birth.flags & CLONE_THREAD == 0;
    let stack = if keeps_stack { parent.signals.stack } else { Default::default() };
    let signals = ThreadSignals { stack, is_mask_stale: true, ..parent.signals };
    Home::new(process, channel, |child| {
        child.block.filters.inherit(&parent.block.filters);
        *child.context() = context;
        (child.signals, child.birth) = (signals, Some(birth));
        child.clear_tid = if birth.flags & CLONE_CHILD_CLEARTID == 0 { 0 } else { birth.child_tid };
    })
}

fn start_thread(thread: &mut Thread, birth: Birth, arguments: &CloneArguments, channel: Option<OwnedChannel>) -> i64 {
    let process = thread.process;
    process.threads.lock().retain(|home| home.block.alive.load(Acquire) != 0);
    let flags = birth.flags & !EMULATED | CLONE_CHILD_CLEARTID;
    let home = new_home(thread, process, channel, (birth, arguments.stack));
    let start = |home: &Result<Home, Errno>| {
        // SAFETY: the home is new, and is kept until the kernel says that its thread is gone.
        sys::checked(unsafe {
            arch::clone(flags.into(), home.as_ref().map_err(|error| *error)?.block, 0, arguments.tls)
        })
    };
    let tid = if thread.leads { raw(start(&home)) } else { 0 };
    let tid = thread.share(Note::Outcome, tid);
    if tid > 0 && !thread.leads {
        start(&home).or_fail("start a follower's thread");
    }
    if let (1.., Ok(home)) = (tid, home) {
        let block = home.block;
        for (flag, address) in [(CLONE_PARENT_SETTID, arguments.parent_tid), (CLONE_CHILD_SETTID, arguments.child_tid)]
        {
            let _ = ProgramMemory.put_optional(if birth.flags & flag == 0 { 0 } else { address }, &(tid as u32));
        }
        block.tid.store(tid as u32, Relaxed);
        process.live_threads.fetch_add(1, AcqRel);
        process.orders_locks.store(!process.is_serial(), Relaxed);
        process.threads.lock().push(home);
        if thread.leads || !process.is_serial() {
            block.pass_baton();
        }
    }
    tid
}

/// Returns the leader's result, and its pidfd if one was asked for.
fn start_process(thread: &mut Thread, birth: Birth, arguments: &CloneArguments, channel: OwnedChannel) -> [i64; 2] {
    let borrows_memory = birth.flags & CLONE_VM != 0;
    let is_emulated = thread.process.settings.is_emulated != 0;
    // A follower's children are the core's, which reaps them and hears how they ended. qemu-user cannot do that.
    let adoption = if is_emulated { 0 } else { CLONE_PARENT };
    let flags = match thread.leads {
        true => birth.flags & !EMULATED,
        false => birth.flags & (CLONE_VM | CLONE_VFORK | CLONE_SETTLS) | adoption | SIGCHLD,
    };
    let loan = (is_emulated && borrows_memory).then(|| Loan::new(thread.context().stack_pointer()).or_fail("vfork"));
    let birth = Birth { loan: loan.as_ref().map_or([0; 2], Loan::terms), ..birth };
    let process = Box::into_raw(Box::new(thread.process.child(channel, borrows_memory)));
    let mut pidfd = 0i32;
    // SAFETY: the child has a copy of all this, or else has left it by exec or exit when the call returns.
    let result = unsafe {
        let result = new_home(thread, &*process, None, (birth, arguments.stack)).and_then(|home| {
            let block = home.block;
            (*process).threads.lock().push(home);
            let _unchanging = (!borrows_memory).then(|| (SPACE.lock(), thread.process.threads.lock()));
            sys::checked(arch::clone(flags.into(), block, sys::address_of_mut(&mut pidfd), arguments.tls))
        });
        drop(Box::from_raw(process));
        result
    };
    loan.into_iter().for_each(Loan::await_return);
    let outcome = thread.share(Note::Outcome, [raw(result), pidfd.into()]);
    if outcome[0] > 0 {
        result.or_fail("start a follower's child");
    }
    outcome
}

pub fn begin_child(thread: &mut Thread) {
    let Some(birth) = thread.birth.take() else { return };
    let call = Call::event(Call::START, 0);
    if birth.flags & CLONE_THREAD != 0 {
        thread.await_baton();
        if !thread.process.is_serial() {
            thread.check(&call, Class::Input);
        } else if thread.leads {
            thread.take_turn();
        }
        thread.leave(&call, 0);
        return thread.finish(Some(0));
    }
    if birth.flags & CLONE_VM == 0 {
        // SAFETY: the parent held these two locks across the fork. Its threads do not exist here, and this one has
        // left its stack.
        unsafe {
            SPACE.unlock_in_child();
            birth.parent.threads.unlock_in_child();
            drop(Box::from_raw(core::ptr::from_ref(birth.parent).cast_mut()));
        }
    }
    if birth.flags & CLONE_VM == 0 && !thread.process.is_serial() {
        super::lock_order::reset_clocks();
    }
    if thread.process.settings.is_emulated != 0 {
        emulated_vfork::borrow(birth.loan);
    }
    control::ask(Request::ProcessStarted, thread.pages.id, None).or_fail("announce a child");
    drop(Fd(birth.lifeline));
    thread.check(&call, Class::Input);
    thread.leave(&call, 0);
    let pid = thread.share(Note::Start, sys::real_pid());
    become_process(thread, pid);
    if birth.flags & CLONE_CHILD_SETTID != 0 {
        let _ = ProgramMemory.put(birth.child_tid, &pid);
    }
    thread.finish(Some(0));
}

/// Makes `thread` the only one of the process that the leader knows as `pid`.
pub fn become_process(thread: &mut Thread, pid: u32) {
    thread.process.pid.store(pid, Relaxed);
    thread.block.tid.store(pid, Relaxed);
    if thread.leads {
        thread.pages.log.turn.reset(pid);
    }
}
