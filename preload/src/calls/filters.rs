//! The program's own seccomp filters. Every variant judges each call by them before anything else, and its kernel
//! enforces them too, but for what the shim itself needs.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::*};

use linux_raw_sys::errno::{EINVAL, ENOSYS};
use linux_raw_sys::general::*;
use mvx_abi::canonical::{Memory, read_field, translate_result};
use mvx_abi::generated::numbers;
use mvx_abi::generated::structs::FILTER_PROGRAM;
use mvx_abi::handover::Obstacle;
use mvx_abi::seccomp::{self, ARCH, Data, Instruction, MAX_INSTRUCTIONS, NUMBER, Rule, Shim, verdict};
use mvx_abi::table::Arguments;
use mvx_abi::{Arch, Call, Class};

use super::{exit, mixed};
use crate::arch::Entry;
use crate::control;
use crate::guard::{self, arena};
use crate::lock::Lock;
use crate::memory::ProgramMemory;
use crate::signals::{self, SignalInfo};
use crate::sys::{self, Errno, raw};
use crate::thread::Thread;

const SET_MODE_FILTER: u64 = 1;
const MODE_STRICT: u16 = 1;
const MODE_FILTER: u16 = 2;
const FLAG_TSYNC: u32 = 1;
/// `TSYNC`, `LOG`, `SPEC_ALLOW` and `TSYNC_ESRCH`. The others are for a listener, and the gate has the only one.
const KNOWN_FLAGS: u32 = 0b1_0111;

/// A thread's filters in one list, from the newest on. Each has a header with its mode as the code, and its length.
type Chain = Arc<[Instruction]>;

#[derive(Default)]
pub struct Filters {
    is_on: AtomicBool,
    chain: Lock<Option<Chain>>,
}

fn each(mut chain: &[Instruction]) -> impl Iterator<Item = &[Instruction]> {
    core::iter::from_fn(move || {
        let length = chain.split_off_first()?.k as usize;
        chain.split_off(..length)
    })
}

impl Filters {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Acquire)
    }

    pub fn chain(&self) -> Option<Chain> {
        self.chain.lock().clone()
    }

    pub fn set(&self, chain: Option<Chain>) {
        let is_on = chain.is_some();
        *self.chain.lock() = chain;
        self.is_on.store(is_on, Release);
    }

    pub fn inherit(&self, other: &Self) {
        self.set(other.chain());
    }

    /// As `PR_GET_SECCOMP` gives it. The variant's own filter is not the program's.
    pub fn mode(&self) -> u16 {
        self.chain.lock().as_ref().and_then(|chain| chain.first()).map_or(0, |header| header.code)
    }

    fn verdict(&self, data: &Data) -> u32 {
        let chain = self.chain.lock();
        let verdicts = each(chain.as_deref().unwrap_or_default()).map(|filter| seccomp::run(filter, data));
        verdicts.min_by_key(|verdict| verdict::rank(*verdict)).unwrap_or(verdict::ALLOW)
    }

    /// Whether the shim may make a call of its own that the kernel leaves to the program's filters.
    pub fn allow(&self, number: impl Into<u32>, arguments: Arguments) -> bool {
        verdict::allows(self.verdict(&Data { number: number.into(), arch: Arch::NATIVE.audit(), caller: 0, arguments }))
    }
}

/// A call by its old number. The filters may forbid its modern form, so the kernel gets it as the program made it.
pub struct OldCall {
    number: u32,
    arguments: Arguments,
}

impl OldCall {
    #[cold]
    pub fn instead_of(&self, call: &Call, modern: &Arguments) -> Option<(u32, Arguments)> {
        Some((self.number, seccomp::in_old_form(self.number, self.arguments, call, *modern)?))
    }
}

/// Whether the shim's code has made up a call that a bare program does not make, as when it stands in for the vDSO.
fn is_made_up(caller: u64, number: u32, clock: u32) -> bool {
    use numbers::*;
    let is = |calls: &[mvx_abi::arch::Number]| calls.iter().any(|call| call.on(Arch::NATIVE) == Some(number));
    let is_processor_time = (clock as i32) < 0 || [CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID].contains(&clock);
    arena::holds(caller)
        && (is(&[gettimeofday, time, getcpu, getrandom, gettid])
            || is(&[clock_gettime, clock_gettime_narrow, clock_getres, clock_getres_narrow]) && !is_processor_time)
}

/// Returns whether the filters let the call through. If not, it has been finished as their verdict says.
#[inline(never)]
pub fn pass(thread: &mut Thread, entry: Entry, number: u32, arguments: Arguments) -> bool {
    let (caller, is_native) = (thread.context().original_caller(), entry == Entry::Call);
    let arch = if is_native { Arch::NATIVE } else { Arch::I386 };
    let data = Data { number, arch: arch.audit(), caller, arguments };
    let found = thread.block.filters.verdict(&data);
    if verdict::allows(found) || is_made_up(caller, number, arguments[0] as u32) {
        thread.old_call = Some(OldCall { number, arguments });
        return true;
    }
    let error = match verdict::action(found) {
        verdict::ERRNO => Some(u32::from(found as u16).min(4095)),
        // There is neither a tracer nor a listener.
        verdict::TRACE | verdict::USER_NOTIF => Some(ENOSYS),
        _ => None,
    };
    let call = Call::from_registers(if is_native { number } else { u32::MAX }, arguments);
    // Variants need not make the same local calls.
    if error.is_none() || call.spec.class != Class::Local {
        let canonical = translate_result(sys::error(error.unwrap_or(0)), Arch::NATIVE, Arch::CANONICAL);
        let mut event = Call::event(Call::FILTERED, call.line as u64);
        event.arguments[1] = (if error.is_some() { verdict::ERRNO | -canonical as u32 } else { found }).into();
        thread.check(&event, if error.is_some() { Class::Input } else { Class::Critical });
        thread.leave(&event, 0);
    }
    match (error, verdict::action(found)) {
        (Some(error), _) => {
            thread.context().set_result(sys::error(error));
            if thread.is_checked {
                thread.finish(None);
            }
        }
        (_, verdict::TRAP) => signals::force(thread, &SignalInfo::of_trap(&data, found)),
        (_, verdict::KILL_THREAD) if thread.process.has_threads() => {
            thread.end_record();
            let restart = exit::exit(thread, &Call::from_registers(numbers::exit.native(), [0; 6]));
            thread.finish(Some(restart));
        }
        _ => signals::die_of(thread, if thread.block.filters.mode() == MODE_STRICT { SIGKILL } else { SIGSYS }),
    }
    false
}

