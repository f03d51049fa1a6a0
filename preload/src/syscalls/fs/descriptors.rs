//! The calls that make, duplicate, lock and close descriptors.

use core::ops::RangeInclusive;

use linux_raw_sys::general::*;
use mvx_abi::generated::constants::OPEN_FLAGS;
use mvx_abi::request::Request;
use mvx_state::fd_table::{OpenFile, Special};

use super::monitor_socket;
use crate::arch::uaccess::get_user;
use crate::check::{Checker, Outcome};
use crate::execute::Kernel;
use crate::monitor;
use crate::prelude::*;
use crate::sys::{self, Fd};
use crate::task::Process;

/// After any call that has returned a descriptor.
#[inline]
pub fn note_new(checker: &Checker<'_>, handler: Handler, fd: i32) {
    use Handler::*;
    // These have put it into the table themselves.
    if !matches!(handler, Open | OpenAsDescribed | Duplicate | DuplicateOnto | SignalDescriptor | Landlock) {
        checker.process.descriptors.with(|table| _ = table.open(fd));
    }
    if checker.leads() {
        monitor_socket::keep_clear_of(checker.process, fd);
    }
}

/// The last write to `file` has been made. If it ended in a difference, that was no address after all.
fn verify_tail(process: &Process, file: &OpenFile) {
    if file.tail.is_unverified() && process.role.variant() != 0 {
        monitor::notify(Request::Diverged { is_corrupt: false });
        monitor::wait_to_be_killed();
    }
}

/// Before the program exits or execs.
pub fn verify_tails(process: &Process) {
    process.descriptors.with(|table| table.iter().for_each(|(_, file)| verify_tail(process, file)));
}

fn forget(process: &Process, range: RangeInclusive<u32>) {
    let release = |file: OpenFile| {
        verify_tail(process, &file);
        if let Some(Special::Own { real: Some(real) }) = file.special() {
            drop(Fd(real));
        }
    };
    process.descriptors.with(|table| table.close(range, release));
}

/// The word and the bit that mark the file of `fd` as locked.
fn lock_mark(process: &Process, fd: i32) -> Option<(&AtomicU32, u32)> {
    let (marks, inode) = (&process.variant.locked_files, sys::status(fd).ok()?.stx_ino);
    Some((&marks[inode as usize / 32 % marks.len()], 1 << (inode % 32)))
}

/// A call that may take a lock or a lease, which a later `close` gives up.
pub fn lock(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let variant = checker.process.variant;
    if checker.leads() {
        lock_mark(checker.process, call.arguments[0] as i32).map(|(word, bit)| word.fetch_or(bit, SeqCst));
    } else if checker.process.settings.may_lead != 0 {
        // It cannot tell which file this is, and may have to close it as the leader.
        variant.locked_files.iter().for_each(|word| word.store(u32::MAX, SeqCst));
    }
    variant.locks_files.store(1, SeqCst);
    checker.replicate(call)
}

/// Another process can see a socket, a pipe, a device or a written file being closed, and any lock being released.
fn class_of_closing(checker: &Checker<'_>, fd: i32) -> Class {
    let is_locked = || lock_mark(checker.process, fd).is_none_or(|(word, bit)| word.load(SeqCst) & bit != 0);
    let may_be_locked = checker.leads() && checker.process.variant.locks_files.load(Relaxed) != 0;
    let is_read_only = checker.process.descriptors.with_file(fd, |file| file.is_read_only) == Some(true);
    if is_read_only && !(may_be_locked && is_locked()) { Class::Input } else { Class::Output }
}

/// A call that changes the state of an open file, which every process that has the file can see.
pub fn change_open_file(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let ([fd, offset, whence, ..], seeks) = (call.arguments, call.spec.number == numbers::lseek);
    // To move through a file that cannot be written is no more than to consume it.
    let is_unseen = |file: &mut OpenFile| file.is_private || seeks && file.is_read_only;
    let only_asks = seeks && (offset, whence as u32) == (0, SEEK_CUR);
    let is_input = only_asks || checker.process.descriptors.with_file(fd as i32, is_unseen) == Some(true);
    checker.replicate_with(call, if is_input { Class::Input } else { call.spec.class }, |it, call| it.execute(call))
}

