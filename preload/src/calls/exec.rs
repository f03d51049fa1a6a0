//! Exec. The core inspects the program first, and the new one starts with the shim whatever its environment.
//!
//! The `Leave` record of an exec that succeeds is written by the leader's new program.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable};
use linux_raw_sys::general::*;
use mvx_abi::canonical::{Memory, RESTART};
use mvx_abi::control::{HIDDEN_MARK, SHIM_DIRECTORY};
use mvx_abi::generated::numbers;
use mvx_abi::record::MAX_PAYLOAD;
use mvx_abi::request::Request;
use mvx_abi::seccomp::Instruction;
use mvx_abi::{Call, Class};
use mvx_ring::pages::Phase;

use super::exec_inspection::{Prepared, inspect};
use super::exec_words::{self, list};
use crate::control::{self, Line, OrFail};
use crate::exchange::Note;
use crate::guard::{self, territory::Placement, territory::Search};
use crate::lock::Lock;
use crate::memory::ProgramMemory;
use crate::signals::state;
use crate::start::environment::{pointers, text};
use crate::sys::{self, Errno, Fd, address_of, message, raw};
use crate::thread::Thread;

/// The kernel follows this many `#!` lines.
pub(super) const INTERPRETER_DEPTH: usize = 5;

/// What a shim leaves for the next program's.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Carried {
    pub mask: u64,
    pub ignored: u64,
    pub stack_limit: u64,
    pub search: Search,
    pub log: u32,
    line: u32,
    tid: u32,
    argument_count: u32,
    root: i32,
    /// How many instructions of seccomp filters follow.
    filter_length: u32,
}

impl Carried {
    fn new(thread: &Thread, call: &Call, target: Target) -> Self {
        Self {
            mask: thread.signals.mask,
            ignored: thread.process.dispositions.lock().ignored(),
            stack_limit: sys::limit(RLIMIT_STACK)[0],
            search: Search::default(),
            log: thread.pages.id,
            line: call.line as u32,
            tid: thread.tid(),
            argument_count: pointers(target.arguments).count() as u32,
            root: thread.process.root.load(Relaxed),
            filter_length: 0,
        }
    }

    pub fn read(file: &Fd) -> Result<Self, Errno> {
        let mut carried = Self::zeroed();
        message::receive::<0>(file.number(), [bytemuck::bytes_of_mut(&mut carried), &mut []], &mut [], 0)?;
        if carried.filter_length > 0 {
            let mut chain = alloc::vec![Zeroable::zeroed(); carried.filter_length as usize];
            message::receive::<0>(file.number(), [bytemuck::cast_slice_mut(&mut chain), &mut []], &mut [], 0)?;
            *CARRIED_FILTERS.lock() = Some(chain.into());
        }
        Ok(carried)
    }

    /// Into a socket: the program's `RLIMIT_FSIZE` applies to any file, and its seccomp filters to `write`.
    fn write(mut self, filters: &[Instruction]) -> Result<Fd, Errno> {
        let [reading, writing] = control::with_spare_descriptors(message::socket_pair)?;
        self.filter_length = filters.len() as u32;
        let messages = [bytemuck::bytes_of(&self), bytemuck::cast_slice(filters)].into_iter();
        messages.filter(|it| !it.is_empty()).try_for_each(|it| message::send::<0>(writing.number(), [it, &[]], &[]))?;
        Ok(reading)
    }
}

/// From `Carried::read` until there is a thread to keep them.
static CARRIED_FILTERS: Lock<Option<Arc<[Instruction]>>> = Lock::new(None);

#[derive(Clone, Copy)]
pub(super) struct Target {
    pub folder: u64,
    pub path: u64,
    arguments: u64,
    environment: u64,
    pub flags: u64,
}

impl Target {
    fn of(call: &Call) -> Self {
        match call.arguments {
            [path, arguments, environment, ..] if call.spec.number == numbers::execve => {
                Self { folder: AT_FDCWD as u64, path, arguments, environment, flags: 0 }
            }
            [folder, path, arguments, environment, flags, _] => Self { folder, path, arguments, environment, flags },
        }
    }
}

pub fn exec(thread: &mut Thread, call: &Call) -> i64 {
    let call = &thread.staged(call);
    thread.check(call, Class::Critical);
    guard::consent(thread, call);
    let target = Target::of(call);
    if thread.leads {
        super::lock_order::await_other_threads(thread);
        state::hold_back(thread);
        let result = if thread.block.inbox.is_full() { RESTART } else { raw(lead(thread, call, target)) };
        thread.pages.status.set(Phase::InCall);
        return thread.leave(call, result);
    }
    match thread.leave(call, 0) {
        0 => follow(thread, call, target).or_fail("exec a follower's program") as i64,
        error => {
            guard::withdraw_consent(thread, call);
            error
        }
    }
}

fn lead(thread: &mut Thread, call: &Call, mut target: Target) -> Result<u64, Errno> {
    let (prepared, interpreters) = inspect(thread, target)?;
    let carried = Carried::new(thread, call, target);
    if !prepared.launcher.is_empty() && !interpreters.is_empty() {
        // The kernel will not see the script, so its work on the arguments is done here.
        let own = pointers(target.arguments).skip(1);
        target.arguments = list(thread, interpreters.iter().copied().chain([target.path]).chain(own))?;
    }
    start_program(thread, carried, target, &prepared)
}

