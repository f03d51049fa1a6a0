//! Moves the timers that belong to a process: those of `alarm` and `setitimer`, and POSIX timers under their own ids.

use alloc::vec::Vec;

use bytemuck::{Pod, Zeroable};
use linux_raw_sys::general::*;
use mvx_abi::generated::numbers;
use mvx_abi::table::Arguments;

use super::ids;
use super::waits::{SECOND, shortened};
use crate::memory::ProgramMemory;
use crate::process::Process;
use crate::sys::{self, Errno, address_of, address_of_mut};

/// While this is on, `timer_create` takes the id that it is given. Since Linux 6.15.
const PR_TIMER_CREATE_RESTORE_IDS: u64 = 77;
const RESTORE_IDS_GET: u64 = 2;

/// The interval, and the time until it next fires.
type Setting = [[u64; 2]; 2];
/// By `ITIMER_REAL`, `ITIMER_VIRTUAL` and `ITIMER_PROF`.
pub type Alarms = [Setting; 3];

/// The kernel's `sigevent`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Event {
    value: u64,
    signal: u32,
    kind: u32,
    /// By the id that the program knows.
    thread: u32,
    rest: [u32; 11],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Timer {
    id: u32,
    clock: u32,
    event: Event,
    setting: Setting,
}

impl Event {
    fn with_real_id(self, process: &Process) -> Self {
        Self { thread: ids::real_id(process, self.thread), ..self }
    }
}

/// `timer_create` in the leader.
pub fn create(process: &Process, asked @ [clock, event, id, ..]: Arguments, run: &dyn Fn(Arguments) -> i64) -> i64 {
    let Ok(given) = ProgramMemory.get_optional::<Event>(event) else { return run(asked) };
    let real = given.map(|event| event.with_real_id(process));
    let result = run([clock, real.as_ref().map_or(0, address_of), id, 0, 0, 0]);
    if let (0, Ok(id)) = (result, ProgramMemory.get::<u32>(id)) {
        let event =
            given.unwrap_or(Event { value: id.into(), signal: SIGALRM, kind: SIGEV_SIGNAL, ..Zeroable::zeroed() });
        process.standing.timers.lock().push(Timer { id, clock: clock as u32, event, setting: Setting::default() });
    }
    result
}

pub fn forget(process: &Process, id: u32) {
    process.standing.timers.lock().retain(|timer| timer.id != id);
}

pub fn can_move(process: &Process) -> bool {
    process.standing.timers.lock().is_empty()
        || sys::plain(numbers::prctl, [PR_TIMER_CREATE_RESTORE_IDS, RESTORE_IDS_GET]).is_ok()
}

pub fn stop_alarms() -> Result<Alarms, Errno> {
    let (mut alarms, off) = (Alarms::default(), Setting::default());
    for (which, alarm) in (0..).zip(&mut alarms) {
        sys::for_program(numbers::setitimer, [which, address_of(&off), address_of_mut(alarm)])?;
    }
    Ok(alarms)
}

/// Notes the settings of the POSIX timers whose ids are `wanted`.
pub fn read(process: &Process, wanted: impl Fn(u32) -> bool) -> Result<(), Errno> {
    process.standing.timers.lock().iter_mut().filter(|timer| wanted(timer.id)).try_for_each(|timer| {
        sys::for_program(numbers::timer_gettime, [timer.id.into(), address_of_mut(&mut timer.setting)]).map(drop)
    })
}

pub fn delete_all(process: &Process) -> Vec<Timer> {
    let timers = core::mem::take(&mut *process.standing.timers.lock());
    timers.iter().for_each(|timer| _ = sys::plain(numbers::timer_delete, [timer.id.into()]));
    timers
}

/// `elapsed` has passed since the timers were read.
pub fn restore(process: &Process, alarms: Alarms, timers: Vec<Timer>, elapsed: u64) -> Result<(), Errno> {
    // Zero would stop a timer that is due.
    let advanced = |[interval, left]: Setting, per_second, elapsed| {
        [interval, if left == [0; 2] { left } else { shortened(left, per_second, elapsed).max([0, 1]) }]
    };
    for (which, [interval, left]) in (0..).zip(alarms).filter(|(_, alarm)| *alarm != Setting::default()) {
        // A periodic alarm stands still until its signal is taken.
        let (alarm, is_real) = ([interval, if left == [0; 2] { interval } else { left }], which == ITIMER_REAL);
        let alarm = advanced(alarm, 1_000_000, if is_real { elapsed } else { 0 });
        sys::for_program(numbers::setitimer, [which.into(), address_of(&alarm), 0])?;
    }
    if timers.is_empty() {
        return Ok(());
    }
    sys::plain(numbers::prctl, [PR_TIMER_CREATE_RESTORE_IDS, 1])?;
    for Timer { mut id, clock, event, setting } in timers.iter().copied() {
        let is_real = clock as i32 >= 0 && ![CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID].contains(&clock);
        let (event, setting) =
            (event.with_real_id(process), advanced(setting, SECOND, if is_real { elapsed } else { 0 }));
        sys::for_program(numbers::timer_create, [clock.into(), address_of(&event), address_of_mut(&mut id)])?;
        sys::for_program(numbers::timer_settime, [id.into(), 0, address_of(&setting), 0])?;
    }
    *process.standing.timers.lock() = timers;
    sys::plain(numbers::prctl, [PR_TIMER_CREATE_RESTORE_IDS, 0]).map(drop)
}
