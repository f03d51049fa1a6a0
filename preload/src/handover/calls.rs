//! A leader's calls in a run with hand-over: their ids, their waits, and what they tie to its process.

use core::sync::atomic::Ordering::Relaxed;

use linux_raw_sys::general::*;
use linux_raw_sys::net::{SO_RCVTIMEO_NEW, SO_RCVTIMEO_OLD, SOL_SOCKET};
use mvx_abi::generated::{constants, numbers};
use mvx_abi::handover::Obstacle;
use mvx_abi::table::Arguments;
use mvx_abi::{Arch, Call, Class};

use super::{ids, timers, waits};
use crate::calls::Special;
use crate::thread::Thread;

/// `run` makes the call.
#[inline(never)]
pub fn execute(thread: &Thread, call: &Call, arguments: Arguments, run: &dyn Fn(Arguments) -> i64) -> i64 {
    let process = thread.process;
    let run = |arguments| match call.spec.number {
        numbers::timer_create => timers::create(process, arguments, run),
        // Only another thread interrupts a wait.
        _ if call.spec.blocks && process.has_threads() => waits::wait(thread, call, arguments, run),
        _ => run(arguments),
    };
    let has_alias = process.standing.alias().known != 0;
    let result = if has_alias { ids::with_real_ids(process, call, arguments, run) } else { run(arguments) };
    if result < 0 {
        return result;
    }
    let [first, second, third, ..] = arguments.map(|argument| argument as u32);
    match call.spec.number {
        numbers::timer_delete => timers::forget(process, first),
        numbers::setsockopt if second == SOL_SOCKET && [SO_RCVTIMEO_OLD, SO_RCVTIMEO_NEW].contains(&third) => {
            process.standing.has_socket_timeouts.store(true, Relaxed);
        }
        numbers::getppid => return ids::known_pid(process, result as u32).into(),
        _ => anchor(thread, call).into_iter().for_each(|anchor| thread.pages.log.handover.set_obstacle(anchor as u32)),
    }
    result
}

/// What `call` has given the leader's process that no other process can take over.
fn anchor(thread: &Thread, call: &Call) -> Option<Obstacle> {
    const FIOASYNC: u32 = constants::FIOASYNC.on(Arch::NATIVE) as u32;
    const SIOCSPGRP: u32 = constants::SIOCSPGRP.on(Arch::NATIVE) as u32;
    let [_, second, third, ..] = call.arguments.map(|argument| argument as u32);
    match (call.spec.number, second) {
        (numbers::fcntl, F_SETLK | F_SETLKW) => Some(Obstacle::RecordLock),
        (numbers::fcntl, F_SETOWN | F_SETOWN_EX | F_SETLEASE | F_NOTIFY)
        | (numbers::ioctl, FIOASYNC | SIOCSPGRP)
        | (numbers::mq_notify, _) => Some(Obstacle::OwnedDescriptor),
        // Only the signals of the process that registered a signalfd wake the epoll.
        (numbers::epoll_ctl, EPOLL_CTL_ADD)
            if thread.process.descriptors.special(third as i32) == Some(Special::Signals) =>
        {
            Some(Obstacle::OwnedDescriptor)
        }
        (numbers::semop | numbers::semtimedop, _) => Some(Obstacle::Semaphore),
        (numbers::prctl, _) if call.spec.class == Class::Critical && !call.spec.is_repeated => {
            Some(Obstacle::ProcessSetting)
        }
        _ => None,
    }
}