fn start_program(thread: &mut Thread, carried: Carried, mut target: Target, prepared: &Prepared) -> Result<u64, Errno> {
    let path = Line::new(format_args!("{SHIM_DIRECTORY}{}\0", prepared.shim.number()));
    if sys::for_program(numbers::faccessat, [AT_FDCWD as u64, address_of(path.as_bytes()), 0]).is_ok() {
        return replace_program(thread, carried, target, prepared, None);
    }
    // This root has no /proc, so the loader finds the shim from a working directory outside it, and the shim goes back.
    let here = sys::open(AT_FDCWD, c".", O_PATH)?;
    let descriptors = control::ask_for_file(Request::OpenFdDirectory, thread.pages.id)?;
    if target.folder as i32 == AT_FDCWD {
        target.folder = here.word();
    }
    sys::plain(numbers::fchdir, [descriptors.word()])?;
    let outcome = replace_program(thread, carried, target, prepared, Some(&here));
    sys::plain(numbers::fchdir, [here.word()]).or_fail("return to the working directory");
    outcome
}

fn follow(thread: &mut Thread, call: &Call, target: Target) -> Result<u64, Errno> {
    // The leader's kernel has put any interpreters in the place of the first argument.
    let mut leading = [0; 2 * INTERPRETER_DEPTH + 1];
    let mut count = 0;
    while count < leading.len() {
        let mut copy = [0; MAX_PAYLOAD];
        let Some(length) =
            thread.hear(Note::Argument).map(|text| (copy[..text.len()].copy_from_slice(text), text.len()).1)
        else {
            break;
        };
        leading[count] = thread.scratch.text(&[&copy[..length]])?;
        count += 1;
    }
    thread.end_record();
    thread.publish();
    let own = pointers(target.arguments).skip(count.min(1));
    let arguments = list(thread, leading.into_iter().take(count).chain(own))?;
    let environment = list(thread, pointers(target.environment))?;
    if thread.process.settings.hides_loader_variables != 0 {
        for (place, entry) in (environment..).step_by(size_of::<usize>()).zip(pointers(target.environment).map(text)) {
            if entry.starts_with(b"LD_") {
                ProgramMemory.put(place, &(thread.scratch.text(&[&[HIDDEN_MARK], &entry[1..]])? as usize))?;
            }
        }
    }
    run_own_program(thread, call, [arguments, environment], Default::default())
}

/// In a follower whose program has not run yet, and has to move.
pub fn start_again(thread: &mut Thread, words: [u64; 2], search: (Search, bool)) -> Result<u64, Errno> {
    run_own_program(thread, &Call::event(Call::START, 0), words, search)
}

fn run_own_program(
    thread: &mut Thread,
    call: &Call,
    [arguments, environment]: [u64; 2],
    (search, through_loader): (Search, bool),
) -> Result<u64, Errno> {
    let answer = control::ask(Request::GetProgram { through_loader }, thread.pages.id, None)?;
    let prepared = Prepared::from(thread, answer)?;
    let (folder, flags) = (prepared.program.word(), AT_EMPTY_PATH.into());
    let target = Target { folder, path: address_of(c""), arguments, environment, flags };
    start_program(thread, Carried { search, ..Carried::new(thread, call, target) }, target, &prepared)
}

fn replace_program(
    thread: &mut Thread,
    carried: Carried,
    target: Target,
    prepared: &Prepared,
    folder: Option<&Fd>,
) -> Result<u64, Errno> {
    let file = carried.write(thread.block.filters.chain().as_deref().unwrap_or_default())?;
    let (shim, settings) = (&prepared.shim, &thread.process.settings);
    let shim_folder = if folder.is_some() { "./" } else { SHIM_DIRECTORY };
    [shim, &file].into_iter().chain(folder).try_for_each(Fd::pass_through_exec)?;
    if target.environment != 0 {
        ProgramMemory.read(target.environment, size_of::<usize>())?;
    }
    let launched =
        exec_words::arguments(thread, prepared.launcher, (&prepared.program, shim_folder), target.arguments)?;
    let kept = launched.and_then(|(_, kept)| kept).unwrap_or(-1);
    let (control, folder) = (thread.process.control.load(Relaxed), folder.map_or(-1, Fd::number));
    let environment = exec_words::environment(
        thread,
        target.environment,
        format_args!("{shim_folder}{}", shim.number()),
        format_args!("{control},{},{},{folder},{kept},{}", shim.number(), file.number(), settings.arena),
    )?;

    thread.release_shared_turn(false);
    thread.pages.status.set(Phase::Loading);
    let _placement = Placement::new(settings);
    crate::arch::trap_counter(false);
    let failure = match launched {
        Some((arguments, _)) => {
            sys::for_program(numbers::execve, [address_of(prepared.launcher), arguments, environment])
        }
        None => sys::for_program(
            numbers::execveat,
            [target.folder, target.path, target.arguments, environment, target.flags],
        ),
    };
    crate::arch::trap_counter(!super::mixed::is_on());
    failure
}

/// Runs in the new program.
pub fn resume_after_exec(thread: &mut Thread, carried: &Carried, arguments: u64) {
    thread.process.root.store(carried.root, Relaxed);
    thread.block.filters.set(CARRIED_FILTERS.lock().take());
    if !thread.leads {
        return;
    }
    thread.block.tid.store(carried.tid, Relaxed);
    thread.leave(&Call::event(carried.line as usize, 0), 0);
    let added = pointers(arguments).count().saturating_sub(carried.argument_count as usize);
    let replaced = if added == 0 { 0 } else { added + usize::from(carried.argument_count != 0) };
    for argument in pointers(arguments).take(replaced).map(text) {
        thread.tell(Note::Argument, &argument[..argument.len().min(MAX_PAYLOAD)]);
    }
    thread.end_record();
    thread.publish();
}
