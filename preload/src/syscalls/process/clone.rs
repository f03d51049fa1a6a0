//! New threads and processes. Each starts in the shim, on a stack of its own, and is checked from its first step.
#![allow(unsafe_code)]

use alloc::boxed::Box;

use linux_raw_sys::general::*;
use mvx_abi::request::Request;
use mvx_state::signals::AltStack;

use super::emulated_vfork::{self, EmulatedVfork};
use crate::arch::uaccess::{address_of, put_optional};
use crate::arch::{self, Context};
use crate::check::{CallError, Checker, Outcome};
use crate::log::{Log, Note};
use crate::mm::ADDRESS_SPACE;
use crate::monitor::{self, OrFail};
use crate::paging;
use crate::prelude::*;
use crate::sched::{self, turns};
use crate::signal::delivery;
use crate::sys::{self, Fd, Lock};
use crate::task::watched_files::WATCHED;
use crate::task::{Cloned, Process, Thread, ThreadAllocation, ThreadGroup, ThreadLocal, ThreadSignals};

const THREAD: u32 = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
/// The shim does these itself, with the leader's ids.
const EMULATED: u32 = CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID;

/// An emulator has no process that shares memory or descriptors.
fn is_supported(process: &Process, flags: u32) -> bool {
    match flags & (THREAD | CLONE_VFORK) & !CLONE_FS {
        shared if shared & CLONE_THREAD != 0 => shared == THREAD & !CLONE_FS,
        shared => !process.is_mixed() || [0, CLONE_VFORK, CLONE_VM | CLONE_VFORK].contains(&shared),
    }
}

/// The children that have this process's memory as their own, by the addresses of their groups.
static SHARERS: Lock<Vec<usize>> = Lock::new(Vec::new());

/// A child that is yet to be started.
struct Child {
    cloned: Cloned,
    parent_tid: u64,
    tls: u64,
    context: Context,
    signals: ThreadSignals,
}

impl Child {
    /// # Safety
    /// `group` outlives the thread.
    unsafe fn allocate(&self, parent: &Thread, group: &ThreadGroup, log: Arc<Log>) -> Result<ThreadAllocation, Errno> {
        let mut local = ThreadLocal { signals: self.signals, cloned: Some(self.cloned), ..ThreadLocal::default() };
        local.signals.mask.is_stale = true;
        local.exit.clear_tid = if self.cloned.flags & CLONE_CHILD_CLEARTID == 0 { 0 } else { self.cloned.child_tid };
        // SAFETY: the caller's promise.
        unsafe { ThreadAllocation::new(group, log, self.context, local) }.inspect(|it| {
            it.filters.set(parent.filters.chain());
            it.area.counter_traps.store(parent.area.counter_traps.load(Relaxed), Relaxed);
        })
    }
}

pub(in crate::syscalls) fn clone(
    checker: &mut Checker<'_>,
    context: &Context,
    signals: &mut ThreadSignals,
    call: &Call,
) -> Outcome {
    let ([flags, stack, parent_tid, fourth, fifth, _], process) = (call.arguments, checker.process);
    let (child_tid, tls) = if Arch::NATIVE == Arch::X86_64 { (fourth, fifth) } else { (fifth, fourth) };
    let (flags, is_thread, leads) = (flags as u32, flags as u32 & CLONE_THREAD != 0, checker.leads());
    checker.check(call, Class::Critical)?;
    checker.follower().filter(|_| !is_thread).inspect(|follower| follower.approve(call));
    let is_signal_due = delivery::hold_back(checker.thread, &mut signals.mask);
    let shares = flags & (CLONE_VM | CLONE_FILES) != 0 || process.has_shared_memory.load(Relaxed);
    if !is_thread && shares && flags & (CLONE_VM | CLONE_VFORK) != CLONE_VM | CLONE_VFORK {
        process.begin_sharing();
    }
    let (needs_log, mut log) = (!is_thread || !process.is_serial(), None);
    let open_log = |request| {
        let mut reply = monitor::request(request, None)?;
        let log = Log::map(reply.value, leads, &process.settings, &mut reply)?;
        // The lowest free number is for the program's pidfd.
        let above = || sys::without_soft_limit(|| Fd::new(sys::dup_cloexec(reply.socket.0, reply.socket.0 as u64 + 1)));
        let moved = (flags & (CLONE_PIDFD | CLONE_FILES) != 0 && !is_thread).then(above).and_then(Result::ok);
        let secret: u64 = reply.text_as()?;
        Ok::<_, Errno>((log, (moved.unwrap_or(reply.socket), secret)))
    };
    // The result so far is the id of the child's log.
    let plan = if !leads {
        0
    } else if is_signal_due {
        RESTART
    } else if !is_supported(process, flags) {
        monitor::warn(
            "clone: refused, since a thread must share descriptors, and between architectures only a thread may",
        );
        error(EINVAL)
    } else if needs_log {
        open_log(Request::OpenLog { is_thread }).map_or(error(EAGAIN), |opened| log.insert(opened).0.id.into())
    } else {
        0
    };
    let plan = checker.leave(call, plan);
    if plan < 0 {
        checker.follower().filter(|_| !is_thread).inspect(|follower| follower.withdraw_approval(call));
        return Ok(plan);
    } else if leads {
        // A vfork does not return before its child has made calls, which need the followers' children.
        checker.publish();
    } else if needs_log {
        log = Some(open_log(Request::JoinLog { id: plan as u32 }).or_fail("open a child's log"));
    }
    let (log, socket) = log.unzip();
    let (socket, secret) = socket.unzip();
    let (parent, reply_socket) = (address_of(checker.thread.group()), socket.as_ref().map_or(-1, |socket| socket.0));
    let cloned = Cloned { flags, child_tid, parent, reply_socket, secret: secret.unwrap_or(0), vfork_window: [0; 2] };
    let signals = ThreadSignals { stack: if is_thread { AltStack::default() } else { signals.stack }, ..*signals };
    let mut child = Child { cloned, parent_tid, tls, context: context.for_child(stack), signals };
    Ok(match log {
        Some(log) if !is_thread => {
            let pid = start_process(checker, &mut child, log, context.stack_pointer());
            // In a table that both have, the child closes it.
            socket.filter(|_| leads && pid > 0 && flags & CLONE_FILES != 0).map(Fd::keep);
            pid
        }
        log => start_thread(checker, &child, log.unwrap_or_else(|| process.log.lock().clone())),
    })
}

