//! One set of variants, from its launch until its last process is gone.

use std::sync::atomic::Ordering::Relaxed;

use mvx_ring::pages::Phase;

use super::caller::Order;
use super::clock::{Clock, Tick};
use super::faults::Fault;
use super::handover::HandOver;
use super::remote::Remotes;
use super::verdict::{End, Ground, Stop};
use super::vote::Ballot;
use super::watchdog::Watchdog;
use super::{Books, leader};
use crate::error::Doing;
use crate::job::Options;
use crate::os::shared::Waker;
use crate::os::spawn::Inheritance;
use crate::report::{self, Calls};
use crate::site::{FIRST_LOG, Happening, Life, Log, LogId, Mishap, Site};
use crate::{Error, ErrorKind, diagnosis};

pub struct Run<'a> {
    pub(super) site: Site,
    pub(super) remotes: Remotes,
    pub(super) books: &'a mut Books,
    pub(super) options: &'a Options,
    pub(super) next_log: LogId,
    pub(super) execs: leader::Execs,
    pub(super) watchdog: Watchdog,
    pub(super) ballots: Vec<Ballot>,
    pub(super) faults: Vec<Fault>,
    pub(super) hand_over: HandOver,
    /// For each place, the index under which the report knows the variant there.
    pub(super) indices: Vec<usize>,
    /// The calls of the logs that are over.
    counted: Calls,
    /// How the first process ended.
    status: Option<i32>,
}

impl<'a> Run<'a> {
    pub(super) fn new((site, remotes): (Site, Remotes), options: &'a Options, books: &'a mut Books) -> Self {
        Self {
            indices: (0..site.variants.len()).collect(),
            counted: books.report.calls,
            site,
            remotes,
            books,
            options,
            next_log: FIRST_LOG + 1,
            execs: Default::default(),
            watchdog: Watchdog::new(),
            ballots: Vec::new(),
            faults: Vec::new(),
            hand_over: HandOver::default(),
            status: None,
        }
    }

    /// Runs the variants to their end, and leaves none alive.
    pub(super) async fn finish(mut self) -> Result<i32, End> {
        let outcome = self.run().await;
        self.site.shut_down().await;
        let traced = self.books.tracer.finish(&self.site);
        self.count_calls();
        self.remotes.close().await;
        outcome.and_then(|status| Ok(traced.map(|()| status)?))
    }

    async fn run(&mut self) -> Result<i32, End> {
        let mut clock = Clock::new(self.options.timeout);
        self.books.tracer.attach(FIRST_LOG, &mut self.site).doing("make the cursor of the trace")?;
        while !self.site.logs.is_empty() || self.site.drains.bytes() > 0 {
            self.tend_hand_over().await?;
            let is_undecided = !self.ballots.is_empty() || !self.faults.is_empty() || self.hand_over.is_under_way();
            let tidies = is_undecided || self.site.needs_tidying();
            // A signal for the program waits until the new leader can take it.
            let (relays, takes_orders) = (self.remotes.is_busy(), !self.hand_over.is_transferring());
            let stops = tokio::select! {
                           happening = self.site.next() => match happening {
                               Happening::HandOver { place, request } => self.take_step(place, request).await.map(|()| Vec::new())?,
                               happening => Vec::from_iter(self.act_on(happening).await.err()),
                           },
                           () = self.hand_over.next_rotation() => {
            self.ask_for_rotation();
            Vec::new()
            }
                           (place, message) = self.remotes.next() => Vec::from_iter(self.hear_remote(place, message).await.err()),
                           order = self.books.caller.next(), if takes_orders => self.obey(order).await.map(|()| Vec::new())?,
                           scrape = self.books.metrics.next() => {
                               self.count_calls();
                               self.books.metrics.answer(scrape, &self.books.report, Some((&self.site, &self.indices)));
                               Vec::new()
                           }
                           tick = clock.next(tidies, relays) => self.keep_time(tick, &clock),
                       };
            for stop in stops {
                self.respond(stop).await?;
            }
            self.count_votes().await?;
            self.books.tracer.catch_up(&self.site)?;
            self.books.warn_of_losses();
            self.release_caller().await;
        }
        self.tend_hand_over().await?;
        Ok(self.status.unwrap_or(0))
    }

    async fn obey(&mut self, order: Order) -> Result<(), End> {
        if matches!(order, Order::Kill) {
            return Err(End::Signalled(libc::SIGKILL));
        }
        let leader =
            self.site.logs.get(&FIRST_LOG).and_then(|log| Some((log.members[0].running()?, log.known_process())));
        self.books.caller.carry_out(order, leader).await;
        Ok(())
    }

    fn keep_time(&mut self, tick: Tick, clock: &Clock) -> Vec<Stop> {
        match tick {
            Tick::Watch => {
                let mut stops = Vec::from_iter(self.remotes.check_silence(clock).err());
                stops.extend(self.watchdog.look(&self.site, clock, self.options.timeout));
                stops
            }
            Tick::Tidy => {
                self.site.tidy();
                self.look_at_faults()
            }
            Tick::Relay => Vec::from_iter(self.remotes.relay_busy(&self.site).err()),
        }
    }

