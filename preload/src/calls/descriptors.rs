//! What the shim knows of the program's descriptors, and how it keeps its own out of their way.

use alloc::vec::Vec;
use core::ops::RangeInclusive;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use linux_raw_sys::errno::EMFILE;
use linux_raw_sys::general::*;
use mvx_abi::generated::constants::OPEN_FLAGS;
use mvx_abi::generated::numbers;
use mvx_abi::{Arch, Call, Class};

use super::{file_copies, mixed, own_files};
use crate::lock::Lock;
use crate::memory::ProgramMemory;
use crate::quirks::libuv;
use crate::signals::values;
use crate::sys::{self, Errno, Fd, raw};
use crate::thread::Thread;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Special {
    /// Each variant reads its own file, through this real descriptor.
    Own(i32),
    Signals,
    /// A pipe that carries tokens for pointers.
    Messages,
}

pub struct Descriptors {
    /// A bit for each of the lowest descriptors that is known to be no socket.
    files: [AtomicU64; 64],
    has_special: AtomicBool,
    special: Lock<Vec<(i32, Special)>>,
}

impl Default for Descriptors {
    fn default() -> Self {
        Self { files: [const { AtomicU64::new(0) }; 64], has_special: false.into(), special: Lock::default() }
    }
}

impl Clone for Descriptors {
    fn clone(&self) -> Self {
        let files = core::array::from_fn(|index| self.files[index].load(Relaxed).into());
        Self { files, has_special: self.has_special.load(Relaxed).into(), special: self.special.clone() }
    }
}

impl Descriptors {
    fn is_file(&self, fd: i32) -> bool {
        self.files.get(fd as usize / 64).is_some_and(|word| word.load(Relaxed) >> (fd % 64) & 1 != 0)
    }

    fn set_file(&self, fd: i32, is_file: bool) {
        match self.files.get(fd as usize / 64) {
            Some(word) if is_file => word.fetch_or(1 << (fd % 64), Relaxed),
            Some(word) => word.fetch_and(!(1 << (fd % 64)), Relaxed),
            None => 0,
        };
    }

    #[inline]
    pub fn special(&self, fd: i32) -> Option<Special> {
        let find = || self.special.lock().iter().find(|(number, _)| *number == fd).map(|(_, special)| *special);
        self.has_special.load(Relaxed).then(find).flatten()
    }

    pub fn has_own_file(&self) -> bool {
        self.special.lock().iter().any(|(_, special)| matches!(special, Special::Own(_)))
    }

    pub fn set_special(&self, fd: i32, special: Special) {
        self.special.lock().push((fd, special));
        self.has_special.store(true, Relaxed);
    }

    fn forget(&self, range: RangeInclusive<u32>, leads: bool) {
        range
            .clone()
            .take_while(|fd| (*fd as usize) < 64 * self.files.len())
            .for_each(|fd| self.set_file(fd as i32, false));
        if self.has_special.load(Relaxed) {
            let mut special = self.special.lock();
            for (_, special) in special.extract_if(.., |(fd, _)| range.contains(&(*fd as u32))) {
                if let (Special::Own(hidden), false) = (special, leads) {
                    drop(Fd(hidden));
                }
            }
            self.has_special.store(!special.is_empty(), Relaxed);
        }
    }

    fn copy(&self, from: i32, to: i32) {
        self.set_file(to, self.is_file(from));
        if self.special(from) == Some(Special::Signals) {
            self.set_special(to, Special::Signals);
        }
    }
}

pub fn open(thread: &mut Thread, call: &Call) -> i64 {
    let result = match call.spec.class {
        Class::Input => mixed::replicate(thread, call),
        class => thread.replicate_with(call, class, crate::guard::files::open),
    };
    if result >= 0 {
        thread.process.descriptors.set_file(result as i32, true);
        if call.spec.class == Class::Input {
            own_files::adopt_if_own(thread, call, result as i32);
        } else if call.arguments[2] as u32 & O_TRUNC != 0 {
            file_copies::update(thread, result as i32, || (0, 0));
        }
    }
    result
}

/// Closing a socket tells its peer, and so is output. Closing a file is housekeeping.
fn class_of_closing(thread: &Thread, fd: u64) -> Class {
    if thread.process.descriptors.is_file(fd as i32) { Class::Input } else { Class::Output }
}

pub fn close(thread: &mut Thread, call: &Call) -> i64 {
    let (fd, class) = (call.arguments[0] as u32, class_of_closing(thread, call.arguments[0]));
    // Before the number is free for another thread.
    thread.process.descriptors.forget(fd..=fd, thread.leads);
    thread.replicate_with(call, class, Thread::execute)
}

pub fn close_range(thread: &mut Thread, call: &Call) -> i64 {
    const ONLY_ON_EXEC: u32 = 4;
    let [first, last, flags, ..] = call.arguments.map(|argument| argument as u32);
    if flags & ONLY_ON_EXEC == 0 {
        thread.process.descriptors.forget(first..=last, thread.leads);
    }
    thread.replicate_with(call, call.spec.class, |thread, call| {
        let control = thread.process.control.load(Relaxed) as u32;
        if !(first..=last).contains(&control) {
            return thread.execute(call);
        }
        let halves = [(first < control).then(|| [first, control - 1]), (control < last).then(|| [control + 1, last])];
        raw(halves
            .into_iter()
            .flatten()
            .try_fold(0, |_, [first, last]| sys::plain(numbers::close_range, [first, last, flags].map(u64::from))))
    })
}

