//! The I/O of a hand-over: the timer for rotations, the replies to the shims, and signals for the program.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use mvx_abi::handover::ForwardedSignal;
use nix::errno::Errno;
use tokio::time::Instant;

use super::cluster::Cluster;
use crate::model::{LogId, RelayedSignal, VariantId};
use crate::os::{proc, signal};
use crate::policy::PolicyEvent;
use crate::stream::Logs;
use crate::variants::Replier;

const MAX_SIGNALS: usize = 1024;

#[derive(Default)]
pub struct HandOverIo {
    pub next_rotation: Option<Instant>,
    /// Of the request that the policy is deciding on.
    pub replier: Option<Replier>,
    /// Of the variants that wait for the new log.
    repliers: BTreeMap<VariantId, Replier>,
    /// They wait for the new leader.
    signals: Vec<RelayedSignal>,
}

fn random_below(limit: u64) -> u64 {
    // So few bytes never come short, and the kernel has them once it has booted.
    crate::os::random().unwrap_or(0) % limit.max(1)
}

/// The event for the leader's resignation, with a random successor.
pub fn resignation(logs: &Logs) -> PolicyEvent {
    let candidates: Vec<_> = logs.roster().local_followers().collect();
    let successor = candidates.get(random_below(candidates.len() as u64) as usize).zip(logs.sole());
    PolicyEvent::Resigned(successor.map(|(variant, (_, log))| {
        (*variant, log[*variant].pid().is_some_and(|pid| proc::have_same_privileges(log.pid, pid)))
    }))
}

impl HandOverIo {
    pub fn schedule_rotation(&mut self, mean: Duration) {
        let interval = mean / 2 + Duration::from_micros(random_below(mean.as_micros() as u64));
        self.next_rotation = Instant::now().checked_add(interval);
    }

    /// Returns when it is time for a rotation, or `None` at once if none is scheduled. Cancel-safe.
    pub async fn rotation_due(&mut self) -> Option<()> {
        tokio::time::sleep_until(self.next_rotation?).await;
        self.next_rotation.take().map(drop)
    }

    pub fn answer(&mut self, outcome: Result<(), Errno>) {
        self.replier.take().inspect(|replier| replier.finish(outcome.map(|()| 0)));
    }

    pub fn defer_reply(&mut self, variant: VariantId) {
        self.repliers.extend(self.replier.take().map(|replier| (variant, replier)));
    }

    /// Makes `successor` the leader, and sends each local variant its new number and the new log.
    pub fn switch_log(&mut self, cluster: &mut Cluster, id: LogId, successor: VariantId) -> io::Result<()> {
        let (logs, repliers) = (&mut cluster.variants.logs, std::mem::take(&mut self.repliers));
        let (old_leader, alias) = (logs.roster().leader(), logs.hand_over(id, successor)?);
        cluster.variants.settings.pid_alias = alias;
        cluster.remotes.attach(id, &logs[&id]);
        // The old leader comes last, since it goes on to send its state on the socket of its successor's reply.
        let (last, first): (Vec<_>, Vec<_>) = repliers.iter().partition(|(variant, _)| **variant == old_leader);
        for (variant, replier) in first.into_iter().chain(last) {
            let socket = repliers.get(&successor).filter(|_| *variant == old_leader).map(|it| it.0.as_fd());
            let log_files = logs[&id].files(*variant)?;
            let files: Vec<_> = socket.into_iter().chain(log_files.iter().map(AsFd::as_fd)).collect();
            replier.answer(logs.roster().number(*variant) as u32, bytemuck::bytes_of(&alias), &files);
        }
        Ok(())
    }

    /// Passes on a signal that was sent to the process whose id the program knows, now or after the transfer.
    pub fn forward_signal(&mut self, logs: &Logs, from: u32, forwarded: ForwardedSignal, must_wait: bool) {
        let ForwardedSignal { signal, code, sender, user, value } = forwarded;
        let relayed = RelayedSignal { signal: signal as i32, code, sender, user, value };
        match logs.values().find(|log| log.known_pid == Some(from) && log.leader().is_some()) {
            Some(log) if !must_wait => signal::relay(log.pid, relayed),
            Some(_) if self.signals.len() < MAX_SIGNALS => self.signals.push(relayed),
            _ => {}
        }
    }

    /// Sends the new leader's process the signals that have waited for it.
    pub fn deliver_signals(&mut self, pid: u32) {
        self.signals.drain(..).filter(|_| pid != 0).for_each(|signal| signal::relay(pid, signal));
    }
}
