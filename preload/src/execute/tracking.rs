//! A leader's calls in a run with hand-over: their ids, their waits, and what they tie to its process.

use linux_raw_sys::general::*;
use linux_raw_sys::net::{SO_RCVTIMEO_NEW, SO_RCVTIMEO_OLD, SOL_SOCKET};
use mvx_abi::generated::constants;
use mvx_abi::handover::Obstacle;
use mvx_state::fd_table::Special;

use super::{ids, waits};
use crate::arch::uaccess::{address_of, get_optional, get_user};
use crate::mm::Scratch;
use crate::prelude::*;
use crate::task::handover::{PosixTimer, SignalEvent};
use crate::task::{Process, Thread, ThreadGroup};

/// `run` makes the call.
#[inline(never)]
pub fn execute(
    thread: &Thread,
    scratch: &Scratch,
    call: &Call,
    arguments: Arguments,
    run: &dyn Fn(Arguments) -> i64,
) -> i64 {
    let (process, role) = (thread.process(), &thread.process().role);
    let real =
        if role.alias().known == 0 { arguments } else { ids::with_real_ids(thread.group(), scratch, call, arguments) };
    let result = match call.spec.number {
        numbers::timer_create => create_timer(thread.group(), real, run),
        // Only another thread interrupts a wait.
        _ if call.spec.blocks && process.has_threads() => waits::wait(thread, scratch, call, real, run),
        _ => run(real),
    };
    let [first, second, third, ..] = arguments.map(|argument| argument as u32);
    match call.spec.number {
        _ if result < 0 => {}
        numbers::timer_delete => role.timers.lock().retain(|timer| timer.id != first),
        numbers::setsockopt if second == SOL_SOCKET && [SO_RCVTIMEO_OLD, SO_RCVTIMEO_NEW].contains(&third) => {
            role.has_socket_timeouts.store(true, Relaxed);
        }
        numbers::getppid => return role.known_pid(result as u32).into(),
        _ => obstacle(process, call).into_iter().for_each(|it| thread.log().page().handover.set_obstacle(it as u32)),
    }
    result
}

fn create_timer(group: &ThreadGroup, asked @ [clock, event, id, ..]: Arguments, run: &dyn Fn(Arguments) -> i64) -> i64 {
    let Ok(given) = get_optional::<SignalEvent>(event) else { return run(asked) };
    let real = given.map(|event| SignalEvent { thread: ids::real_id(group, event.thread), ..event });
    let result = run([clock, real.as_ref().map_or(0, address_of), id, 0, 0, 0]);
    if let (0, Ok(id)) = (result, get_user::<u32>(id)) {
        let default = SignalEvent { value: id as usize, signal: SIGALRM, kind: SIGEV_SIGNAL, ..Zeroable::zeroed() };
        let timer = PosixTimer { id, clock: clock as u32, event: given.unwrap_or(default), setting: [[0; 2]; 2] };
        group.process.role.timers.lock().push(timer);
    }
    result
}

/// What `call` has given the leader's process that no other process can take over.
fn obstacle(process: &Process, call: &Call) -> Option<Obstacle> {
    const FIOASYNC: u32 = constants::FIOASYNC.on(Arch::NATIVE) as u32;
    const SIOCSPGRP: u32 = constants::SIOCSPGRP.on(Arch::NATIVE) as u32;
    let [_, second, third, ..] = call.arguments.map(|argument| argument as u32);
    match (call.spec.number, second) {
        (numbers::fcntl, F_SETLK | F_SETLKW) => Some(Obstacle::RecordLock),
        (numbers::fcntl, F_SETOWN | F_SETOWN_EX | F_SETLEASE | F_NOTIFY)
        | (numbers::ioctl, FIOASYNC | SIOCSPGRP)
        | (numbers::mq_notify, _) => Some(Obstacle::OwnedDescriptor),
        // Only the signals of the process that registered a signalfd wake the epoll.
        (numbers::epoll_ctl, EPOLL_CTL_ADD) if process.descriptors.special(third.into()) == Some(Special::Signalfd) => {
            Some(Obstacle::OwnedDescriptor)
        }
        (numbers::semop | numbers::semtimedop, _) => Some(Obstacle::Semaphore),
        (numbers::prctl, _) if call.spec.class == Class::Critical && !call.spec.is_repeated => {
            Some(Obstacle::ProcessSetting)
        }
        _ => None,
    }
}