fn start_thread(checker: &mut Checker<'_>, child: &Child, log: Arc<Log>) -> i64 {
    let (group, process, flags) = (checker.thread.group(), checker.process, child.cloned.flags);
    group.threads.lock().retain(|thread| thread.area.alive.load(Acquire) != 0);
    // SAFETY: the group keeps the thread until the kernel says that it is gone.
    let thread = unsafe { child.allocate(checker.thread, group, log) };
    let start = || {
        let area = &thread.as_ref().map_err(|error| *error)?.area;
        // SAFETY: as above, and the thread is new.
        checked(unsafe { arch::clone((flags & !EMULATED | CLONE_CHILD_CLEARTID).into(), area, 0, child.tls) })
    };
    let tid = checker.share(Note::Outcome, if checker.leads() { raw(start()) } else { 0 });
    if let Some(follower) = checker.follower().filter(|_| tid > 0) {
        start().or_fail("start a follower's thread");
        follower.log.has_siblings = !process.is_serial();
    }
    if let (1.., Ok(thread)) = (tid, thread) {
        for (flag, address) in [(CLONE_PARENT_SETTID, child.parent_tid), (CLONE_CHILD_SETTID, child.cloned.child_tid)] {
            let _ = put_optional(if flags & flag == 0 { 0 } else { address }, &(tid as u32));
        }
        thread.tid.store(tid as u32, Relaxed);
        process.live_threads.fetch_add(1, AcqRel);
        process.orders_locks.store(!process.is_serial(), Relaxed);
        let mut threads = group.threads.lock();
        threads.push(thread);
        threads.last().filter(|_| checker.leads() || !process.is_serial()).inspect(|thread| turns::wake(thread));
    }
    tid
}

