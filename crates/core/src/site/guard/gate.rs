//! The gate: the kernel holds a leader's exec, fork or change of privileges until every follower has told the core
//! that it makes the same call. Nothing that the leader can write has a say in it.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use mvx_abi::gate::GatedCall;
use mvx_ring::pages::Phase;
use tokio::time::{Sleep, sleep};

use crate::os::seccomp::Notification;
use crate::site::{Happening, LogId, Site};

/// How many unused consents are kept. An honest run has one for each thread that waits at the gate.
const MAX_PERMITS: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
struct Permit {
    process: LogId,
    /// The follower that consents; or, if it `is_echo`, that may repeat what the leader was allowed.
    place: usize,
    is_echo: bool,
    call: GatedCall,
}

struct Waiter {
    notification: Notification,
    place: usize,
    process: LogId,
    deadline: Pin<Box<Sleep>>,
}

#[derive(Default)]
pub struct Gate {
    permits: VecDeque<Permit>,
    waiters: Vec<Waiter>,
    /// How long a call waits for consent.
    pub patience: Duration,
}

impl Gate {
    fn add(&mut self, permit: Permit) {
        self.permits.drain(..(self.permits.len() + 1).saturating_sub(MAX_PERMITS));
        self.permits.push_back(permit);
    }

    fn take(&mut self, permit: &Permit) {
        self.permits.iter().position(|other| other == permit).map(|index| self.permits.remove(index));
    }
}

/// The process that a thread belongs to.
fn leader_of_group(tid: u32) -> Option<u32> {
    let status = std::fs::read(format!("/proc/{tid}/status")).ok()?;
    let line = status.split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(b"Tgid:"))?;
    str::from_utf8(line).ok()?.trim().parse().ok()
}

impl Site {
    /// The follower at `place` makes this call; or, if it `withdraws`, has learnt that the leader did not.
    pub fn consent(&mut self, log: LogId, place: usize, call: GatedCall, withdraws: bool) {
        let permit = Permit { process: self.process_of(log), place, is_echo: false, call };
        if withdraws { self.gate.take(&permit) } else { self.gate.add(permit) }
    }

    /// A follower that has just started may exec its program again to move it, before any of that program has run.
    pub(in crate::site) fn allow_moving(&mut self, process: LogId, place: usize, is_allowed: bool) {
        let guards = self.variants[place].local.as_ref().map(|local| &local.guards);
        if self.variants[place].index != 0
            && guards.is_some_and(|guards| guards.may_lead && guards.code.moves_libraries())
        {
            let permit = Permit { process, place, is_echo: true, call: GatedCall::EXEC };
            if is_allowed { self.gate.add(permit) } else { self.gate.take(&permit) }
        }
    }

    pub(in crate::site) fn advance_gate(&mut self, context: &mut Context<'_>) {
        for place in 0..self.variants.len() {
            // Bounded, so that a flood cannot hide other news.
            for _ in 0..64 {
                let listener = self.variants[place].local.as_mut().and_then(|local| local.listener.as_mut());
                let Some(notification) = listener.and_then(|listener| listener.poll_next(context)) else { break };
                self.receive(place, notification);
                context.waker().wake_by_ref();
            }
        }
        for mut waiter in std::mem::take(&mut self.gate.waiters) {
            if self.let_through(&waiter) {
                context.waker().wake_by_ref();
            } else if waiter.deadline.as_mut().poll(context).is_ready() {
                self.turn_away(waiter.place, waiter.process, &waiter.notification);
            } else {
                self.gate.waiters.push(waiter);
            }
        }
    }

    fn receive(&mut self, place: usize, notification: Notification) {
        let owner = |pid: u32| {
            let mut logs = self.logs.iter();
            logs.find(|(_, log)| log.members[place].running().is_some_and(|it| it.child.0 == pid)).map(|(id, _)| *id)
        };
        let pid =
            Some(notification.tid).filter(|tid| owner(*tid).is_some()).or_else(|| leader_of_group(notification.tid));
        let Some((pid, process)) = pid.and_then(|pid| Some((pid, owner(pid)?))) else {
            return self.turn_away(place, 0, &notification);
        };
        let logs = self.logs.iter().filter(|(id, log)| **id == process || log.process == Some(process));
        let is_in = |phase: Phase| logs.clone().any(|(_, log)| log.status(place).phase() == phase);
        let is_from_shim =
            self.variants[place].local.as_ref().is_some_and(|local| local.guards.is_shims(notification.caller));
        if !is_from_shim {
            // Where the filter is the backstop.
            _ = if is_in(Phase::Loading) { notification.allow() } else { notification.trap(pid) };
        } else if place == 0 && !is_in(Phase::InCall) && !is_in(Phase::Loading) {
            self.turn_away(place, process, &notification);
        } else {
            let deadline = Box::pin(sleep(self.gate.patience));
            self.gate.waiters.push(Waiter { notification, place, process, deadline });
        }
    }

    /// Returns whether the waiter is done with.
    fn let_through(&mut self, &Waiter { ref notification, place, process, .. }: &Waiter) -> bool {
        if self.logs.get(&process).is_none_or(|log| log.members[place].is_gone()) {
            return true;
        }
        let call = GatedCall::from_registers(notification.number, notification.arguments);
        let permit = |place, is_echo| Permit { process, place, is_echo, call };
        // A follower that is gone has diverged, unless the run goes on without it.
        let followers = self.variants.iter().enumerate().skip(1).filter(|(_, variant)| !variant.is_dropped);
        let needed: Vec<_> = match place {
            0 => followers.map(|(place, _)| permit(place, false)).collect(),
            _ => vec![permit(place, true)],
        };
        if !needed.iter().all(|permit| self.gate.permits.contains(permit)) {
            return false;
        }
        // A signal may have taken the thread out of its wait, and then it asks again.
        if notification.allow() {
            for permit in needed {
                self.gate.take(&permit);
                if place == 0 && self.variants[permit.place].local.as_ref().is_some_and(|local| local.guards.may_lead) {
                    self.gate.add(Permit { is_echo: true, ..permit });
                }
            }
        }
        true
    }

    fn turn_away(&mut self, place: usize, process: LogId, notification: &Notification) {
        // One that has died meanwhile did nothing. Any other is left waiting, for the verdict to end it.
        if notification.is_waiting() {
            self.happenings.push_back(Happening::Unauthorized { log: process, place, number: notification.number });
        }
    }
}
