//! pthread's locks. Serial threads may switch at them; parallel ones take each lock in the leader's order.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_int};

use mvx_ring::turn::Futex as _;

use super::events::LOCK_CALL;
use crate::arch;
use crate::arch::pkru::{Unprotected, with_key_open};
use crate::loader::libc_thread;
use crate::patch::library;
use crate::prelude::*;
use crate::sched::lock_order::{CLOCKS, LOCK_MODE, NO_TICK, ORDERS_LOCKS, TAKES_TURNS};
use crate::sys::Futex;
use crate::syscalls::process::robust;
use crate::task::Thread;

unsafe extern "C" {
    safe fn __errno_location() -> &'static mut c_int;
}

/// Serial threads switch only at calls, and a free lock makes none. After this many, the shim may make one.
const LOCKS_PER_CALL: u32 = 128;
const EBUSY: c_int = linux_raw_sys::errno::EBUSY as c_int;
const EOWNERDEAD: c_int = linux_raw_sys::errno::EOWNERDEAD as c_int;
const ETIMEDOUT: c_int = linux_raw_sys::errno::ETIMEDOUT as c_int;

type Arguments = [usize; 4];

/// How a follower repeats what the leader's function did.
#[derive(Clone, Copy)]
enum Way {
    /// If it succeeded, calls this function, which waits for as long as it takes.
    Take(Function),
    /// As `Take(pthread_join)`.
    Join,
    /// As `Take`, for the functions that report through `errno`.
    Semaphore,
    /// Lets go of the mutex, and takes it again in its turn. The condition itself is never waited on.
    Condition,
    /// Waits for real, and then takes the leader's word for who came last.
    Barrier,
    Once,
}

macro_rules! functions {
    ($($name:ident => $way:expr,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[allow(non_camel_case_types)]
        enum Function { $($name,)* pthread_mutex_unlock }

        const NAMES: &[&str] = &[$(concat!(stringify!($name), "\0"),)* "pthread_mutex_unlock\0"];

        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize) -> c_int {
            use {Function::*, Way::*};
            run($name, $way, [a, b, c, d])
        })*
    };
}

functions! {
    pthread_mutex_lock => Take(pthread_mutex_lock),
    pthread_mutex_trylock => Take(pthread_mutex_lock),
    pthread_mutex_timedlock => Take(pthread_mutex_lock),
    pthread_mutex_clocklock => Take(pthread_mutex_lock),
    pthread_rwlock_rdlock => Take(pthread_rwlock_rdlock),
    pthread_rwlock_tryrdlock => Take(pthread_rwlock_rdlock),
    pthread_rwlock_timedrdlock => Take(pthread_rwlock_rdlock),
    pthread_rwlock_clockrdlock => Take(pthread_rwlock_rdlock),
    pthread_rwlock_wrlock => Take(pthread_rwlock_wrlock),
    pthread_rwlock_trywrlock => Take(pthread_rwlock_wrlock),
    pthread_rwlock_timedwrlock => Take(pthread_rwlock_wrlock),
    pthread_rwlock_clockwrlock => Take(pthread_rwlock_wrlock),
    pthread_spin_lock => Take(pthread_spin_lock),
    pthread_spin_trylock => Take(pthread_spin_lock),
    pthread_join => Join,
    pthread_tryjoin_np => Join,
    pthread_timedjoin_np => Join,
    pthread_clockjoin_np => Join,
    sem_wait => Semaphore,
    sem_trywait => Semaphore,
    sem_timedwait => Semaphore,
    sem_clockwait => Semaphore,
    pthread_cond_wait => Condition,
    pthread_cond_timedwait => Condition,
    pthread_cond_clockwait => Condition,
    pthread_barrier_wait => Barrier,
    pthread_once => Once,
}

/// libc's own definitions. For ARM, LLVM 22 miscompiles a tail call through a 64-bit atomic.
pub static REAL_FUNCTIONS: Unprotected<[AtomicUsize; NAMES.len()]> = Unprotected([const { AtomicUsize::new(0) }; _]);

pub fn find_real_functions() {
    for (place, name) in REAL_FUNCTIONS.0.iter().zip(NAMES) {
        place.store(library::real_function(CStr::from_bytes_until_nul(name.as_bytes()).unwrap_or_default()), Relaxed);
    }
}

fn enter_shim(arguments: [u64; 4]) -> i64 {
    // SAFETY: `lock_call` reads only the numbers, and writes at most the array that `read_outcome` passes.
    unsafe { arch::program_call(LOCK_CALL, arguments) }
}

