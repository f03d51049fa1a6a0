//! The gate: seccomp holds a leader's exec, fork or change of privileges until every follower has approved that call.
//!
//! The decision depends on nothing that the leader can write.

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use mvx_abi::gate::GatedCall;
use mvx_ring::pages::Phase;
use tokio::time::{Sleep, sleep};

use crate::model::{LogId, VariantId};
use crate::os::proc;
use crate::os::seccomp::{Listener, Notification};
use crate::sandbox::Sandbox;
use crate::stream::Logs;

/// How many unused permits are kept. An honest run has one for each thread that waits at the gate.
const MAX_PERMITS: usize = 4096;

/// A call that the gate has stopped. Its thread is left waiting until it is killed.
pub struct UnauthorizedCall {
    pub log: LogId,
    pub variant: VariantId,
    pub number: u32,
}

#[derive(Clone, Copy, PartialEq)]
struct Permit {
    process: LogId,
    follower: VariantId,
    /// It lets the follower itself make the call. Otherwise it is the follower's approval of the leader's call.
    is_for_follower: bool,
    call: GatedCall,
}

struct Waiter {
    notification: Notification,
    variant: VariantId,
    process: LogId,
    deadline: Pin<Box<Sleep>>,
}

#[derive(Default)]
pub struct Gate {
    listeners: Vec<(VariantId, Listener)>,
    sandboxes: BTreeMap<VariantId, Sandbox>,
    permits: VecDeque<Permit>,
    waiters: Vec<Waiter>,
    stopped: Vec<UnauthorizedCall>,
    /// How long a call waits for approval.
    pub timeout: Duration,
}

impl Gate {
    pub fn add_variant(&mut self, variant: VariantId, sandbox: Sandbox, listener: Option<Listener>) {
        self.sandboxes.insert(variant, sandbox);
        self.listeners.extend(listener.map(|listener| (variant, listener)));
    }

    /// Records that a follower makes this call too, or withdraws that.
    pub fn set_approval(&mut self, process: LogId, follower: VariantId, call: GatedCall, approves: bool) {
        self.set(Permit { process, follower, is_for_follower: false, call }, approves);
    }

    /// A follower that has just started may exec its program again to move it, before any of that program has run.
    pub fn allow_moving(&mut self, process: LogId, follower: VariantId, is_allowed: bool) {
        if self.sandboxes.get(&follower).is_some_and(|sandbox| sandbox.may_lead && sandbox.code.moves_libraries()) {
            self.set(Permit { process, follower, is_for_follower: true, call: GatedCall::EXEC }, is_allowed);
        }
    }

    fn set(&mut self, permit: Permit, is_granted: bool) {
        if is_granted {
            self.permits.drain(..(self.permits.len() + 1).saturating_sub(MAX_PERMITS));
            self.permits.push_back(permit);
        } else if let Some(index) = self.permits.iter().position(|other| *other == permit) {
            self.permits.remove(index);
        }
    }

    /// Answers every held call that can be answered, and returns those that must not run.
    pub fn poll(&mut self, logs: &Logs, context: &mut Context<'_>) -> Vec<UnauthorizedCall> {
        for index in 0..self.listeners.len() {
            // Bounded, so that a flood cannot delay other events.
            for _ in 0..64 {
                let Some(notification) = self.listeners[index].1.poll_next(context) else { break };
                self.receive(self.listeners[index].0, notification, logs);
                context.waker().wake_by_ref();
            }
        }
        for mut waiter in std::mem::take(&mut self.waiters) {
            if self.let_through(&waiter, logs) {
                context.waker().wake_by_ref();
            } else if waiter.deadline.as_mut().poll(context).is_pending() {
                self.waiters.push(waiter);
            } else if is_follower_starved(&waiter, logs) {
                self.waiters.push(Waiter { deadline: Box::pin(sleep(self.timeout)), ..waiter });
                context.waker().wake_by_ref();
            } else {
                self.stop(waiter.variant, waiter.process, &waiter.notification);
            }
        }
        std::mem::take(&mut self.stopped)
    }

    fn receive(&mut self, variant: VariantId, notification: Notification, logs: &Logs) {
        let find = |pid: u32| logs.iter().find(|(_, log)| log[variant].pid() == Some(pid)).map(|(id, _)| (pid, *id));
        let found = find(notification.tid).or_else(|| find(proc::status(notification.tid)?.tgid as u32));
        let Some((pid, process)) = found else { return self.stop(variant, 0, &notification) };
        let is_in = |phase: Phase| logs.threads_of(process).any(|(_, log)| log.status(variant).phase() == phase);
        if !self.sandboxes[&variant].is_in_call_page(notification.caller) {
            // Without Syscall User Dispatch, the filter sends the core each call that has bypassed the shim.
            _ = if is_in(Phase::Loading) { notification.allow() } else { notification.trap(pid) };
        } else if variant == logs.roster().leader() && !is_in(Phase::InCall) && !is_in(Phase::Loading) {
            self.stop(variant, process, &notification);
        } else {
            self.waiters.push(Waiter { notification, variant, process, deadline: Box::pin(sleep(self.timeout)) });
        }
    }

    /// Returns whether the waiter is done with.
    fn let_through(&mut self, &Waiter { ref notification, variant, process, .. }: &Waiter, logs: &Logs) -> bool {
        if logs.get(&process).is_none_or(|log| log[variant].is_gone()) {
            return true;
        }
        let call = GatedCall::from_registers(notification.number, notification.arguments);
        let leads = variant == logs.roster().leader();
        let permit = |follower| Permit { process, follower, is_for_follower: !leads, call };
        // A follower that has died still counts until it is dropped, since its death is a divergence.
        let checkers = logs.roster().followers().filter(|follower| !logs[&process][*follower].is_dropped);
        let needed = if leads { checkers.map(permit).collect() } else { vec![permit(variant)] };
        if !needed.iter().all(|permit| self.permits.contains(permit)) {
            return false;
        }
        // A signal may have taken the thread out of its wait, and then it asks again.
        if notification.allow() {
            for permit in needed {
                self.set(permit, false);
                if leads && self.sandboxes.get(&permit.follower).is_some_and(|sandbox| sandbox.may_lead) {
                    self.set(Permit { is_for_follower: true, ..permit }, true);
                }
            }
        }
        true
    }

    fn stop(&mut self, variant: VariantId, log: LogId, notification: &Notification) {
        // A thread that has died meanwhile did nothing.
        if notification.is_waiting() {
            self.stopped.push(UnauthorizedCall { log, variant, number: notification.number });
        }
    }
}

/// Whether a follower has agreed to the call, and waits for a processor to send its approval.
fn is_follower_starved(&Waiter { process, .. }: &Waiter, logs: &Logs) -> bool {
    logs.roster().local_followers().any(|variant| {
        let is_in_call = logs.get(&process).is_some_and(|log| log.status(variant).phase() == Phase::InCall);
        is_in_call && logs.pid(process, variant).and_then(proc::usage).is_some_and(|usage| usage.is_runnable)
    })
}
