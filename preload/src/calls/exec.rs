//! Exec. The core inspects the program first, and the new one starts with the shim whatever its environment.
//!
//! The `Leave` record of an exec that succeeds is written by the leader's new program.

use core::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable};
use linux_raw_sys::errno::*;
use linux_raw_sys::general::*;
use mvx_abi::canonical::{Arena, Memory, RESTART};
use mvx_abi::control::{Ask, HIDDEN_MARK, Inspection, SHIM_FOLDER, SHIM_VARIABLE};
use mvx_abi::generated::numbers;
use mvx_abi::record::MAX_PAYLOAD;
use mvx_abi::table::kinds::PATH_MAX;
use mvx_abi::{Call, Class};
use mvx_ring::pages::Phase;

use crate::control::{self, Line, OrFail};
use crate::exchange::Note;
use crate::memory::ProgramMemory;
use crate::signals::state;
use crate::start::environment::{pointers, text};
use crate::sys::{self, Errno, Fd, address_of, raw};
use crate::thread::Thread;

/// The kernel follows this many `#!` lines.
const INTERPRETER_DEPTH: usize = 5;

/// What a shim leaves for the next program's.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Carried {
    pub mask: u64,
    pub ignored: u64,
    pub log: u32,
    line: u32,
    tid: u32,
    argument_count: u32,
    root: i32,
    unused: u32,
}

impl Carried {
    pub fn read(file: &Fd) -> Result<Self, Errno> {
        let mut carried = Self::zeroed();
        sys::read(file, bytemuck::bytes_of_mut(&mut carried))?;
        Ok(carried)
    }

    /// Into a pipe, because the program's `RLIMIT_FSIZE` applies to any file.
    fn write(&self) -> Result<Fd, Errno> {
        let [reading, writing] = control::with_spare_descriptors(sys::pipe)?;
        sys::write(&writing, bytemuck::bytes_of(self)).map(|()| reading)
    }
}

#[derive(Clone, Copy)]
struct Target {
    folder: u64,
    path: u64,
    arguments: u64,
    environment: u64,
    flags: u64,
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
        error => error,
    }
}

fn lead(thread: &mut Thread, call: &Call, mut target: Target) -> Result<u64, Errno> {
    let shim = inspect(thread, target)?;
    let path = Line::new(format_args!("{SHIM_FOLDER}{}\0", shim.number()));
    if sys::for_program(numbers::faccessat, [AT_FDCWD as u64, address_of(path.as_bytes()), 0]).is_ok() {
        return replace_program(thread, call, target, &shim, None);
    }
    // This root has no /proc, so the loader finds the shim from a working folder outside it, and the shim goes back.
    let here = sys::open(AT_FDCWD, c".", O_PATH)?;
    let proc =
        control::ask(Ask::ProcFolder, thread.pages.id, [0; 3], None)?.descriptors().next().ok_or(Errno(EACCES))?;
    if target.folder as i32 == AT_FDCWD {
        target.folder = here.word();
    }
    sys::plain(numbers::fchdir, [proc.word()])?;
    let outcome = replace_program(thread, call, target, &shim, Some(&here));
    sys::plain(numbers::fchdir, [here.word()]).or_fail("return to the working folder");
    outcome
}

