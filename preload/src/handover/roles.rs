//! The change of roles, while every thread is paused.

use linux_raw_sys::general::*;
use mvx_abi::handover::PidAlias;
use mvx_abi::request::Request;

use super::signals;
use super::socket::Socket;
use super::state::{self, HandoverState};
use crate::check::Checker;
use crate::log::Log;
use crate::monitor::{self, OrFail};
use crate::prelude::*;
use crate::sched::turns;
use crate::task::{Thread, ThreadAllocation, name};
use crate::{signal, sys};

/// A variant's part from now on.
struct NewRole {
    variant: u32,
    alias: PidAlias,
    log: Arc<Log>,
}

/// For the old leader and its successor, also returns the way to each other.
fn rejoin(thread: &Thread) -> Result<(NewRole, Socket), Errno> {
    let mut reply = monitor::request(Request::Rejoin, None)?;
    let to_successor = thread.leads().then(|| reply.next_descriptor()).transpose()?;
    let log = Log::map(thread.log().id, reply.value == 0, &thread.process().settings, &mut reply)?;
    Ok((NewRole { variant: reply.value, alias: reply.text_as()?, log }, Socket(to_successor.unwrap_or(reply.socket))))
}

/// Every other thread takes the new log when it wakes.
#[allow(unsafe_code)]
fn assume(checker: &mut Checker<'_>, NewRole { variant, alias, log }: NewRole) {
    checker.process.role.set(variant, alias);
    checker.process.descriptors.with(|table| table.forget_statuses());
    *checker.process.log.lock() = log;
    // SAFETY: no function of a pause keeps a reference to the log, and the handler that asked for it has returned.
    unsafe { checker.rebind() };
}

/// In the leader, once the old log has ended.
pub fn step_down(checker: &mut Checker<'_>, state: HandoverState) {
    let is_outvoted = checker.thread.log().page().handover.is_outvoted();
    // The program's limits are in the state, and would only hinder a follower.
    for resource in [RLIMIT_NOFILE, RLIMIT_FSIZE] {
        let _ = sys::set_limit(resource, &[sys::limit(resource)[1]; 2]);
    }
    let _ = sys::set_limit(RLIMIT_CORE, &[0, sys::limit(RLIMIT_CORE)[1]]);
    let (role, socket) = rejoin(checker.thread).or_fail("join the new leader's log");
    state::send(checker.thread, state, &socket).or_fail("hand the leader's descriptors over");
    if is_outvoted {
        monitor::wait_to_be_killed();
    }
    name::show_as_follower(&name::current(), role.variant);
    assume(checker, role);
    if checker.process.role.has_known_pid() {
        signal::actions::catch_all();
    }
}

/// In a local follower, once the old log has ended.
pub fn follow_handover(checker: &mut Checker<'_>) {
    let ((role, socket), thread) = (rejoin(checker.thread).or_fail("join the new leader's log"), checker.thread);
    assume(checker, role);
    if checker.leads() {
        signals::install_actions(checker.process);
        state::receive(thread.group(), socket).or_fail("take the leader's descriptors over");
        thread.log().page().turn.reset(thread.tid());
        monitor::notify(Request::HandoverDone);
        // One that has ended in a follower has no id.
        let is_paused = |other: &&ThreadAllocation| {
            other.area.alive.load(Acquire) != 0 && ![0, thread.tid()].contains(&other.tid())
        };
        thread.group().threads.lock().iter().filter(is_paused).for_each(|other| turns::wake(other));
    }
}
