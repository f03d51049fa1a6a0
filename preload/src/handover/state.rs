//! All that the leader's process has and a follower's lacks, and how it passes from one to the other.

use bytemuck::Contiguous;
use linux_raw_sys::general::*;
use mvx_abi::handover::Obstacle;
use mvx_state::fd_table::Special;

use super::descriptors::{self, Open};
use super::socket::Socket;
use super::{signals, timers};
use crate::mm::ADDRESS_SPACE;
use crate::prelude::*;
use crate::sys::{self, Fd};
use crate::task::{DescriptorLimit, Thread, ThreadAllocation, ThreadGroup, name};

/// The first message. The working directory comes with it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Attributes {
    limits: [[u64; 2]; RLIM_NLIMITS as usize],
    descriptor_limit: DescriptorLimit,
    alarms: timers::Alarms,
    /// When the timers were read.
    time: u64,
    name: name::Name,
    umask: u32,
    has_socket_timeouts: u32,
    monitor_socket: i32,
    /// One more than the highest of the program's descriptors.
    descriptor_end: i32,
}

pub struct HandoverState {
    attributes: Attributes,
    descriptors: Vec<Open>,
}

/// Changes nothing, so that the leader can still stay.
pub fn collect(thread: &Thread) -> Result<HandoverState, Obstacle> {
    let (process, lasting) =
        (thread.process(), thread.log().page().handover.obstacle().and_then(Obstacle::from_integer));
    let has_own_file =
        process.descriptors.with(|all| all.iter().any(|(_, it)| matches!(it.special(), Some(Special::Own { .. }))));
    let shares_memory = process.takes_turns.load(Relaxed)
        || ADDRESS_SPACE.lock().files.within(&(0..u64::MAX)).any(|file| file.is_shared || file.is_copied);
    let obstacles = [
        // Also those that have ended, and that only this process can wait for.
        (sys::find_child() != Err(Errno(ECHILD)), Obstacle::Children),
        (has_own_file, Obstacle::OwnFile),
        (process.variant.pending_sends.has_any(), Obstacle::UnsentOutput),
        (shares_memory, Obstacle::SharedMemory),
        (!timers::can_move(&process.role), Obstacle::OldKernel),
    ];
    lasting.or(obstacles.into_iter().find_map(|(holds, obstacle)| holds.then_some(obstacle))).map_or(Ok(()), Err)?;

    let monitor_socket = process.monitor_socket.load(Relaxed);
    let descriptors = descriptors::list(monitor_socket).or(Err(Obstacle::Descriptors))?;
    let attributes = Attributes {
        limits: core::array::from_fn(|resource| sys::limit(resource as u32)),
        descriptor_limit: *process.descriptor_limit.lock(),
        has_socket_timeouts: process.role.has_socket_timeouts.load(Relaxed).into(),
        monitor_socket,
        name: name::current(),
        descriptor_end: descriptors.last().map_or(0, |last| last.number + 1),
        ..Zeroable::zeroed()
    };
    let has_room =
        attributes.descriptor_end as u64 + descriptors::SPARE <= attributes.limits[RLIMIT_NOFILE as usize][1];
    has_room.then_some(HandoverState { attributes, descriptors }).ok_or(Obstacle::Descriptors)
}

/// Afterwards this process has none of it.
pub fn send(
    thread: &Thread,
    HandoverState { mut attributes, descriptors }: HandoverState,
    socket: &Socket,
) -> Result<(), Errno> {
    let (role, directory) = (&thread.process().role, sys::open(AT_FDCWD, c".", O_PATH)?);
    attributes.umask = sys::umask(0o077)? as u32;
    (attributes.time, attributes.alarms) = (sys::now(), timers::stop_alarms()?);
    timers::read(role, |_| true)?;
    signals::collect(thread);
    let signals = core::mem::take(&mut *role.signals.lock());
    // One that has fired since must not fire again.
    timers::read(role, |timer| signals.iter().any(|it| (it.info.code, it.info.sender) == (SI_TIMER, timer)))?;
    // Each interrupted wait, as its thread and its start.
    let wait_of = |it: &ThreadAllocation| [it.tid().into(), it.pause.waiting_since.swap(0, Relaxed)];
    let waits: Vec<_> = thread.group().threads.lock().iter().map(wait_of).filter(|[_, since]| *since != 0).collect();

    socket.send(&[attributes], &[directory.0])?;
    descriptors::send(&descriptors, socket)?;
    socket.send_all(&timers::delete_all(role))?;
    socket.send_all(&waits)?;
    socket.send_all(&signals)
}

pub fn receive(group: &ThreadGroup, mut socket: Socket) -> Result<(), Errno> {
    let (role, mut attributes, mut directory) = (&group.process.role, [Attributes::zeroed()], [-1]);
    if socket.receive(&mut attributes, &mut directory)? != 1 {
        return Err(Errno(EPROTO));
    }
    let [attributes] = attributes;
    sys::fchdir(Fd(directory[0]).0)?;
    sys::umask(attributes.umask)?;
    let _ = sys::set_name(&attributes.name);
    *group.process.descriptor_limit.lock() = attributes.descriptor_limit;
    role.has_socket_timeouts.store(attributes.has_socket_timeouts != 0, Relaxed);

    sys::set_limit(RLIMIT_NOFILE, &[attributes.limits[RLIMIT_NOFILE as usize][1]; 2])?;
    descriptors::make_room(&group.process, &mut socket, attributes.descriptor_end, attributes.monitor_socket)?;
    descriptors::receive(&socket)?;
    (0..).zip(&attributes.limits).try_for_each(|(resource, limit)| sys::set_limit(resource, limit).map(drop))?;

    // These come after the old leader has closed its descriptors, so a `close` in the new one is the last.
    let (timers, waits) = (socket.receive_all()?, socket.receive_all::<[u64; 2]>()?);
    *role.signals.lock() = socket.receive_all()?;
    for thread in group.threads.lock().iter() {
        let wait = waits.iter().find(|[tid, _]| *tid == u64::from(thread.tid()));
        thread.pause.waiting_since.store(wait.map_or(0, |[_, since]| *since), Relaxed);
    }
    timers::restore(group, attributes.alarms, timers, sys::now().saturating_sub(attributes.time))
}