    /// A daemon's first process ends while others live on. The caller goes on then, as it would without mvx.
    async fn release_caller(&mut self) {
        let is_over = self.books.caller.is_waiting() && !self.site.logs.contains_key(&FIRST_LOG);
        let Some(status) = self.status.filter(|_| is_over && self.ballots.is_empty()) else { return };
        if self.site.drains.bytes() > 0 || self.site.logs.values().any(|log| !log.members[0].is_gone()) {
            self.count_calls();
            // Whoever reads the program's output must not wait for a core that has kept it for a restart.
            let _ = Inheritance::release_streams();
            let outcome = self.books.conclude(Ok(status));
            self.books.caller.finish(outcome, true).await;
        }
    }

    async fn act_on(&mut self, happening: Happening) -> Result<(), Stop> {
        match happening {
            Happening::FromLeader(request) => self.answer_leader(request).await?,
            Happening::Loaded(log) => self.judge(log, true)?,
            Happening::Doorbell(log) => self.remotes.relay(log, &self.site)?,
            Happening::Diverged { log, place, corrupt } => return Err(self.divergence(log, place, corrupt)),
            Happening::Gone { log, place, status } => {
                let mourned = if place == 0 { self.mourn_leader(log, status) } else { Ok(()) };
                mourned.and(self.judge(log, false))?;
            }
            Happening::Unauthorized { log, place, number } => return Err(self.trespass(log, place, number)),
            Happening::HandOver { .. } => {}
            Happening::Warning(text) => self.warn(&text).await,
            Happening::Failure { place, text } => {
                let error = Error::new(ErrorKind::System, text);
                return Err(if place == 0 { error.into() } else { Stop::Lost { place, error } });
            }
        }
        Ok(())
    }

    pub(super) fn divergence(&self, id: LogId, place: usize, corrupt: bool) -> Stop {
        match self.site.logs.get(&id) {
            Some(log) if !corrupt => Stop::diverged(diagnosis::mismatch(log, place), id, place, Ground::Mismatch),
            log => Stop::diverged(diagnosis::corruption(log, place), id, place, Ground::Alone),
        }
    }

    fn mourn_leader(&mut self, id: LogId, status: Option<i32>) -> Result<(), Stop> {
        if id == FIRST_LOG {
            self.status = status;
        }
        let (Some(log), Some(leader)) = (self.site.logs.get(&id), &self.site.variants[0].local) else { return Ok(()) };
        let (ticket, shared) = (log.page.status.ticket.load(Relaxed), &leader.page);
        if shared.turn.holder() == Some(id) {
            if ticket == shared.tickets.count().wrapping_add(1) {
                shared.tickets.advance::<Waker>(ticket);
            }
            shared.turn.release::<Waker>();
        }
        let relayed = self.remotes.close_log(id, ticket, &self.site);
        self.site.close(id);
        relayed
    }

    /// Decides what the end of a follower's process means, and forgets a log that is over.
    fn judge(&mut self, id: LogId, is_loaded: bool) -> Result<(), Stop> {
        let Some(log) = self.site.logs.get(&id) else { return Ok(()) };
        let is_loading = !is_loaded && log.page.status.phase() == Phase::Loading;
        for (place, member) in log.members.iter().enumerate().skip(1).filter(|(place, _)| self.has_a_say(*place)) {
            match &member.life {
                // The leader may be failing in the same way, and then says so itself.
                Life::Gone(Some(Mishap::CannotLoad(_))) if is_loading => {}
                Life::Gone(Some(Mishap::CannotLoad(message))) => {
                    let name = report::variant_name(self.indices[place]);
                    let error =
                        Error::new(ErrorKind::Follower, format_args!("{name} cannot load its program: {message}"));
                    return Err(Stop::Lost { place, error });
                }
                // The fork failed in the leader too, or that one's parent was killed as well.
                Life::Gone(Some(Mishap::Died(None))) if log.pid == 0 || log.members[0].is_gone() => {}
                Life::Gone(Some(Mishap::Died(status))) => {
                    return Err(Stop::diverged(diagnosis::death(log, place, *status), id, place, Ground::Alone));
                }
                _ => {}
            }
        }
        if log.is_over() {
            tracing::debug!(pid = log.pid, "a process or thread has ended");
            add_calls(&mut self.counted, log);
            self.site.logs.remove(&id);
            self.remotes.forget(id);
        }
        Ok(())
    }

    pub(super) fn count_calls(&mut self) {
        let calls = &mut self.books.report.calls;
        *calls = self.counted;
        self.site.logs.values().for_each(|log| add_calls(calls, log));
    }

    pub(super) fn note(&mut self, text: &str) {
        self.books.note(text);
    }

    pub(super) async fn warn(&mut self, text: &str) {
        self.books.warn(text).await;
    }
}

fn add_calls(calls: &mut Calls, log: &Log) {
    for (total, count) in
        [&mut calls.lockstep, &mut calls.held, &mut calls.r#async, &mut calls.local].into_iter().zip(&log.page.counts)
    {
        *total = total.saturating_add(count.load(Relaxed));
    }
}