pub fn duplicate(thread: &mut Thread, call: &Call) -> i64 {
    let result = thread.replicate(call);
    if result >= 0 {
        thread.process.descriptors.copy(call.arguments[0] as i32, result as i32);
    }
    result
}

pub fn duplicate_onto(thread: &mut Thread, call: &Call) -> i64 {
    let [old, new, ..] = call.arguments.map(|argument| argument as i32);
    let result = thread.replicate_with(call, class_of_closing(thread, new as u64), |thread, call| {
        let is_in_the_way = new == thread.process.control.load(Relaxed) && (new as u64) < sys::limit(RLIMIT_NOFILE)[0];
        if is_in_the_way
            && move_control(thread, new as u64 + 1).or_else(|_| move_control(thread, new as u64 / 2)).is_err()
        {
            return sys::error(EMFILE);
        }
        thread.execute(call)
    });
    if result >= 0 && old != new {
        thread.process.descriptors.forget(new as u32..=new as u32, thread.leads);
        thread.process.descriptors.copy(old, new);
    }
    result
}

/// `F_GETFL`, whose result is a set of flags.
pub fn open_flags(thread: &mut Thread, call: &Call) -> i64 {
    let translate = |result, from, to| if result < 0 { result } else { OPEN_FLAGS.translate_flags(result, from, to) };
    let canonical = |thread: &Thread, call: &Call| translate(thread.execute(call), Arch::NATIVE, Arch::CANONICAL);
    translate(thread.replicate_with(call, Class::Input, canonical), Arch::CANONICAL, Arch::NATIVE)
}

pub fn make_pair(thread: &mut Thread, call: &Call) -> i64 {
    let result = thread.replicate(call);
    if let (0, Ok(pair)) =
        (result, ProgramMemory.get::<[i32; 2]>(call.arguments[call.spec.written.trailing_zeros() as usize]))
    {
        keep_clear_of(thread, pair[1]);
        libuv::note_pipe(thread, call, pair);
    }
    result
}

pub fn signal_descriptor(thread: &mut Thread, call: &Call) -> i64 {
    let result = thread.replicate(call);
    if result >= 0 && call.arguments[0] as i32 == -1 {
        thread.process.descriptors.set_special(result as i32, Special::Signals);
    }
    result
}

#[inline]
pub fn read(thread: &mut Thread, call: &Call) -> i64 {
    let result = thread.replicate(call);
    let (buffer, length) = (call.arguments[1], call.arguments[2].min(result.max(0) as u64));
    let _ = match thread.process.descriptors.special(call.arguments[0] as i32) {
        Some(Special::Signals) => values::fix_records(thread, buffer, length),
        Some(Special::Messages) => libuv::fix_messages(thread, buffer, length),
        _ => Ok(()),
    };
    result
}

/// Moves the shim's descriptor up before the program's reach it, as far as the limit allows.
#[inline]
pub fn keep_clear_of(thread: &Thread, fd: i32) {
    const MARGIN: i32 = 16;
    let control = thread.process.control.load(Relaxed);
    if thread.leads && (control - MARGIN..control).contains(&fd) {
        let [soft, hard] = sys::limit(RLIMIT_NOFILE);
        let wanted = (2 * control as u64).min(soft).min(hard.saturating_sub(1));
        if wanted > control as u64 {
            let _ = move_control(thread, wanted);
        }
    }
}

/// To the first free number from `lowest` on, which may be past the soft limit.
fn move_control(thread: &Thread, lowest: u64) -> Result<(), Errno> {
    let ([soft, hard], control) = (sys::limit(RLIMIT_NOFILE), &thread.process.control);
    sys::set_limit(RLIMIT_NOFILE, [hard, hard])?;
    let moved = sys::plain(numbers::fcntl, [control.load(Relaxed) as u64, F_DUPFD.into(), lowest]);
    sys::set_limit(RLIMIT_NOFILE, [soft, hard])?;
    drop(Fd(control.swap(moved? as i32, Relaxed)));
    Ok(())
}

/// `prlimit` with a new limit.
pub fn set_limit(thread: &mut Thread, call: &Call) -> i64 {
    let [pid, resource, new, ..] = call.arguments;
    let Some(limit) = ProgramMemory.get::<[u64; 2]>(new).ok().filter(|_| super::is_own_pid(thread, pid)) else {
        return thread.replicate(call);
    };
    let control = thread.process.control.load(Relaxed) as u64;
    if thread.leads && resource as u32 == RLIMIT_NOFILE && control < limit[0] && limit[1] <= 4 * control {
        // The last chance to get past a hard limit that is being lowered.
        let _ = move_control(thread, limit[0]);
    }
    let result = thread.replicate(call);
    if result == 0 && !thread.leads && matches!(resource as u32, RLIMIT_STACK | RLIMIT_DATA | RLIMIT_AS) {
        // These decide what a variant's local calls give.
        // The hard limit of the stack stays, for the next exec to place its libraries by.
        let hard = if resource as u32 == RLIMIT_STACK { sys::limit(RLIMIT_STACK)[1] } else { limit[1] };
        let _ = sys::set_limit(resource as u32, [limit[0].min(hard), hard]);
    }
    result
}