/// Has the core look at the program and its interpreters, and returns the shim for it.
fn inspect(thread: &mut Thread, target: Target) -> Result<Fd, Errno> {
    let is_empty = ProgramMemory.text(target.path, PATH_MAX).map_err(|_| Errno(EFAULT))?.is_empty();
    let open = |folder: u64, path: u64, flags: u32| {
        control::with_spare_descriptors(|| {
            Fd::from_result(sys::for_program(numbers::openat, [folder, path, (O_PATH | O_CLOEXEC | flags).into()]))
        })
    };
    let mut file = match target.flags as u32 {
        flags if is_empty && flags & AT_EMPTY_PATH != 0 => {
            Fd::from_result(sys::plain(numbers::fcntl, [target.folder, F_DUPFD_CLOEXEC.into(), 0]))?
        }
        flags => open(target.folder, target.path, if flags & AT_SYMLINK_NOFOLLOW == 0 { 0 } else { O_NOFOLLOW })?,
    };
    for _ in 0..INTERPRETER_DEPTH {
        sys::for_program(
            numbers::faccessat2,
            [file.word(), address_of(c""), X_OK.into(), (AT_EMPTY_PATH | AT_EACCESS).into()],
        )?;
        let ids =
            [numbers::getuid, numbers::geteuid, numbers::getgid, numbers::getegid].map(|number| sys::plain(number, []));
        let is_privileged = ids[0] != ids[1] || ids[2] != ids[3];
        let mut answer = control::ask(Ask::Inspect, thread.pages.id, [is_privileged.into(), 0, 0], Some(&file))?;
        if answer.reply.value == Inspection::Program as u32 {
            return answer.descriptors().next().ok_or(Errno(EPROTO));
        }
        file = open(AT_FDCWD as u64, thread.scratch.text(&[answer.text()])?, 0)?;
    }
    Err(Errno(ELOOP))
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
    let mut answer = control::ask(Ask::Program, thread.pages.id, [0; 3], None)?;
    let mut files = answer.descriptors();
    let (program, shim) = files.next().zip(files.next()).ok_or(Errno(EPROTO))?;
    let target =
        Target { folder: program.word(), path: address_of(c""), arguments, environment, flags: AT_EMPTY_PATH.into() };
    replace_program(thread, call, target, &shim, None)
}

fn list(thread: &mut Thread, entries: impl Iterator<Item = u64> + Clone) -> Result<u64, Errno> {
    let list = thread.scratch.allocate((entries.clone().count() + 1) * size_of::<usize>()).ok_or(Errno(ENOMEM))?;
    for (place, entry) in (list..).step_by(size_of::<usize>()).zip(entries.chain([0])) {
        ProgramMemory.put(place, &(entry as usize))?;
    }
    Ok(list)
}

fn replace_program(
    thread: &mut Thread,
    call: &Call,
    target: Target,
    shim: &Fd,
    folder: Option<&Fd>,
) -> Result<u64, Errno> {
    let process = thread.process;
    let carried = Carried {
        mask: thread.signals.mask,
        ignored: process.dispositions.lock().ignored(),
        log: thread.pages.id,
        line: call.line as u32,
        tid: thread.tid(),
        argument_count: pointers(target.arguments).count() as u32,
        root: process.root.load(Relaxed),
        unused: 0,
    };
    let file = carried.write()?;
    [shim, &file].into_iter().chain(folder).try_for_each(Fd::pass_through_exec)?;

    if target.environment != 0 {
        ProgramMemory.read(target.environment, size_of::<usize>())?;
    }
    // The loader obeys the last LD_PRELOAD, so the program's own stays where it is.
    let own = pointers(target.environment).filter_map(|entry| text(entry).strip_prefix(b"LD_PRELOAD=")).last();
    let shim_folder = if folder.is_some() { &SHIM_FOLDER["/proc/".len()..] } else { SHIM_FOLDER };
    let preload = Line::new(format_args!("LD_PRELOAD={shim_folder}{}:", shim.number()));
    let (control, folder) = (process.control.load(Relaxed), folder.map_or(-1, Fd::number));
    let descriptors = Line::new(format_args!("{SHIM_VARIABLE}={control},{},{},{folder}", shim.number(), file.number()));
    let added = [
        thread.scratch.text(&[preload.as_bytes(), own.unwrap_or_default()])?,
        thread.scratch.text(&[descriptors.as_bytes()])?,
    ];
    let environment = list(thread, pointers(target.environment).chain(added))?;

    thread.release_shared_turn(false);
    thread.pages.status.set(Phase::Loading);
    sys::for_program(numbers::execveat, [target.folder, target.path, target.arguments, environment, target.flags])
}

/// Runs in the new program.
pub fn resume_after_exec(thread: &mut Thread, carried: &Carried, arguments: u64) {
    thread.process.root.store(carried.root, Relaxed);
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