/// The table forgets the numbers before they are free for another thread. In the leader that is at the last moment,
/// since held output needs to know what they were.
fn closing(
    checker: &mut Checker<'_>,
    call: &Call,
    class: Class,
    range: RangeInclusive<u32>,
    run: impl FnOnce(&Kernel<'_>) -> i64,
) -> Outcome {
    if !checker.leads() {
        forget(checker.process, range.clone());
    }
    checker.replicate_with(call, class, |kernel, _| (forget(kernel.process, range), run(kernel)).1)
}

pub fn close(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let fd = call.arguments[0] as u32;
    // A daemon closes every number up to its limit. With nothing to close, there is no effect to wait for.
    let is_unknown = checker.process.descriptors.with_file(fd as i32, |_| ()).is_none();
    if is_unknown && checker.leads() && sys::fd_flags(fd as i32) == Err(Errno(EBADF)) {
        return checker.replicate_with(call, Class::Input, |_, _| error(EBADF));
    }
    closing(checker, call, class_of_closing(checker, fd as i32), fd..=fd, |kernel| kernel.execute(call))
}

pub fn close_range(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    const CLOSE_RANGE_CLOEXEC: u32 = 4;
    let [first, last, flags, ..] = call.arguments.map(|argument| argument as u32);
    let closed = if flags & CLOSE_RANGE_CLOEXEC == 0 { first..=last } else { u32::MAX..=u32::MAX };
    closing(checker, call, call.spec.class, closed, |kernel| {
        let socket = kernel.process.monitor_socket.load(Relaxed) as u32;
        if !(first..=last).contains(&socket) {
            return kernel.execute(call);
        }
        let halves = [(first < socket).then(|| [first, socket - 1]), (socket < last).then(|| [socket + 1, last])];
        raw(halves.into_iter().flatten().try_fold(0, |_, [first, last]| sys::close_range(first, last, flags)))
    })
}

pub fn duplicate(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let new = checked(checker.replicate(call)?)?;
    checker.process.descriptors.with(|table| table.duplicate(call.arguments[0] as i32, new as i32));
    Ok(new as i64)
}

pub fn duplicate_onto(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let ([old, new, ..], process) = (call.arguments.map(|argument| argument as i32), checker.process);
    let result = checker.replicate_with(call, class_of_closing(checker, new), |kernel, call| {
        let is_in_the_way = new == process.monitor_socket.load(Relaxed) && (new as u64) < sys::limit(RLIMIT_NOFILE)[0];
        let cannot_move = |lowest| monitor_socket::move_to(process, lowest).is_err();
        if is_in_the_way && cannot_move(new as u64 + 1) && cannot_move(new as u64 / 2) {
            error(EMFILE)
        } else {
            kernel.execute(call)
        }
    })?;
    if result >= 0 && old != new {
        forget(process, new as u32..=new as u32);
        process.descriptors.with(|table| table.duplicate(old, new));
    }
    Ok(result)
}

/// `F_GETFL`, whose result is a set of flags.
pub fn open_flags(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let translate = |result, from, to| if result < 0 { result } else { OPEN_FLAGS.translate_flags(result, from, to) };
    let canonical = |kernel: &Kernel<'_>, call: &Call| translate(kernel.execute(call), Arch::NATIVE, Arch::CANONICAL);
    Ok(translate(checker.replicate_with(call, Class::Input, canonical)?, Arch::CANONICAL, Arch::NATIVE))
}

/// `pipe2` and `socketpair`.
pub fn make_pair(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let result = checker.replicate(call)?;
    if let (0, Ok(pair)) = (result, get_user::<[i32; 2]>(call.arguments[call.spec.written.trailing_zeros() as usize])) {
        pair.into_iter().for_each(|fd| note_new(checker, Handler::MakePair, fd));
    }
    Ok(result)
}