/// In the leader. `taken` is the address of the lock that the operation has taken.
fn log_outcome(operation: u32, outcome: c_int, taken: Option<usize>) {
    enter_shim([operation.into(), (outcome as u32).into(), taken.unwrap_or(0) as u64, 0]);
}

/// A follower's turn at a lock, which passes to the next thread when this is dropped.
struct Turn([u32; 2]);

impl Drop for Turn {
    fn drop(&mut self) {
        with_key_open(|| CLOCKS[self.0[0] as usize].advance::<Futex>(self.0[1]));
    }
}

/// In a follower: the leader's outcome, and this thread's turn if it took a lock.
fn read_outcome(operation: u32) -> (c_int, Option<Turn>) {
    let mut tick = NO_TICK;
    let outcome = enter_shim([operation.into(), &raw mut tick as u64, 0, 0]) as c_int;
    let clock = CLOCKS.get(tick[0] as usize).inspect(|clock| with_key_open(|| clock.wait_for::<Futex>(tick[1])));
    (outcome, clock.map(|_| Turn(tick)))
}

#[inline]
fn real(function: Function, [a, b, c, d]: Arguments) -> c_int {
    type Real = extern "C" fn(usize, usize, usize, usize) -> c_int;
    // SAFETY: start-up has found the function before any of the program's code ran. It gets the program's own
    // arguments, or the first of them.
    unsafe { core::mem::transmute::<usize, Real>(REAL_FUNCTIONS.0[function as usize].load(Relaxed))(a, b, c, d) }
}

fn with_thread<T>(work: impl FnOnce(&Thread) -> T) -> T {
    with_key_open(|| Thread::with_current(work))
}

#[inline(always)]
fn run(function: Function, way: Way, arguments: Arguments) -> c_int {
    match LOCK_MODE.0.mode.load(Relaxed) {
        ORDERS_LOCKS if with_thread(Thread::leads) => return lead(function, way, arguments),
        ORDERS_LOCKS => return follow(function, way, arguments),
        TAKES_TURNS => return take_turns(function, way, arguments),
        _ => {}
    }
    real(function, arguments)
}

/// jemalloc takes its locks by trying them, as often as addresses decide. Counted, they would make the variants switch
/// threads at different places. So tries count only in a long run on one mutex.
fn keeps_trying(mutex: usize) -> bool {
    const LONG_RUN: u32 = 1024;
    let mode = &LOCK_MODE.0;
    let tries = if mode.last_tried.load(Relaxed) == mutex { mode.tries.load(Relaxed).saturating_add(1) } else { 0 };
    mode.last_tried.store(mutex, Relaxed);
    mode.tries.store(tries, Relaxed);
    tries >= LONG_RUN
}

fn take_turns(function: Function, way: Way, arguments: Arguments) -> c_int {
    if matches!(way, Way::Take(_) | Way::Semaphore)
        && (function != Function::pthread_mutex_trylock || keeps_trying(arguments[0]))
    {
        let taken = LOCK_MODE.0.locks_taken.load(Relaxed).wrapping_add(1);
        LOCK_MODE.0.locks_taken.store(taken, Relaxed);
        if taken.is_multiple_of(LOCKS_PER_CALL) {
            enter_shim([0, 0, taken.into(), 0]);
        }
    }
    let (spins, mutex) =
        (function == Function::pthread_spin_lock, arguments[usize::from(matches!(way, Way::Condition))]);
    loop {
        match real(if spins { Function::pthread_spin_trylock } else { function }, arguments) {
            // SAFETY: the call has no effect.
            EBUSY if spins => _ = unsafe { arch::program_call(numbers::sched_yield.native(), [0; 4]) },
            outcome @ EBUSY if function != Function::pthread_mutex_trylock => return outcome,
            outcome @ (EBUSY | EOWNERDEAD) if enter_shim([outcome as u64, mutex as u64, 0, 0]) == 1 => {}
            outcome => return outcome,
        }
    }
}

/// Returns the operation that the thread was in.
fn set_operation(operation: u32) -> u32 {
    with_thread(|thread| thread.lock_operation.swap(operation, Relaxed))
}

