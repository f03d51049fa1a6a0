//! What the shim knows of the program's descriptors, and how it keeps its own out of their way.

use alloc::vec::Vec;
use core::ops::RangeInclusive;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::*};

use linux_raw_sys::errno::{EBADF, EMFILE};
use linux_raw_sys::general::*;
use mvx_abi::generated::constants::OPEN_FLAGS;
use mvx_abi::generated::numbers;
use mvx_abi::{Arch, Call, Class};

use super::proc_files::View;
use crate::lock::Lock;
use crate::memory::ProgramMemory;
use crate::quirks::libuv;
use crate::signals::values;
use crate::sys::{self, Errno, Fd, raw};
use crate::thread::Thread;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Special {
    /// Each variant has its own file, through this real descriptor.
    Own(i32),
    /// A file of `/proc` that holds addresses, by the id of its `View`.
    Addresses(u32),
    Signals,
    /// A pipe that carries tokens for pointers.
    Messages,
}

/// A bit for each of the lowest descriptors. The others never have it.
pub struct DescriptorSet([AtomicU64; 256]);

impl DescriptorSet {
    const LENGTH: usize = 64 * 256;

    #[inline]
    pub fn has(&self, fd: i32) -> bool {
        self.0.get(fd as u32 as usize / 64).is_some_and(|word| word.load(Relaxed) >> (fd % 64) & 1 != 0)
    }

    #[inline]
    pub fn set(&self, fd: i32, has: bool) {
        if let Some(word) = self.0.get(fd as u32 as usize / 64).filter(|_| self.has(fd) != has) {
            word.fetch_xor(1 << (fd % 64), Relaxed);
        }
    }
}

impl Default for DescriptorSet {
    fn default() -> Self {
        Self([const { AtomicU64::new(0) }; _])
    }
}

#[derive(Default)]
pub struct Descriptors {
    /// Regular files and directories that were opened only to read.
    pub read_only: DescriptorSet,
    /// Open files that no other process can have: made here, since the last fork, and not passed on.
    pub private: DescriptorSet,
    has_special: AtomicBool,
    special: Lock<Vec<(i32, Special)>>,
    views: Lock<Vec<View>>,
}

impl Descriptors {
    /// For a child, which shares every open file with this process from now on. It has no view: the addresses in
    /// those files are not its own.
    pub fn inherited(&self) -> Self {
        self.private.0.iter().for_each(|word| word.store(0, Relaxed));
        let mut special = self.special.lock().clone();
        special.retain(|(_, special)| !matches!(special, Special::Addresses(_)));
        Self {
            read_only: DescriptorSet(self.read_only.0.each_ref().map(|word| word.load(Relaxed).into())),
            has_special: (!special.is_empty()).into(),
            special: Lock::new(special),
            ..Self::default()
        }
    }

    /// Which numbers lead to one open file is not known, so none is private any more.
    pub fn note_passed(&self, fd: i32) {
        self.read_only.set(fd, false);
        self.private.0.iter().for_each(|word| word.store(0, Relaxed));
    }

    #[inline]
    pub fn has_special(&self) -> bool {
        self.has_special.load(Relaxed)
    }

    #[inline]
    pub fn special(&self, fd: i32) -> Option<Special> {
        let find = || self.special.lock().iter().find(|(number, _)| *number == fd).map(|(_, special)| *special);
        self.has_special().then(find).flatten()
    }

    pub fn has_own_file(&self) -> bool {
        self.special.lock().iter().any(|(_, special)| matches!(special, Special::Own(_)))
    }

    pub fn set_special(&self, fd: i32, special: Special) {
        self.special.lock().push((fd, special));
        self.has_special.store(true, Relaxed);
    }

    pub fn add_view(&self, fd: i32, view: impl FnOnce(u32) -> View) {
        let (mut special, mut views) = (self.special.lock(), self.views.lock());
        let id = views.last().map_or(0, |last| last.id.wrapping_add(1));
        views.push(view(id));
        special.push((fd, Special::Addresses(id)));
        self.has_special.store(true, Relaxed);
    }

    /// Fails if a parallel thread has closed it.
    pub fn with_view<T>(&self, id: u32, work: impl FnOnce(&mut View) -> T) -> Result<T, Errno> {
        self.views.lock().iter_mut().find(|view| view.id == id).map(work).ok_or(Errno(EBADF))
    }

