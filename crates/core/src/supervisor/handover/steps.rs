//! Answers the shims' requests during a hand-over. One that comes out of turn gets no answer.

use std::os::fd::AsFd;

use mvx_abi::handover::{ForwardedSignal, Obstacle};
use mvx_abi::request::Request as Ask;
use nix::errno::Errno;
use tokio::time::Instant;

use super::{Transfer, privileges, random_below};
use crate::job::{Event, Relayed};
use crate::os::tether;
use crate::report::{Action, Role};
use crate::site::{Line, Request};
use crate::supervisor::Run;
use crate::supervisor::verdict::End;

impl Run<'_> {
    pub(in crate::supervisor) async fn take_step(&mut self, place: usize, mut request: Request) -> Result<(), End> {
        if !self.options.may_hand_over() || self.site.variants[place].is_dropped {
            return Ok(());
        }
        let has_new_log = self.hand_over.transfer.as_ref().map(|transfer| transfer.has_new_log);
        match (request.ask, place, has_new_log) {
            (Ask::Resign, 0, None) => match request.line() {
                Some(line) => self.accept_resignation(line).await,
                None => Ok(()),
            },
            (Ask::DeclineHandover { obstacle }, 0, None) => {
                self.keep_leader(obstacle.reason(), obstacle.is_temporary()).await
            }
            (Ask::Rejoin, _, Some(false)) => match request.line().map(|line| self.rejoin(place, line)) {
                Some(Err(error)) => Err(self.fail_hand_over(&error.to_string()).await),
                _ => Ok(()),
            },
            (Ask::HandoverDone, 0, Some(true)) => {
                self.install_successor().await;
                Ok(())
            }
            (Ask::ForwardSignal { signal }, ..) => {
                self.forward(request.sender, signal);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    async fn keep_leader(&mut self, reason: &str, is_passing: bool) -> Result<(), End> {
        if self.hand_over.deposal.is_some() {
            return Err(self.fail_hand_over(reason).await);
        }
        if is_passing {
            tracing::debug!(reason, "put a rotation off");
        } else {
            self.warn(&format!("the leader does not rotate: {reason}")).await;
        }
        Ok(())
    }

    async fn accept_resignation(&mut self, line: Line) -> Result<(), End> {
        let candidates: Vec<_> = self.site.local_followers().collect();
        let successor = candidates.get(random_below(candidates.len() as u64) as usize).copied();
        let choice = self.site.sole_log().filter(|_| self.ballots.is_empty()).zip(successor);
        let Some(((id, log), successor)) = choice else {
            line.refuse(Errno::EBUSY);
            return self.keep_leader(Obstacle::Children.reason(), true).await;
        };
        if !log.members[successor].running().is_some_and(|heir| privileges::are_equal(log.pid, heir.child.0)) {
            line.refuse(Errno::EPERM);
            return self.keep_leader("its ids, capabilities, root or namespaces are not its followers'", false).await;
        }
        let (arrivals, signals) = Default::default();
        self.hand_over.transfer =
            Some(Transfer { log: id, successor, arrivals, has_new_log: false, signals, since: Instant::now() });
        line.answer(0, &[], &[]);
        Ok(())
    }

    /// Once every local variant has come, gives each its new part.
    fn rejoin(&mut self, place: usize, line: Line) -> std::io::Result<()> {
        let Some(transfer) = &mut self.hand_over.transfer else { return Ok(()) };
        transfer.arrivals.retain(|(other, _)| *other != place);
        transfer.arrivals.push((place, line));
        if transfer.arrivals.len() <= self.site.local_followers().count() {
            return Ok(());
        }
        let (id, successor, arrivals) = (transfer.log, transfer.successor, std::mem::take(&mut transfer.arrivals));
        transfer.has_new_log = true;
        let alias = self.site.hand_over(id, successor)?;
        self.indices.swap(0, successor);
        self.remotes.tap(id, &self.site);
        let Some(log) = self.site.logs.get(&id) else { return Ok(()) };
        let answer = |line: &Line, place: usize, first: Option<&Line>| {
            let files: Vec<_> = first.map(|line| line.0.as_fd()).into_iter().chain(log.files(place)).collect();
            line.answer(place as u32, bytemuck::bytes_of(&alias), &files);
        };
        let line_of = |wanted: usize| arrivals.iter().find(|(place, _)| *place == wanted).map(|(_, line)| line);
        // The old leader comes last, since it goes on to write on its successor's line.
        for (place, line) in arrivals.iter().filter(|(place, _)| *place != 0) {
            answer(line, if *place == successor { 0 } else { *place }, None);
        }
        line_of(0).into_iter().for_each(|line| answer(line, successor, line_of(successor)));
        Ok(())
    }

    async fn install_successor(&mut self) {
        let Some(Transfer { log, successor, signals, .. }) = self.hand_over.transfer.take() else { return };
        let (index, pid) = (self.indices[0], self.site.logs.get(&log).map_or(0, |log| log.pid));
        signals.into_iter().filter(|_| pid != 0).for_each(|signal| tether::relay(pid, signal));
        let report = &mut self.books.report;
        (report.variants[self.indices[successor]].role, report.variants[index].role) = (Role::Follower, Role::Leader);
        report.hand_overs += 1;
        if let Some(deposal) = self.hand_over.deposal.take() {
            let places = [successor].into_iter().chain(deposal.minority).collect();
            self.go_on_without(places, deposal.dissent, Action::Outvoted).await;
            tracing::warn!(variant = index, pid, "a follower has replaced the outvoted leader");
        }
        self.books.announce(Event::NewLeader { index, pid });
    }

    /// Passes on a signal that was sent to the process whose id the program knows.
    fn forward(&mut self, from: u32, ForwardedSignal { signal, code, sender, user, value }: ForwardedSignal) {
        let relayed = Relayed { signal: signal as i32, code: code, sender, user, value };
        let log = self.site.logs.values().find(|log| log.known_pid == Some(from) && !log.members[0].is_gone());
        match (&mut self.hand_over.transfer, log) {
            (_, None) => {}
            (Some(transfer), _) => transfer.signals.extend(Some(relayed).filter(|_| transfer.signals.len() < 1024)),
            (None, Some(log)) => tether::relay(log.pid, relayed),
        }
    }
}