fn lead(function: Function, way: Way, arguments: Arguments) -> c_int {
    let operation = function as u32 + 1;
    if with_thread(|thread| thread.inbox.is_full()) && !matches!(way, Way::Barrier) {
        // The signal is delivered before the operation.
        enter_shim([operation.into(), 0, 0, 1]);
    }
    // While the thread sleeps in here, its followers wait at this operation and can take a signal with it.
    let outer = set_operation(if matches!(way, Way::Barrier) { 0 } else { operation });
    let result = if matches!(way, Way::Once) { return lead_once(outer, arguments) } else { real(function, arguments) };
    set_operation(outer);
    let (outcome, taken) = match way {
        Way::Take(_) => (result, [0, EOWNERDEAD].contains(&result).then_some(arguments[0])),
        Way::Join => (result, (result == 0).then_some(arguments[0]).inspect(|joined| await_exit(*joined))),
        Way::Semaphore if result != 0 => (*__errno_location(), None),
        Way::Semaphore => (0, Some(arguments[0])),
        Way::Condition => (result, Some(arguments[1])),
        Way::Barrier | Way::Once => (result, None),
    };
    log_outcome(operation, outcome, taken);
    result
}

fn follow(function: Function, way: Way, arguments: Arguments) -> c_int {
    let mutex = [arguments[1], 0, 0, 0];
    let was_held = matches!(way, Way::Condition) && real(Function::pthread_mutex_unlock, mutex) == 0;
    if matches!(way, Way::Barrier) {
        real(function, arguments);
    }
    let (outcome, turn) = read_outcome(function as u32 + 1);
    if outcome == EOWNERDEAD {
        let mutex = arguments[usize::from(matches!(way, Way::Condition))];
        with_thread(|thread| robust::mark_unless_own(thread.group(), mutex as u64));
    }
    match (way, &turn) {
        (Way::Once, _) => return follow_once(outcome, turn, arguments),
        (Way::Take(waiting), Some(_)) => _ = real(waiting, arguments),
        (Way::Join, Some(_)) => {
            real(Function::pthread_join, arguments);
            await_exit(arguments[0]);
        }
        (Way::Semaphore, Some(_)) => while real(Function::sem_wait, arguments) != 0 {},
        (Way::Semaphore, None) => {
            *__errno_location() = outcome;
            return -1;
        }
        (Way::Condition, _) if was_held || [0, ETIMEDOUT].contains(&outcome) => {
            _ = real(Function::pthread_mutex_lock, mutex)
        }
        _ => {}
    }
    outcome
}

/// From glibc 2.43 on, the first thread lets its joiner go before it counts itself out. Whichever of the two then
/// counts last calls `exit`, and that must be the same one in every variant.
fn await_exit(joined: usize) {
    with_thread(|thread| {
        let has_exited = &thread.process().first_thread_has_exited;
        while joined == libc_thread::FIRST.load(Relaxed) && has_exited.load(Acquire) == 0 {
            Futex::wait(has_exited, 0, None);
        }
    });
}

/// What `pthread_once`'s routine needs, as it takes no argument.
struct Once {
    control: usize,
    routine: extern "C" fn(),
    has_run: bool,
    turn: Option<Turn>,
}

const ONCE: u32 = Function::pthread_once as u32 + 1;

/// Calls the real function with a routine that first says, or lets it be known, that this thread has won.
fn call_once([control, routine, ..]: Arguments, turn: Option<Turn>) -> bool {
    extern "C" fn win() {
        // SAFETY: `call_once` has just set the pointer, and its frame outlives this call.
        let once = unsafe { &mut *(with_thread(|thread| thread.once.load(Relaxed)) as *mut Once) };
        (once.has_run, once.turn) = (true, None);
        if with_thread(Thread::leads) {
            set_operation(0);
            log_outcome(ONCE, 1, Some(once.control));
        }
        (once.routine)();
    }
    // SAFETY: the second argument of `pthread_once` is such a function.
    let routine = unsafe { core::mem::transmute::<usize, extern "C" fn()>(routine) };
    let mut once = Once { control, routine, has_run: false, turn };
    with_thread(|thread| thread.once.store(&raw mut once as usize, Relaxed));
    real(Function::pthread_once, [control, win as *const () as usize, 0, 0]);
    once.has_run
}

fn lead_once(outer: u32, arguments: Arguments) -> c_int {
    let has_won = call_once(arguments, None);
    set_operation(outer);
    if !has_won {
        log_outcome(ONCE, 0, Some(arguments[0]));
    }
    0
}

/// A loser's turn comes after the winner's, so it finds the routine begun and only waits for its end.
fn follow_once(has_won: c_int, turn: Option<Turn>, arguments: Arguments) -> c_int {
    call_once(arguments, turn.filter(|_| has_won != 0));
    0
}