fn strict_filter() -> Vec<Instruction> {
    let (allow, kill) = (Rule::Verdict(verdict::ALLOW), Rule::Verdict(verdict::KILL_THREAD));
    let calls = [numbers::read, numbers::write, numbers::exit, numbers::rt_sigreturn].into_iter();
    let listed = calls.fold(kill.clone(), |rest, call| Rule::equal(NUMBER, call.native(), allow.clone(), rest));
    Rule::equal(ARCH, Arch::NATIVE.audit(), listed, kill).compile()
}

/// The mode, flags and filter that `call` asks for. The errors come in the kernel's order, since libseccomp probes.
fn requested(thread: &Thread, call: &Call) -> Result<(u16, u32, Vec<Instruction>), Errno> {
    let [first, second, address, ..] = call.arguments;
    let (mode, flags) = match call.spec.number {
        numbers::prctl => (u16::try_from(second).unwrap_or(0), 0),
        _ => (first as u16 + 1, second as u32),
    };
    if ![0, mode].contains(&thread.block.filters.mode()) || flags & !KNOWN_FLAGS != 0 {
        return Err(Errno(EINVAL));
    } else if mode != MODE_FILTER {
        return (mode == MODE_STRICT && flags == 0 && address == 0)
            .then(|| (mode, 0, strict_filter()))
            .ok_or(Errno(EINVAL));
    }
    let header = ProgramMemory.read(address, FILTER_PROGRAM.size(Arch::NATIVE))?;
    let [start, length] = [0, 1].map(|field| read_field(Arch::NATIVE, &FILTER_PROGRAM.fields[field], header));
    if start == 0 || !(1..=MAX_INSTRUCTIONS as u64).contains(&length) {
        return Err(Errno(EINVAL));
    }
    let instructions = ProgramMemory.read(start, length as usize * size_of::<Instruction>())?.as_chunks::<8>().0;
    let filter: Vec<_> = instructions.iter().map(|bytes| bytemuck::cast(*bytes)).collect();
    seccomp::is_valid(&filter).then_some((mode, flags, filter)).ok_or(Errno(EINVAL))
}

fn install_in_kernel(thread: &Thread, mode: u16, flags: u32, filter: &[Instruction]) -> Result<u64, Errno> {
    // Without a page of calls the kernel could not tell the shim's calls from any other.
    let page @ 1.. = thread.process.settings.arena else { return Ok(0) };
    let wrapped = seccomp::wrap(filter, Shim { page, pid: sys::real_pid(), leads: thread.leads });
    let program = [wrapped.len(), sys::address_of(&*wrapped) as usize];
    if mode == MODE_STRICT {
        // That mode asks for no privilege, and allows no exec.
        sys::plain(numbers::prctl, [linux_raw_sys::prctl::PR_SET_NO_NEW_PRIVS.into(), 1])?;
    }
    sys::for_program(numbers::seccomp, [SET_MODE_FILTER, flags.into(), sys::address_of(&program)])
}

/// `seccomp` and `PR_SET_SECCOMP`, with a mode to set.
pub fn install(thread: &mut Thread, call: &Call) -> i64 {
    let call = &thread.staged(call);
    let mut comparable = *call;
    if mixed::is_on() {
        // Each architecture's filter names its own calls. The verdicts are compared all the same.
        comparable.arguments[2] = 0;
    }
    thread.check(&comparable, Class::Critical);
    let request = requested(thread, call);
    let in_kernel = |thread: &Thread| {
        let (mode, flags, filter) = request.as_ref().map_err(|error| *error)?;
        install_in_kernel(thread, *mode, *flags, filter)
    };
    let result = thread.leave(call, if thread.leads { raw(in_kernel(thread)) } else { 0 });
    if result != 0 {
        guard::withdraw_consent(thread, call);
        if thread.leads && call.spec.number == numbers::seccomp && call.arguments[1] & 8 != 0 && call.arguments[2] != 0
        {
            control::warn(format_args!(
                "seccomp with SECCOMP_FILTER_FLAG_NEW_LISTENER fails with EINVAL: mvx has the only listener"
            ));
        }
        return result;
    }
    if !thread.leads && in_kernel(thread) != Ok(0) {
        super::root::tell_unconfined(thread);
    }
    let Ok((mode, flags, filter)) = request else {
        control::fail(format_args!("a follower's seccomp filter is invalid"))
    };
    let (header, older) = (Instruction::statement(mode, filter.len() as u32), thread.block.filters.chain());
    thread.block.filters.set(Some([&[header], &*filter, older.as_deref().unwrap_or_default()].concat().into()));
    if flags & FLAG_TSYNC != 0 {
        thread.process.threads.lock().iter().for_each(|other| other.block.filters.inherit(&thread.block.filters));
    }
    if thread.leads {
        thread.pages.log.handover.set_obstacle(Obstacle::Sandbox as u32);
    }
    0
}
