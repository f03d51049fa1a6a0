//! Exec. The core inspects the program first, and the new one starts with the shim whatever its environment.
//!
//! The `Leave` record of an exec that succeeds is written by the leader's new program.

use linux_raw_sys::general::*;
use mvx_abi::control::{HIDDEN_MARK, SHIM_DIRECTORY};
use mvx_abi::record::MAX_PAYLOAD;
use mvx_abi::request::Request;
use mvx_abi::request::ShimDescriptors;
use mvx_ring::pages::Phase;
use mvx_state::signals::SignalMask;

use super::exec_arguments;
use super::exec_inspection::{INTERPRETER_DEPTH, Prepared, Target, inspect};
use super::exec_state::ExecState;
use crate::arch::uaccess::{address_of, get_optional, pointers};
use crate::check::{Checker, Outcome};
use crate::log::Note;
use crate::monitor::{self, OrFail};
use crate::prelude::*;
use crate::signal::delivery;
use crate::sys::{self, Fd, Text};
use crate::syscalls::fs::descriptors;
use crate::{arch, sched};

/// The `ExecState::reloads` of the next exec.
pub static RELOADS: AtomicU64 = AtomicU64::new(0);

pub fn exec(checker: &mut Checker<'_>, mask: &mut SignalMask, call: &Call) -> Outcome {
    let (thread, call) = (checker.thread, &checker.staged(call));
    descriptors::verify_tails(checker.process);
    checker.check(call, Class::Critical)?;
    let target = Target::of(call);
    if let Some(follower) = checker.follower() {
        follower.approve(call);
        let result = checker.leave(call, 0);
        if result == 0 {
            follow(checker, mask.get(), call.line, target).or_fail("exec a follower's program");
        }
        checker.follower().inspect(|follower| follower.withdraw_approval(call));
        return Ok(result);
    }
    sched::lock_order::wait_for_other_threads(thread.group());
    let result =
        if delivery::hold_back(thread, mask) { RESTART } else { raw(lead(checker, mask.get(), call.line, target)) };
    thread.log().status().set(Phase::InCall);
    Ok(checker.leave(call, result))
}

fn lead(checker: &mut Checker<'_>, mask: u64, line: usize, mut target: Target) -> Result<u64, Errno> {
    if checker.process.shares_descriptors.load(Relaxed) {
        // As the kernel would later, so that the other process gets none of the descriptors for the new shim.
        const CLOSE_RANGE_UNSHARE: u32 = 2;
        sys::access(target.path).and_then(|_| sys::close_range(u32::MAX, u32::MAX, CLOSE_RANGE_UNSHARE)).ok();
    }
    let (prepared, interpreters) = inspect(checker.scratch, target)?;
    let state = ExecState::new(checker.thread, mask, line, target.arguments);
    let interpreters = interpreters.into_iter().filter(|word| *word != 0);
    if !prepared.launcher.is_empty() && interpreters.clone().next().is_some() {
        // The kernel will not see the script, so its work on the arguments is done here.
        target.arguments =
            checker.scratch.list(interpreters.chain([target.path]).chain(pointers(target.arguments).skip(1)))?;
    }
    start_program(checker, state, target, &prepared)
}

fn follow(checker: &mut Checker<'_>, mask: u64, line: usize, target: Target) -> Result<u64, Errno> {
    // The leader's kernel has put any interpreters in the place of the first argument.
    let (scratch, mut leading, mut count) = (checker.scratch, [0; 2 * INTERPRETER_DEPTH + 1], 0);
    while let Some(text) =
        checker.follower().filter(|_| count < leading.len()).and_then(|it| it.log.read_note(Note::Argument))
    {
        leading[count] = scratch.string([text])?;
        count += 1;
    }
    checker.end_record();
    checker.publish();
    let arguments =
        scratch.list(leading.into_iter().take(count).chain(pointers(target.arguments).skip(count.min(1))))?;
    let hides = checker.process.settings.hides_loader_variables != 0;
    let environment = exec_arguments::changed(scratch, target.environment, |_, entry| {
        let text = scratch.memory().string(entry, if hides { usize::MAX } else { 0 });
        if text.starts_with(b"LD_") { scratch.string([&[HIDDEN_MARK], &text[1..]]) } else { Ok(entry) }
    })?;
    run_own_program(checker, ExecState::new(checker.thread, mask, line, arguments), [arguments, environment], false)
}

