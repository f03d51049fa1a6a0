//! The program keeps the process and thread ids that it knows. The kernel gets those of the process that leads now.

use mvx_abi::table::kinds::{Kind, PATH_MAX};

use crate::mm::Scratch;
use crate::prelude::*;
use crate::sys::{self, Text};
use crate::task::ThreadGroup;

/// The real id of the process or thread that the program knows as `id`.
pub fn real_id(group: &ThreadGroup, id: u32) -> u32 {
    let alias = group.process.role.alias();
    if id == alias.known {
        return alias.real;
    }
    let threads = group.threads.lock();
    let real = threads.iter().find(|thread| id != 0 && thread.tid() == id).map(|thread| thread.real_tid.load(Relaxed));
    // One that has not started yet has the id that its parent was given.
    real.filter(|real| *real != 0).unwrap_or(id)
}

/// With real ids in the arguments, and in a path that starts with `/proc/PID`.
#[inline]
pub(super) fn with_real_ids(
    group: &ThreadGroup,
    scratch: &Scratch,
    call: &Call,
    mut arguments: Arguments,
) -> Arguments {
    for (argument, value) in call.spec.arguments.iter().zip(&mut arguments) {
        match argument.kind() {
            Kind::Int if matches!(argument.name, "pid" | "tid" | "who") => {
                *value = real_id(group, *value as u32).into()
            }
            Kind::Text(PATH_MAX) => *value = real_path(group, scratch, *value).unwrap_or(*value),
            _ => {}
        }
    }
    arguments
}

fn real_path(group: &ThreadGroup, scratch: &Scratch, address: u64) -> Option<u64> {
    let path = str::from_utf8(scratch.memory().path(address).strip_prefix(b"/proc/")?).ok()?;
    let (pid, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    let real = |id: &str| Some(real_id(group, id.parse().ok()?));
    let pid = if pid == "self" { sys::real_pid() } else { real(pid)? };
    let (start, rest) =
        match rest.strip_prefix("/task/").map(|rest| rest.split_at(rest.find('/').unwrap_or(rest.len()))) {
            Some((tid, rest)) => (Text::new(format_args!("/proc/{pid}/task/{}", real(tid)?)), rest),
            None if path.starts_with("self") => return None,
            None => (Text::new(format_args!("/proc/{pid}")), rest),
        };
    scratch.string([start.as_bytes(), rest.as_bytes()]).ok()
}