fn start_process(checker: &mut Checker<'_>, child: &mut Child, log: Arc<Log>, stack: u64) -> i64 {
    let (parent, asked) = (checker.thread, child.cloned.flags);
    let (borrows_memory, is_emulated) = (asked & CLONE_VM != 0, checker.process.settings.is_emulated != 0);
    // A follower's children are the core's, which reaps them and hears how they ended. qemu-user cannot do that.
    let adoption = if is_emulated { 0 } else { CLONE_PARENT };
    let flags = if checker.leads() {
        asked & !EMULATED
    } else {
        asked & (CLONE_VM | CLONE_VFORK | CLONE_SETTLS) | adoption | SIGCHLD
    };
    let shares_memory = asked & (CLONE_VM | CLONE_VFORK) == CLONE_VM;
    let flags = flags | if shares_memory { CLONE_CHILD_CLEARTID } else { 0 };
    checker.process.shares_descriptors.fetch_or(asked & CLONE_FILES != 0, Relaxed);
    is_emulated.then(|| await_ended_threads(parent));
    let vfork = (is_emulated && borrows_memory).then(|| EmulatedVfork::new(stack).or_fail("vfork"));
    child.cloned.vfork_window = vfork.as_ref().map_or([0; 2], |vfork| vfork.window);
    let group = ThreadGroup { threads: Lock::default(), process: checker.process.fork(log.clone(), asked) };
    let (group, mut pidfd) = (Box::into_raw(Box::new(group)), 0i32);
    // SAFETY: the child has a copy of the group, or has left it by exec or exit when the call returns, or else
    // when the kernel says that its first thread is gone.
    let result = unsafe {
        let result = child.allocate(parent, &*group, log).and_then(|thread| {
            let area = &raw const thread.area;
            (*group).threads.lock().push(thread);
            let _unchanging =
                (!borrows_memory).then(|| (WATCHED.lock(), ADDRESS_SPACE.lock(), parent.group().threads.lock()));
            checked(arch::clone(flags.into(), &*area, &raw mut pidfd as u64, child.tls))
        });
        let has_left = |group: &mut usize| {
            (*(*group as *const ThreadGroup)).threads.lock().iter().all(|it| it.area.alive.load(Acquire) == 0)
        };
        let mut sharers = SHARERS.lock();
        sharers.extract_if(.., has_left).for_each(|group| drop(Box::from_raw(group as *mut ThreadGroup)));
        if shares_memory && result.is_ok() {
            sharers.push(group as usize)
        } else {
            drop(Box::from_raw(group))
        }
        result
    };
    vfork.into_iter().for_each(|vfork| vfork.wait_for_child(checker.memory()));
    let [pid, pidfd] = checker.share(Note::Outcome, [raw(result), pidfd.into()]);
    if pid > 0 {
        result.or_fail("start a follower's child");
        let wanted = if asked & (CLONE_PARENT_SETTID | CLONE_PIDFD) == 0 { 0 } else { child.parent_tid };
        let _ = put_optional(wanted, &(if asked & CLONE_PIDFD == 0 { pid } else { pidfd } as u32));
    }
    pid
}

/// qemu-user aborts at the first thread of a child, if one of the parent's was still on its way out at the fork.
fn await_ended_threads(parent: &Thread) {
    const MOST_YIELDS: usize = 100_000;
    let (pid, threads) = (sys::real_pid(), parent.group().threads.lock());
    let ended = threads.iter().filter(|thread| thread.tid() == 0).map(|thread| thread.real_tid.load(Relaxed));
    for tid in ended.filter(|tid| ![0, pid].contains(tid)) {
        (0..MOST_YIELDS).take_while(|_| sys::tgkill(pid, tid, 0).is_ok()).for_each(|_| _ = sys::sched_yield());
    }
}

/// Begins the child's first record.
///
/// # Safety
/// The caller is the child for which `cloned` was made, and calls this once.
pub unsafe fn begin_child(checker: &mut Checker<'_>, cloned: Cloned) -> Result<(), CallError> {
    let (call, process) = (Call::event(Call::START, 0), checker.process);
    if cloned.flags & CLONE_THREAD != 0 {
        turns::sleep(checker.thread);
        if !process.is_serial() {
            checker.follower().into_iter().for_each(|follower| follower.log.has_siblings = true);
            checker.check(&call, Class::Input)?;
        } else if checker.leads() {
            turns::take(checker.thread);
        }
        checker.leave(&call, 0);
        return Ok(());
    }
    if cloned.flags & CLONE_VM == 0 {
        // SAFETY: the parent held these locks across the fork, and that of its threads, which do not exist here. This
        // thread has left its stack.
        unsafe {
            ADDRESS_SPACE.unlock_in_child();
            WATCHED.unlock_in_child();
            drop(Box::from_raw(cloned.parent as *mut ThreadGroup));
        }
        if !process.is_serial() {
            sched::lock_order::reset_clocks();
        }
    }
    if process.settings.is_emulated != 0 {
        emulated_vfork::begin_child(cloned.vfork_window);
    }
    monitor::request(Request::ProcessStarted { secret: cloned.secret }, None).or_fail("announce a child");
    drop(Fd(cloned.reply_socket));
    if cloned.flags & CLONE_VM == 0 {
        paging::follower::register_again(checker.thread);
    }
    checker.check_and_leave(&call, Class::Input)?;
    let pid = checker.share(Note::Start, sys::real_pid());
    set_pid(checker.thread, pid);
    let _ = put_optional(if cloned.flags & CLONE_CHILD_SETTID == 0 { 0 } else { cloned.child_tid }, &pid);
    Ok(())
}

/// Makes `thread` the only one of the process that the leader knows as `pid`.
pub fn set_pid(thread: &Thread, pid: u32) {
    thread.process().pid.store(pid, Relaxed);
    thread.tid.store(pid, Relaxed);
    if thread.leads() {
        thread.log().page().turn.reset(pid);
    }
}
