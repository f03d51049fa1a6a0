//! Installs the program's own seccomp filters: in the shim, which judges each call by them, and in each variant's
//! kernel, which enforces them but for what the shim itself needs.

use mvx_abi::generated::structs::FILTER_PROGRAM;
use mvx_abi::handover::Obstacle;
use mvx_abi::memory::{Memory, read_field};
use mvx_abi::request::Request;
use mvx_abi::seccomp::{self, ARCH, Instruction, MAX_INSTRUCTIONS, NUMBER, Rule, Shim, verdict};

use crate::arch::uaccess::{ProgramMemory, address_of};
use crate::check::{Checker, Outcome, Role};
use crate::monitor::{self, OrFail};
use crate::prelude::*;
use crate::sys;
use crate::task::Thread;
use crate::task::seccomp::{MODE_FILTER, MODE_STRICT};

const FLAG_TSYNC: u32 = 1;
const FLAG_NEW_LISTENER: u64 = 8;
/// `TSYNC`, `LOG`, `SPEC_ALLOW` and `TSYNC_ESRCH`. The others are for a listener, and the gate has the only one.
const KNOWN_FLAGS: u32 = 0b1_0111;

fn strict_filter() -> Vec<Instruction> {
    let (allow, kill) = (Rule::Verdict(verdict::ALLOW), Rule::Verdict(verdict::KILL_THREAD));
    let calls = [numbers::read, numbers::write, numbers::exit, numbers::rt_sigreturn].into_iter();
    let listed = calls.fold(kill.clone(), |rest, call| Rule::equal(NUMBER, call.native(), allow.clone(), rest));
    Rule::equal(ARCH, Arch::NATIVE.audit(), listed, kill).compile()
}

/// The mode, flags and filter that `call` asks for. The errors come in the kernel's order, since libseccomp probes.
fn requested(thread: &Thread, memory: ProgramMemory<'_>, call: &Call) -> Result<(u16, u32, Vec<Instruction>), Errno> {
    let [first, second, address, ..] = call.arguments;
    let (mode, flags) = match call.spec.number {
        numbers::prctl => (u16::try_from(second).unwrap_or(0), 0),
        _ => (first as u16 + 1, second as u32),
    };
    if ![0, mode].contains(&thread.filters.mode()) || flags & !KNOWN_FLAGS != 0 {
        return Err(Errno(EINVAL));
    } else if mode != MODE_FILTER {
        return (mode == MODE_STRICT && flags == 0 && address == 0)
            .then(|| (mode, 0, strict_filter()))
            .ok_or(Errno(EINVAL));
    }
    let header = memory.read(address, FILTER_PROGRAM.size(Arch::NATIVE))?;
    let [start, length] = [0, 1].map(|field| read_field(Arch::NATIVE, &FILTER_PROGRAM.fields[field], header));
    if start == 0 || !(1..=MAX_INSTRUCTIONS as u64).contains(&length) {
        return Err(Errno(EINVAL));
    }
    let instructions = memory.read(start, length as usize * size_of::<Instruction>())?.as_chunks::<8>().0;
    let filter: Vec<_> = instructions.iter().map(|bytes| bytemuck::cast(*bytes)).collect();
    seccomp::is_valid(&filter).then_some((mode, flags, filter)).ok_or(Errno(EINVAL))
}

fn install_in_kernel(thread: &Thread, &(mode, flags, ref filter): &(u16, u32, Vec<Instruction>)) -> Result<u64, Errno> {
    // Without a page of calls the kernel could not tell the shim's calls from any other.
    let page @ 1.. = thread.process().settings.arena else { return Ok(0) };
    let wrapped = seccomp::wrap(filter, Shim { page, pid: sys::real_pid(), leads: thread.leads() });
    if mode == MODE_STRICT {
        // That mode asks for no privilege, and allows no exec.
        sys::set_no_new_privs()?;
    }
    sys::set_seccomp_filter(flags, &[wrapped.len(), address_of(&*wrapped) as usize])
}

/// `seccomp` and `PR_SET_SECCOMP`, with a mode to set.
pub fn install(checker: &mut Checker<'_>, call: &Call) -> Outcome {
    let (thread, call) = (checker.thread, &checker.staged(call));
    checker.check(call, Class::Critical)?;
    let request = requested(thread, checker.memory(), call);
    let in_kernel = || install_in_kernel(thread, request.as_ref().map_err(|error| *error)?);
    let result = checker.leave(call, if thread.leads() { raw(in_kernel()) } else { 0 });
    let wants_listener = call.spec.number == numbers::seccomp && call.arguments[1] & FLAG_NEW_LISTENER != 0;
    match (&checker.role, result) {
        (Role::Leader(_), 0) => thread.log().page().handover.set_obstacle(Obstacle::Sandbox as u32),
        (Role::Leader(_), _) if wants_listener && call.arguments[2] != 0 => {
            monitor::warn("seccomp with SECCOMP_FILTER_FLAG_NEW_LISTENER fails with EINVAL: mvx has the only listener");
        }
        (Role::Follower(_), 0) if in_kernel() != Ok(0) => monitor::notify(Request::Unconfined),
        (Role::Follower(follower), ..0 | 1..) => follower.withdraw_approval(call),
        _ => {}
    }
    if result == 0 {
        let (mode, flags, filter) = request.or_fail("install a follower's seccomp filter");
        let (header, older) = (Instruction::statement(mode, filter.len() as u32), thread.filters.chain());
        thread.filters.set(Some([&[header], &*filter, older.as_deref().unwrap_or_default()].concat().into()));
        if flags & FLAG_TSYNC != 0 {
            thread.group().threads.lock().iter().for_each(|other| other.filters.set(thread.filters.chain()));
        }
    }
    Ok(result)
}
