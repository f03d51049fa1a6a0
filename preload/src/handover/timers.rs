//! Moves the timers that belong to a process: those of `alarm` and `setitimer`, and POSIX timers under their own ids.

use linux_raw_sys::general::*;

use crate::execute::ids;
use crate::execute::waits::{SECOND, shortened};
use crate::prelude::*;
use crate::sys::{self, TimerSetting};
use crate::task::ThreadGroup;
use crate::task::handover::{PosixTimer, RoleState, SignalEvent};

/// By `ITIMER_REAL`, `ITIMER_VIRTUAL` and `ITIMER_PROF`.
pub type Alarms = [TimerSetting; 3];
const OFF: TimerSetting = [[0; 2]; 2];

pub fn can_move(role: &RoleState) -> bool {
    role.timers.lock().is_empty() || sys::restore_timer_ids(2).is_ok()
}

pub fn stop_alarms() -> Result<Alarms, Errno> {
    let mut alarms = Alarms::default();
    (0..).zip(&mut alarms).try_for_each(|(which, alarm)| sys::setitimer(which, &OFF, alarm).map(drop)).map(|()| alarms)
}

/// Notes the settings of the POSIX timers whose ids are `wanted`.
pub fn read(role: &RoleState, wanted: impl Fn(u32) -> bool) -> Result<(), Errno> {
    let mut timers = role.timers.lock();
    timers.iter_mut().filter(|it| wanted(it.id)).try_for_each(|it| sys::timer_gettime(it.id, &mut it.setting).map(drop))
}

pub fn delete_all(role: &RoleState) -> Vec<PosixTimer> {
    let timers = core::mem::take(&mut *role.timers.lock());
    timers.iter().for_each(|timer| _ = sys::timer_delete(timer.id));
    timers
}

/// `elapsed` has passed since the timers were read.
pub fn restore(group: &ThreadGroup, alarms: Alarms, timers: Vec<PosixTimer>, elapsed: u64) -> Result<(), Errno> {
    // Zero would stop a timer that is due.
    let advanced = |[interval, left]: TimerSetting, per_second, elapsed| {
        [interval, if left == [0; 2] { left } else { shortened(left, per_second, elapsed).max([0, 1]) }]
    };
    for (which, [interval, left]) in (0..).zip(alarms).filter(|(_, alarm)| *alarm != OFF) {
        // A periodic alarm stands still until its signal is taken.
        let (alarm, is_real) = ([interval, if left == [0; 2] { interval } else { left }], which == ITIMER_REAL);
        sys::setitimer(which, &advanced(alarm, 1_000_000, if is_real { elapsed } else { 0 }), &mut { OFF })?;
    }
    if timers.is_empty() {
        return Ok(());
    }
    sys::restore_timer_ids(1)?;
    for PosixTimer { mut id, clock, event, setting } in timers.iter().copied() {
        let is_real = clock as i32 >= 0 && ![CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID].contains(&clock);
        sys::timer_create(clock, &SignalEvent { thread: ids::real_id(group, event.thread), ..event }, &mut id)?;
        sys::timer_settime(id, &advanced(setting, SECOND, if is_real { elapsed } else { 0 }))?;
    }
    *group.process.role.timers.lock() = timers;
    sys::restore_timer_ids(0).map(drop)
}