    fn forget(&self, range: RangeInclusive<u32>, leads: bool) {
        for fd in range.clone().take_while(|fd| (*fd as usize) < DescriptorSet::LENGTH) {
            self.read_only.set(fd as i32, false);
            self.private.set(fd as i32, false);
        }
        if self.has_special() {
            let mut special = self.special.lock();
            for (_, special) in special.extract_if(.., |(fd, _)| range.contains(&(*fd as u32))) {
                if let (Special::Own(hidden), false) = (special, leads) {
                    drop(Fd(hidden));
                }
            }
            self.views.lock().retain(|view| special.iter().any(|(_, other)| *other == Special::Addresses(view.id)));
            self.has_special.store(!special.is_empty(), Relaxed);
        }
    }

    fn copy(&self, from: i32, to: i32) {
        self.read_only.set(to, self.read_only.has(from));
        self.private.set(to, self.private.has(from));
        if let Some(special @ (Special::Signals | Special::Addresses(_))) = self.special(from) {
            self.set_special(to, special);
        }
    }
}

/// The word and the bit that mark the file of `fd` as locked.
fn lock_mark(thread: &Thread, fd: i32) -> Option<(&'static AtomicU32, u32)> {
    let (marks, inode) = (&thread.process.variant.locked_files, sys::status(fd).ok()?.stx_ino);
    Some((&marks[inode as usize / 32 % marks.len()], 1 << (inode % 32)))
}

/// A call that may take a lock or a lease, which a later `close` gives up.
pub fn lock(thread: &mut Thread, call: &Call) -> i64 {
    let variant = thread.process.variant;
    if thread.leads {
        lock_mark(thread, call.arguments[0] as i32).map(|(word, bit)| word.fetch_or(bit, SeqCst));
    } else if thread.process.settings.may_lead != 0 {
        // It cannot tell which file this is, and may have to close it as the leader.
        variant.locked_files.iter().for_each(|word| word.store(u32::MAX, SeqCst));
    }
    variant.locks_files.store(1, SeqCst);
    thread.replicate(call)
}

/// Another process can see a socket, a pipe, a device or a written file being closed, and any lock being released.
fn class_of_closing(thread: &Thread, fd: u64) -> Class {
    let is_locked = || lock_mark(thread, fd as i32).is_none_or(|(word, bit)| word.load(SeqCst) & bit != 0);
    let may_be_locked = thread.leads && thread.process.variant.locks_files.load(Relaxed) != 0;
    let is_unseen = thread.process.descriptors.read_only.has(fd as i32) && !(may_be_locked && is_locked());
    if is_unseen { Class::Input } else { Class::Output }
}

/// A call that changes the state of an open file, which every process that has the file can see.
pub fn change_open_file(thread: &mut Thread, call: &Call) -> i64 {
    let ([fd, offset, whence, ..], descriptors) = (call.arguments, &thread.process.descriptors);
    // To move through a file that cannot be written is no more than to consume it.
    let only_reads = || (offset, whence as u32) == (0, SEEK_CUR) || descriptors.read_only.has(fd as i32);
    if !(descriptors.private.has(fd as i32) || call.spec.number == numbers::lseek && only_reads()) {
        return thread.replicate(call);
    }
    if thread.leads { thread.lead_input(call) } else { thread.replicate_with(call, Class::Input, Thread::execute) }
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
        pair.into_iter().for_each(|fd| thread.process.descriptors.private.set(fd, true));
        keep_clear_of(thread, pair[1]);
        libuv::note_pipe(thread, call, pair);
    }
    result
}

pub fn signal_descriptor(thread: &mut Thread, call: &Call) -> i64 {
    let result =
        thread.replicate_with(call, call.spec.class, |thread, call| values::without_own_signal(thread, call, 1));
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
    // These decide what a variant's local and repeated calls give.
    let limits = [RLIMIT_STACK, RLIMIT_DATA, RLIMIT_AS, RLIMIT_MEMLOCK, RLIMIT_NICE, RLIMIT_RTPRIO];
    if result == 0 && !thread.leads && limits.contains(&(resource as u32)) {
        // The hard limit of the stack stays, for the next exec to place its libraries by.
        let hard = if resource as u32 == RLIMIT_STACK { sys::limit(RLIMIT_STACK)[1] } else { limit[1] };
        let _ = sys::set_limit(resource as u32, [limit[0].min(hard), hard]);
    }
    result
}
