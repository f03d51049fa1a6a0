//! Clocks, limits and other settings, whose arguments or result need a small correction.

use linux_raw_sys::general::*;
use mvx_abi::arch::Constant;
use mvx_abi::generated::structs::{SEMID_DS, TIMEX_REQUEST};
use mvx_abi::memory::{read_field, write_field};

use crate::arch::uaccess::{get_optional, get_user, put_optional, put_user};
use crate::check::{Checker, Outcome};
use crate::execute::Kernel;
use crate::prelude::*;
use crate::syscalls::fs::monitor_socket;
use crate::syscalls::memory::limits;
use crate::{arch, monitor, sys};

/// Answers from the real vDSO where it can.
#[inline]
pub fn read_clock(kernel: &Kernel<'_>, call: &Call) -> i64 {
    match arch::vdso_clock(call.arguments[0] as u32) {
        Some(time) => put_user(call.arguments[1], &time).map_or(error(EFAULT), |()| 0),
        None => kernel.execute(call),
    }
}

/// The core stands between the program and the parent that it would have had.
pub fn parent_id(kernel: &Kernel<'_>, call: &Call) -> i64 {
    let (settings, parent) = (&kernel.process.settings, kernel.execute(call));
    if parent == settings.core_pid.into() { settings.bare_parent.into() } else { parent }
}

/// `arch_prctl`. Its other operations would take `gs`, change the signal frame, or make `cpuid` fault.
pub fn arch_control(call: &Call) -> Outcome {
    const ARCH_SET_FS: u32 = 0x1002;
    const ARCH_GET_FS: u32 = 0x1003;
    let is_allowed = Arch::NATIVE == Arch::X86_64 && matches!(call.arguments[0] as u32, ARCH_SET_FS | ARCH_GET_FS);
    Ok(if is_allowed { raw(sys::program::forward(call)) } else { error(EINVAL) })
}

/// `unshare` with `CLONE_FILES`.
pub fn unshare_files(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    if checker.process.live_threads.load(Relaxed) == 1 {
        return checker.replicate(call);
    }
    checker.follower().inspect(|follower| follower.withdraw_approval(call));
    checker.replicate_with(call, Class::Input, |_, _| {
        monitor::warn("unshare: refused, since the threads of a process must share their descriptors");
        error(EINVAL)
    })
}

/// `prlimit`.
pub fn set_limit(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let ([pid, resource, ..], process) = (call.arguments.map(|argument| argument as u32), checker.process);
    let (true, Ok(new)) = ([0, process.pid.load(Relaxed)].contains(&pid), get_optional::<[u64; 2]>(call.arguments[2]))
    else {
        return checker.replicate(call);
    };
    if resource == RLIMIT_NOFILE {
        return checker.replicate_with(call, call.spec.class, |_, call| {
            let (before, new) = (monitor_socket::shown_limit(process), get_optional(call.arguments[2]));
            let set = new
                .map_err(Errno::from)
                .and_then(|new| new.map_or(Ok(0), |new| monitor_socket::set_limit(process, new)));
            raw(set.and_then(|_| Ok(put_optional(call.arguments[3], &before).map(|()| 0)?)))
        });
    }
    checked(checker.replicate(call)?)?;
    let Some([mut soft, mut hard]) = new else { return Ok(0) };
    if [RLIMIT_AS, RLIMIT_DATA].contains(&resource) && soft != u64::MAX {
        process.check_allocations();
        if process.checks_allocations.load(Relaxed) {
            [soft, hard] =
                [soft, hard].map(|limit| limit.saturating_add(limits::SLACK).min(sys::limit(resource)[1].max(limit)));
        }
    }
    // These decide what a variant's local and repeated calls give.
    let limits = [RLIMIT_STACK, RLIMIT_DATA, RLIMIT_AS, RLIMIT_MEMLOCK, RLIMIT_NICE, RLIMIT_RTPRIO];
    if !checker.leads() && limits.contains(&resource) {
        // The hard limit of the stack stays, for the next exec to place its libraries by.
        let hard = if resource == RLIMIT_STACK { sys::limit(RLIMIT_STACK)[1] } else { hard };
        let _ = sys::set_limit(resource, &[soft.min(hard), hard]);
    }
    Ok(0)
}

/// `GETALL` and `SETALL`: only the leader can ask how many semaphores there are.
pub fn all_semaphores(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    let mut status = [0; _];
    checker.leads().then(|| sys::semaphore_status(call.arguments[0], &mut status));
    call.arguments[4] =
        checker.share_before(call, read_field(Arch::NATIVE, const { SEMID_DS.field("sem_nsems") }, &status))?;
    checker.replicate(call)
}

/// Later programs keep their address randomization, and gain no executable memory.
pub fn personality(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    const WEAKENING: u64 = 0x004_0000 | 0x020_0000 | 0x040_0000 | 0x010_0000;
    if call.arguments[0] as u32 != u32::MAX {
        call.arguments[0] &= !WEAKENING;
    }
    checker.replicate(call)
}

/// The header's version says how many sets follow.
pub fn capabilities(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    call.arguments[2] = match get_user(call.arguments[0]) {
        Ok(_LINUX_CAPABILITY_VERSION_1) => 1,
        Ok(_LINUX_CAPABILITY_VERSION_2 | _LINUX_CAPABILITY_VERSION_3) => 2,
        _ => 0,
    };
    checker.replicate(call)
}

pub fn take_terminal(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    call.arguments[2] = u64::from(call.arguments[2] as u32 == 1);
    checker.replicate(call)
}

/// `adjtimex` and `clock_adjtime`, whose `modes` says which fields count.
pub fn adjust_clock(checker: &mut Checker<'_>, call: &mut Call) -> Outcome {
    use mvx_abi::generated::constants::*;
    type Timex = [u8; TIMEX_REQUEST.size(Arch::NATIVE)];
    let position = call.spec.pointers.trailing_zeros() as usize;
    let address = call.arguments[position];
    let Ok(given) = get_user::<Timex>(address) else { return checker.replicate(call) };
    let modes = read_field(Arch::NATIVE, const { TIMEX_REQUEST.field("modes") }, &given) as i64;
    let has = |mode: Constant| modes & mode.on(Arch::NATIVE) == mode.on(Arch::NATIVE);
    let is_used = |name| match name {
        "offset" => has(ADJ_OFFSET) && modes != ADJ_OFFSET_SS_READ.on(Arch::NATIVE),
        "freq" => has(ADJ_FREQUENCY),
        "maxerror" => has(ADJ_MAXERROR),
        "esterror" => has(ADJ_ESTERROR),
        "status" => has(ADJ_STATUS),
        "constant" => has(ADJ_TIMECONST) || has(ADJ_TAI),
        "time.tv_sec" | "time.tv_usec" => has(ADJ_SETOFFSET),
        "tick" => has(ADJ_TICK),
        _ => true,
    };
    let mut request: Timex = [0; _];
    for field in TIMEX_REQUEST.fields.iter().filter(|field| is_used(field.name())) {
        write_field(Arch::NATIVE, field, &mut request, read_field(Arch::NATIVE, field, &given));
    }
    let copy = checker.scratch.bytes(&request)?;
    call.arguments[position] = copy;
    let result = checked(checker.replicate(call)?)?;
    put_user(address, &get_user::<Timex>(copy)?)?;
    Ok(result as i64)
}
