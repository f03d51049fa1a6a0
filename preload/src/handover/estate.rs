//! All that the leader's process has and a follower's lacks, and how it passes from one to the other.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use bytemuck::{Contiguous, Pod, Zeroable};
use linux_raw_sys::errno::{ECHILD, EPROTO};
use linux_raw_sys::general::*;
use mvx_abi::generated::numbers;
use mvx_abi::handover::Obstacle;

use super::descriptors::{self, Open};
use super::line::Line;
use super::{pause, timers, waits};
use crate::space::SPACE;
use crate::sys::{self, Errno, Fd};
use crate::thread::Thread;

/// The first message. The working folder comes with it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Will {
    limits: [[u64; 2]; RLIM_NLIMITS as usize],
    alarms: timers::Alarms,
    /// When the timers were read.
    time: u64,
    umask: u32,
    has_socket_timeouts: u32,
    control: i32,
    /// One more than the highest of the program's descriptors.
    descriptor_end: i32,
}

pub struct Estate {
    will: Will,
    descriptors: Vec<Open>,
}

/// Changes nothing, so that the leader can still stay.
pub fn survey(thread: &mut Thread) -> Result<Estate, Obstacle> {
    let process = thread.process;
    let anchor = thread.pages.log.handover.obstacle().and_then(Obstacle::from_integer);
    // Also those that have ended, and that only this process can wait for.
    let any_child = [P_ALL.into(), 0, 0, (WEXITED | WNOHANG | WNOWAIT | __WALL).into(), 0];
    let obstacles = [
        (sys::plain(numbers::waitid, any_child) != Err(Errno(ECHILD)), Obstacle::Children),
        (process.descriptors.has_own_file(), Obstacle::OwnFile),
        (!thread.settle_held(), Obstacle::UnsentOutput),
        (process.takes_turns.load(Relaxed) || SPACE.lock().shared_at(0, u64::MAX).is_some(), Obstacle::SharedMemory),
        (!timers::can_move(process), Obstacle::OldKernel),
    ];
    anchor.or(obstacles.into_iter().find_map(|(holds, obstacle)| holds.then_some(obstacle))).map_or(Ok(()), Err)?;

    let control = process.control.load(Relaxed);
    let descriptors = descriptors::list(control).map_err(|_| Obstacle::Descriptors)?;
    let will = Will {
        limits: core::array::from_fn(|resource| sys::limit(resource as u32)),
        has_socket_timeouts: process.standing.has_socket_timeouts.load(Relaxed).into(),
        control,
        descriptor_end: descriptors.last().map_or(0, |last| last.number + 1),
        ..Zeroable::zeroed()
    };
    let has_room = will.descriptor_end as u64 + descriptors::SPARE <= will.limits[RLIMIT_NOFILE as usize][1];
    has_room.then_some(Estate { will, descriptors }).ok_or(Obstacle::Descriptors)
}

/// Afterwards this process has none of it.
pub fn bequeath(thread: &Thread, Estate { mut will, descriptors }: Estate, line: &Line) -> Result<(), Errno> {
    let (process, folder) = (thread.process, sys::open(AT_FDCWD, c".", O_PATH)?);
    will.umask = sys::plain(numbers::umask, [0o077])? as u32;
    (will.time, will.alarms) = (waits::now(), timers::stop_alarms()?);
    timers::read(process, |_| true)?;
    pause::drain_threads(thread);
    let mut signals = process.standing.signals.lock();
    // One that has fired since must not fire again.
    timers::read(process, |timer| signals.iter().any(|signal| signal.is_from_timer(timer)))?;

    line.send(&[will], &[folder.number()])?;
    descriptors::send(&descriptors, line)?;
    line.send_all(&timers::delete_all(process))?;
    line.send_all(&waits::take_all(process))?;
    line.send_all(&core::mem::take(&mut *signals))
}

pub fn inherit(thread: &Thread, mut line: Line) -> Result<(), Errno> {
    let process = thread.process;
    let (mut will, mut folder) = ([Will::zeroed()], [-1]);
    if line.receive(&mut will, &mut folder)? != 1 {
        return Err(Errno(EPROTO));
    }
    let [will] = will;
    sys::plain(numbers::fchdir, [Fd(folder[0]).word()])?;
    sys::plain(numbers::umask, [will.umask.into()])?;
    process.standing.has_socket_timeouts.store(will.has_socket_timeouts != 0, Relaxed);

    let [_, hard] = will.limits[RLIMIT_NOFILE as usize];
    sys::set_limit(RLIMIT_NOFILE, [hard, hard])?;
    descriptors::make_room(process, &mut line, will.descriptor_end, will.control)?;
    descriptors::receive(&line)?;
    (0..).zip(will.limits).try_for_each(|(resource, limit)| sys::set_limit(resource, limit))?;

    // These come after the old leader has closed its descriptors, so a `close` in the new one is the last.
    let (timers, waits) = (line.receive_all()?, line.receive_all()?);
    *process.standing.signals.lock() = line.receive_all()?;
    waits::restore(process, &waits);
    timers::restore(process, will.alarms, timers, waits::now().saturating_sub(will.time))
}