/// In a follower, execs its own build of the program that the leader runs.
pub fn run_own_program(
    checker: &mut Checker<'_>,
    state: ExecState,
    [arguments, environment]: [u64; 2],
    through_loader: bool,
) -> Result<u64, Errno> {
    let prepared = Prepared::new(checker.scratch, monitor::request(Request::GetProgram { through_loader }, None)?)?;
    let target =
        Target { directory: prepared.program.0, path: address_of(c""), arguments, environment, flags: AT_EMPTY_PATH };
    start_program(checker, state, target, &prepared)
}

fn start_program(
    checker: &mut Checker<'_>,
    state: ExecState,
    mut target: Target,
    prepared: &Prepared<'_>,
) -> Result<u64, Errno> {
    if prepared.is_injected
        || sys::access(Text::new(format_args!("{SHIM_DIRECTORY}{}\0", prepared.shim.0)).as_bytes()).is_ok()
    {
        return replace_program(checker, state, target, prepared, None);
    }
    // This root has no /proc, so the loader finds the shim from a working directory outside it, and the shim goes back.
    let (here, descriptors) =
        (sys::with_spare_descriptors(|| sys::open(AT_FDCWD, c".", O_PATH))?, monitor::open(Request::OpenFdDirectory)?);
    if target.directory == AT_FDCWD {
        target.directory = here.0;
    }
    sys::fchdir(descriptors.0)?;
    let outcome = replace_program(checker, state, target, prepared, Some(&here));
    sys::fchdir(here.0).or_fail("return to the working directory");
    outcome
}

fn replace_program(
    checker: &mut Checker<'_>,
    state: ExecState,
    target: Target,
    prepared: &Prepared<'_>,
    here: Option<&Fd>,
) -> Result<u64, Errno> {
    let (process, settings, scratch) = (checker.process, &checker.process.settings, checker.scratch);
    let state = ExecState { reloads: state.reloads.max(RELOADS.load(Relaxed)), ..state };
    let (shim, state) = (&prepared.shim, state.write(checker.thread)?);
    let shim_directory = if here.is_some() { "./" } else { SHIM_DIRECTORY };
    [shim, &state].into_iter().chain(here).try_for_each(Fd::keep_across_exec)?;
    get_optional::<usize>(target.environment)?;
    let launched = exec_arguments::arguments(scratch, prepared, shim_directory, target.arguments)?;
    let (kept, here) = (launched.and_then(|(_, kept)| kept).unwrap_or(-1), here.map_or(-1, |here| here.0));
    let socket = process.monitor_socket.load(Relaxed);
    let variables = [
        format_args!("{shim_directory}{}", shim.0),
        format_args!("{socket},{},{},{here},{kept},{}", shim.0, state.0, settings.arena),
    ];
    let environment = if prepared.is_injected {
        let descriptors = ShimDescriptors { monitor_socket: socket, image: shim.0, state: state.0 };
        monitor::request(Request::Inject { tid: sys::real_tid(), descriptors }, None)?;
        target.environment
    } else {
        exec_arguments::environment(scratch, settings.is_emulated != 0, target.environment, variables)?
    };

    checker.release_process_turn();
    checker.thread.log().status().set(Phase::Loading);
    // The raised limit puts the libraries into this variant's range.
    let limits = settings.code.moves_libraries().then(|| sys::limit(RLIMIT_STACK));
    limits.and_then(|[_, hard]| sys::set_limit(RLIMIT_STACK, &[settings.code.stack_limit(sys::random())?, hard]).ok());
    arch::trap_counter(false);
    let failure = match launched {
        Some((arguments, _)) => sys::execve(prepared.launcher, arguments, environment),
        None => sys::execveat(target.directory, target.path, target.arguments, environment, target.flags),
    };
    arch::trap_counter(!process.is_mixed());
    limits.map(|limits| sys::set_limit(RLIMIT_STACK, &limits));
    prepared
        .is_injected
        .then(|| monitor::request(Request::CancelInjection, None).or_fail("go on after an exec has failed"));
    failure
}

/// In the leader's new program, whose `argv` is `arguments`.
pub fn log_success(checker: &mut Checker<'_>, state: &ExecState, arguments: u64) {
    checker.thread.tid.store(state.tid, Relaxed);
    checker.leave(&Call::event(state.line as usize, 0), 0);
    let added = pointers(arguments).count().saturating_sub(state.argument_count as usize);
    let (replaced, memory) =
        (if added == 0 { 0 } else { added + usize::from(state.argument_count != 0) }, checker.memory());
    for argument in pointers(arguments).take(replaced) {
        checker
            .leader()
            .into_iter()
            .for_each(|it| it.log.write_note(Note::Argument, memory.string(argument, MAX_PAYLOAD)));
    }
    checker.end_record();
    checker.publish();
}
