//! Calls on a `Special` file: one that each variant reads for itself, one of `/proc`, or a signalfd.

use linux_raw_sys::general::*;
use mvx_abi::procfs;
use mvx_state::fd_table::Special;

use super::{proc_files, root};
use crate::arch::Context;
use crate::arch::signal::SignalInfo;
use crate::arch::uaccess::{ProgramMemory, get_user, put_user};
use crate::check::{Checker, Outcome};
use crate::mm::ADDRESS_SPACE;
use crate::prelude::*;
use crate::sys::{self, Fd};
use crate::{monitor, signal};

/// `None` for a call that goes to its usual handler.
#[inline(always)]
pub fn run(checker: &mut Checker<'_>, context: &Context, call: &Call) -> Option<Outcome> {
    let descriptors = &checker.process.descriptors;
    let may_be_special = || positions(call.spec.descriptors).any(|at| descriptors.may_be_special(call.arguments[at]));
    let may_concern = descriptors.has_special() && may_be_special() || call.spec.number == numbers::readlinkat;
    if may_concern { run_special(checker, context, call) } else { None }
}

#[inline(never)]
fn run_special(checker: &mut Checker<'_>, context: &Context, call: &Call) -> Option<Outcome> {
    let (memory, descriptors) = (checker.memory(), &checker.process.descriptors);
    let (mut own, path) = (*call, || memory.path(call.arguments[1]));
    if call.spec.number == numbers::readlinkat && path().strip_prefix(b"/proc/self/map_files/").is_some_and(is_range) {
        return Some(Ok(raw(sys::program::forward(call))));
    }
    let special = |at: usize| Some((at, descriptors.special(call.arguments[at])?));
    match positions(call.spec.descriptors).find_map(special)? {
        (position, Special::Own { real }) => {
            own.arguments[position] = real.map_or(call.arguments[position], |it| it as u64)
        }
        (position, Special::Addresses) => return proc_files::run(checker, context, call, position),
        _ => return (call.spec.handler == Handler::Read).then(|| read_signalfd(checker, call)),
    }
    let result = match call.spec.number {
        numbers::mmap if call.arguments[2] == PROT_READ.into() => ADDRESS_SPACE.lock().map(own.arguments),
        numbers::readlinkat | numbers::statx if is_range(path()) => sys::program::forward(&own),
        number => (number == numbers::getdents64 || only_reads(memory, call)).then(|| sys::program::forward(&own))?,
    };
    Some(Ok(raw(result)))
}

fn is_range(name: &[u8]) -> bool {
    name.contains(&b'-') && procfs::range_length(name) == Some(name.len())
}

/// Whether `call` does no more than read the file of its first argument.
pub fn only_reads(memory: ProgramMemory<'_>, call: &Call) -> bool {
    match call.spec.number {
        numbers::statx => memory.path(call.arguments[1]).is_empty(),
        number => [numbers::read, numbers::pread64, numbers::lseek].contains(&number),
    }
}

/// Gives each `signalfd_siginfo` this variant's value.
fn read_signalfd(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    const CODE: u64 = 8;
    const TIMER: u64 = 24;
    const INT: u64 = 44;
    const POINTER: u64 = 48;
    let ([_, buffer, room, ..], result) = (call.arguments, checker.replicate(call)?);
    for record in (buffer..buffer + room.min(checked(result)?)).step_by(128) {
        let (code, sender, value) = (get_user(record + CODE)?, get_user(record + TIMER)?, get_user(record + POINTER)?);
        let own = signal::values::own(checker.process, SignalInfo { code, sender, value, ..SignalInfo::default() });
        put_user(record + CODE, &own.code)?;
        put_user(record + INT, &(own.value as u32))?;
        put_user(record + POINTER, &own.value)?;
    }
    Ok(result)
}

/// Makes `fd`, which `call` has just opened to read, each variant's own if it is locale data or an architecture's file.
pub(super) fn adopt_if_own(checker: &Checker<'_>, call: &Call, fd: i32) {
    let (path, flags) = (checker.memory().path(call.arguments[1]), call.arguments[2] as u32);
    // libc opens its data with just these flags; tools that copy or archive it use others.
    let is_locale = flags & !(O_CLOEXEC | O_LARGEFILE) == 0
        && path.starts_with(b"/usr/lib/")
        && (path.starts_with(b"/usr/lib/locale/") || path.ends_with(b"/gconv/gconv-modules.cache"))
        && !path.windows(2).any(|pair| pair == b"..");
    let paths_differ = checker.adjustments.compared.is_some() && flags & (O_DIRECTORY | O_PATH) == 0;
    if is_locale || paths_differ {
        let own = (!checker.leads()).then(|| root::open(checker.process, path, O_RDONLY).map(Fd::keep)).transpose();
        let real = own
            .unwrap_or_else(|_| monitor::fail(format_args!("a follower cannot open its own {}", path.escape_ascii())));
        checker.process.descriptors.set_special(fd, Special::Own { real });
    }
}
