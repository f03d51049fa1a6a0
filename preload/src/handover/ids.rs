//! The program keeps the process and thread ids that it knows. The kernel gets those of the process that leads now.

use core::sync::atomic::Ordering::Relaxed;

use mvx_abi::Call;
use mvx_abi::canonical::Memory;
use mvx_abi::table::Arguments;
use mvx_abi::table::kinds::{Kind, PATH_MAX};

use crate::control::Line;
use crate::memory::ProgramMemory;
use crate::process::Process;
use crate::sys;
use crate::thread::Block;

/// The id by which the program knows the process with the real id `pid`.
#[inline]
pub fn known_pid(process: &Process, pid: u32) -> u32 {
    let alias = process.standing.alias();
    if pid == alias.real { alias.known } else { pid }
}

/// In the leader.
pub fn own_pid(process: &Process) -> u32 {
    known_pid(process, sys::real_pid())
}

/// The real id of the process or thread that the program knows as `id`.
pub fn real_id(process: &Process, id: u32) -> u32 {
    let alias = process.standing.alias();
    if id == alias.known {
        return alias.real;
    }
    let threads = process.threads.lock();
    let block = threads.iter().map(|home| home.block).find(|block| id != 0 && block.tid.load(Relaxed) == id);
    block.map_or(id, real_tid)
}

/// In the leader.
pub fn real_tid(block: &Block) -> u32 {
    let known = block.tid.load(Relaxed);
    let alias = block.process.standing.alias();
    let unmoved = if known == alias.known { alias.real } else { known };
    Some(block.standing.real_tid.load(Relaxed)).filter(|real| *real != 0).unwrap_or(unmoved)
}

/// Runs `call` with real ids in its arguments, and in a path that starts with `/proc/PID`.
#[inline]
pub fn with_real_ids(
    process: &Process,
    call: &Call,
    mut arguments: Arguments,
    run: impl FnOnce(Arguments) -> i64,
) -> i64 {
    let mut room = None;
    for (argument, value) in call.spec.arguments.iter().zip(&mut arguments) {
        match argument.kind {
            Kind::Int if matches!(argument.name, "pid" | "tid" | "who") => {
                *value = real_id(process, *value as u32).into()
            }
            Kind::Text(PATH_MAX) if room.is_none() => {
                room = real_path(process, *value);
                *value = room.as_ref().map_or(*value, |path| sys::address_of(path.as_bytes()));
            }
            _ => {}
        }
    }
    run(arguments)
}

fn real_path(process: &Process, address: u64) -> Option<Line> {
    let path = str::from_utf8(ProgramMemory.text(address, PATH_MAX).ok()?.strip_prefix(b"/proc/")?).ok()?;
    let (pid, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    let real = |id: &str| Some(real_id(process, id.parse().ok()?));
    let pid = if pid == "self" { sys::real_pid() } else { real(pid)? };
    let path = match rest.strip_prefix("/task/").map(|rest| rest.split_at(rest.find('/').unwrap_or(rest.len()))) {
        Some((tid, rest)) => Line::new(format_args!("/proc/{pid}/task/{}{rest}\0", real(tid)?)),
        None if path.starts_with("self") => return None,
        None => Line::new(format_args!("/proc/{pid}{rest}\0")),
    };
    // A path that was too long has lost its end.
    path.as_bytes().ends_with(&[0]).then_some(path)
}
