//! The supervisor's event loop, for one set of variants from their launch until their last process is gone.

use std::os::fd::AsFd;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use mvx_abi::request::Request;
use mvx_abi::table::{Call, TABLE};
use mvx_ring::pages::Phase;

use super::caller::Order;
use super::cluster::Cluster;
use super::recovery::Recovery;
use super::reporter::{EarlyExit, Reporter};
use super::{exec, handover, observe};
use crate::diagnosis::{describe, targets};
use crate::model::{Doing, Error, ErrorKind, FIRST_LOG, LogId, OnDivergence, Policy, VariantId, variant_name};
use crate::os::clock::{Clock, Tick};
use crate::os::spawn::Inheritance;
use crate::os::{proc, signal};
use crate::policy::PolicyEvent::{self, Diverged};
use crate::policy::{Backoff, Cause, StateMachine};
use crate::program::start::Starter;
use crate::sandbox::Missing;
use crate::stream::{AbnormalExit, ProcessState};
use crate::variants::{Message, SandboxEvent, VariantEvent, VariantSet};

struct Run<'a> {
    cluster: Cluster,
    recovery: Recovery<'a>,
    reporter: &'a mut Reporter,
    /// How the leader's first process ended.
    status: Option<i32>,
    /// On the host, before the run.
    oom_kills: i64,
}

/// Runs the variants to their end, leaves none alive, and returns the program's status.
pub async fn run(cluster: Cluster, backoff: &mut Backoff, reporter: &mut Reporter) -> Result<i32, EarlyExit> {
    let (clock, options) = (Clock::new(cluster.options.timeout), cluster.options.clone());
    let recovery = Recovery::new(StateMachine::new(&options, backoff, clock.period(), Instant::now()));
    let mut run = Run { cluster, recovery, reporter, status: None, oom_kills: proc::oom_kills() };
    let outcome = run.serve(clock).await;
    let Run { cluster: Cluster { mut variants, remotes, .. }, reporter, .. } = run;
    variants.shut_down().await;
    let traced = reporter.tracer.catch_up(&variants.logs, true);
    reporter.report.set_counts(variants.logs.counts());
    remotes.close().await;
    outcome.and_then(|status| Ok(traced.map(|()| status)?))
}

impl Run<'_> {
    async fn serve(&mut self, mut clock: Clock) -> Result<i32, EarlyExit> {
        if let Some(log) = self.cluster.variants.logs.get_mut(FIRST_LOG) {
            self.reporter.tracer.attach(FIRST_LOG, log).doing("make the cursor of the trace")?;
        }
        loop {
            self.tend_hand_over().await?;
            let (Cluster { variants, remotes, .. }, policy) = (&mut self.cluster, &self.recovery.policy);
            if variants.logs.is_empty() && variants.pending_sends.bytes() == 0 {
                return Ok(self.status.unwrap_or(0));
            }
            let tidies = policy.is_undecided() || variants.lifecycle.needs_tidying(&variants.logs);
            // A signal for the program waits until the new leader can take it.
            let (relays, takes_orders) = (remotes.is_busy(), !policy.is_between_leaders());
            tokio::select! {
                event = variants.next() => self.on_variant_event(event).await?,
                Some(received) = remotes.next() => if let Some(event) = remotes.receive(received, variants) {
                    self.on_variant_event(event).await?
                },
                Some(()) = self.recovery.hand_over.rotation_due() => self.decide(PolicyEvent::RotationDue).await?,
                order = self.reporter.caller.next(), if takes_orders => self.on_order(order)?,
                Some(scrape) = self.reporter.metrics.next() => {
                    self.reporter.report.set_counts(variants.logs.counts());
                    self.reporter.metrics.answer(scrape, &self.reporter.report, Some(variants));
                }
                tick = clock.next(tidies, relays) => self.on_tick(tick, &clock).await?,
            }
            // Each poll closes at most one vote.
            for _ in 0..self.recovery.policy.disputed_logs().count() {
                self.decide(observe::followers(&self.cluster.variants.logs, self.recovery.policy.disputed_logs()))
                    .await?;
            }
            self.reporter.tracer.catch_up(&self.cluster.variants.logs, false)?;
            self.reporter.warn_of_losses();
            self.release_caller().await;
        }
    }

    async fn decide(&mut self, event: PolicyEvent) -> Result<(), EarlyExit> {
        self.recovery.decide(event, &mut self.cluster, self.reporter).await
    }

    async fn tend_hand_over(&mut self) -> Result<(), EarlyExit> {
        if !self.cluster.options.may_hand_over() {
            return Ok(());
        }
        let is_requested = self.cluster.variants.logs.values().any(|log| log.page.handover.is_due());
        self.decide(PolicyEvent::Idle(is_requested || self.recovery.hand_over.next_rotation.is_some())).await
    }

    fn on_order(&mut self, order: Order) -> Result<(), EarlyExit> {
        if matches!(order, Order::Kill) {
            return Err(EarlyExit::Signalled(libc::SIGKILL));
        }
        let first = self.cluster.variants.logs.get(&FIRST_LOG);
        if let Some(signal) = order.for_daemons().filter(|_| first.is_none()) {
            self.cluster.variants.logs.roots().for_each(|pid| signal::kill(pid, signal));
        }
        let leader = first.and_then(|log| Some((log.leader()?.process()?, log.known_process())));
        self.reporter.caller.carry_out(order, leader);
        Ok(())
    }

    async fn on_tick(&mut self, tick: Tick, clock: &Clock) -> Result<(), EarlyExit> {
        let Cluster { variants, remotes, options, .. } = &mut self.cluster;
        match tick {
            Tick::Relay => {
                let relayed = remotes.relay_busy(&variants.logs);
                self.check_link(relayed).await
            }
            Tick::Tidy => {
                variants.tidy();
                let event = observe::leaders(&variants.logs, self.recovery.policy.faulted_logs());
                self.decide(event).await
            }
            Tick::Watch => {
                let silence = remotes.check_silence(clock, options.timeout);
                self.check_link(silence).await?;
                self.cluster.variants.logs.interrupt_followers();
                self.decide(observe::stalls(&self.cluster.variants)).await
            }
        }
    }

    /// Acts on the failure of a link, if there was one.
    async fn check_link(&mut self, outcome: Result<(), VariantEvent>) -> Result<(), EarlyExit> {
        let Err(event) = outcome else { return Ok(()) };
        Box::pin(self.on_variant_event(event)).await
    }

    async fn on_variant_event(&mut self, event: VariantEvent) -> Result<(), EarlyExit> {
        let logs = &self.cluster.variants.logs;
        let leader = logs.roster().leader();
        match event {
            VariantEvent::FromLeader(message @ Message { request: Request::ChannelLeaves { is_opened }, .. }) => {
                self.on_channel_leaving(message, is_opened).await?
            }
            VariantEvent::FromLeader(message) => _ = self.on_leaders_request(message),
            VariantEvent::HandOver(variant, message) => self.on_hand_over_request(variant, message).await?,
            VariantEvent::Sandbox(variant, event) => self.on_sandbox_event(variant, event).await?,
            VariantEvent::Doorbell(log) => {
                let relayed = self.cluster.remotes.relay(log, logs);
                self.check_link(relayed).await?;
            }
            VariantEvent::Gone(log, variant, status) if variant == leader => {
                self.status = if log == FIRST_LOG { status } else { self.status };
                let relayed = self.cluster.close_log(log);
                self.check_link(relayed).await?;
                if self.cluster.release_deferred() {
                    self.decide(PolicyEvent::MissedTurns).await?;
                }
                self.check_exits(log, false).await?;
            }
            VariantEvent::Gone(log, ..) | VariantEvent::Review(log) => self.check_exits(log, false).await?,
            VariantEvent::Loaded(log) => self.check_exits(log, true).await?,
            VariantEvent::Prepared(log, variant, refusal) => {
                if let Some(warning) = &refusal {
                    self.reporter.warn(warning);
                }
                self.cluster.count_exec_answer(log, variant, refusal.is_none());
            }
            VariantEvent::Mismatch(log, it)
                if self.cluster.options.on_divergence == OnDivergence::Abort
                    && let Some(error) = observe::lack_of_memory(logs, log, it) =>
            {
                return Err(error.into());
            }
            VariantEvent::Mismatch(log, it) => self.decide(Diverged(observe::mismatch(logs, log, it))).await?,
            VariantEvent::Corrupt(log, it) => self.decide(Diverged(observe::corruption(logs, log, it))).await?,
            VariantEvent::Unauthorized(call) => self.decide(Diverged(observe::unauthorized(logs, call))).await?,
            VariantEvent::AboutFiles(all) => {
                all.into_iter().for_each(|(to, it)| self.cluster.remotes.send_about_file(to, it))
            }
            VariantEvent::Warning(text) => self.reporter.warn(&text),
            VariantEvent::Failed(variant, error) if variant == leader => return Err(error.into()),
            VariantEvent::Failed(variant, error) => self.decide(PolicyEvent::Lost(variant, error)).await?,
        }
        Ok(())
    }

    fn on_leaders_request(&mut self, mut message: Message) -> Option<()> {
        let Self { cluster, reporter, .. } = self;
        match message.request {
            Request::OpenLog { is_thread } => {
                cluster.open_log(message.log, is_thread, message.replier()?, &mut reporter.tracer)
            }
            Request::InspectExec { ignores_preload, is_root } => {
                let (replier, file) =
                    (message.replier()?, (message.attachment()?, Starter { ignores_preload, is_root }));
                let programs = exec::inspect(file, &replier, &cluster.variants, &cluster.options, reporter)?;
                cluster.prepare_exec(message.log, programs, replier);
            }
            Request::SharedCode if cluster.options.rules.policy == Policy::Strict => {
                let text =
                    "making data executable fails with EPERM: under same-data it has one address in all variants";
                reporter.warn(text);
            }
            Request::SharedCode => {
                reporter.note("some data was made executable, and under same-data has one address in all variants");
            }
            Request::MappedShared => {
                let name = message.attachment().map_or("a System V segment".into(), proc::path_of);
                reporter.note(&format!("stores into the shared mapping of {} are not checked", name.display()));
            }
            Request::Relaxed { is_masked: true } => reporter
                .add_relaxation(&format!("addresses were masked in {}", targets::kind_or_path(message.attachment()?))),
            Request::Relaxed { is_masked: false } => reporter.add_relaxation(
                "addresses passed through a pipe or socket pair of the run; each variant got its own back",
            ),
            Request::Refused { line, argument } => reporter.warn(&refusal(line as usize, argument.into())?),
            _ => {}
        }
        Some(())
    }

    /// Lets the leader go on, unless own bytes would leave the run.
    async fn on_channel_leaving(&mut self, mut message: Message, is_opened: bool) -> Result<(), EarlyExit> {
        let VariantSet { logs, locals, destinations, .. } = &mut self.cluster.variants;
        let Some((replier, file)) = message.replier().zip(message.attachment()) else { return Ok(()) };
        if let Some(channel) = destinations.leave(file.as_fd(), message.sender, is_opened) {
            locals.values().for_each(|local| _ = local.page.own_bytes.departures.fetch_add(1, SeqCst));
            if locals[&logs.roster().leader()].page.own_bytes.has_any_in(channel) {
                let finding = observe::leaving_addresses(logs, message.log);
                self.decide(Diverged(finding)).await?;
            }
        }
        replier.finish(Ok(0));
        Ok(())
    }

    async fn on_hand_over_request(&mut self, variant: VariantId, mut message: Message) -> Result<(), EarlyExit> {
        let (logs, replier) = (&self.cluster.variants.logs, message.replier());
        let leads = variant == logs.roster().leader();
        let event = match message.request {
            _ if !self.cluster.options.may_hand_over() || logs.roster().is_dropped(variant) => return Ok(()),
            Request::Resign if leads && replier.is_some() => handover::resignation(logs),
            Request::DeclineHandover { obstacle } if leads => PolicyEvent::Declined(obstacle),
            Request::Rejoin if replier.is_some() => PolicyEvent::Rejoined(variant),
            Request::HandoverDone if leads => PolicyEvent::HandOverDone,
            Request::ForwardSignal { signal } => {
                let must_wait = self.recovery.policy.is_between_leaders();
                self.recovery.hand_over.forward_signal(logs, message.sender, signal, must_wait);
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.recovery.hand_over.replier = replier;
        self.decide(event).await
    }

    async fn on_sandbox_event(&mut self, variant: VariantId, event: SandboxEvent) -> Result<(), EarlyExit> {
        let VariantSet { logs, gate, .. } = &mut self.cluster.variants;
        match event {
            SandboxEvent::Approval { log, call, withdraws } => {
                gate.set_approval(logs.process_of(log), variant, bytemuck::cast(call), !withdraws)
            }
            SandboxEvent::Faulted { log, signal } => {
                if let Some(event) = observe::fault(logs, log, variant, signal) {
                    self.decide(event).await?;
                }
            }
            SandboxEvent::Lacks(lack @ Missing::DisjointCode)
                if self.cluster.options.rules.policy == Policy::Strict =>
            {
                let name = variant_name(logs.roster().number(variant));
                let problem = format_args!("under the strict policy {name} lacks {lack}");
                return Err(Error::new(ErrorKind::Unmonitorable, problem).into());
            }
            SandboxEvent::Lacks(lack) => self.reporter.add_missing(variant, lack),
        }
        Ok(())
    }

    /// Passes a follower's abnormal exit to the policy, or else removes a log whose processes are all gone.
    async fn check_exits(&mut self, id: LogId, is_loaded: bool) -> Result<(), EarlyExit> {
        let logs = &self.cluster.variants.logs;
        let Some(log) = logs.get(&id) else { return Ok(()) };
        let is_loading = !is_loaded && log.page.status.phase() == Phase::Loading;
        let has_a_say = |it: &VariantId| self.recovery.policy.has_a_say(*it, logs.roster()) && !log[*it].is_dropped;
        for variant in Vec::from_iter(logs.roster().followers().filter(has_a_say)) {
            let ProcessState::Gone(Some(exit)) = &log[variant].state else { continue };
            match exit {
                // The leader may be failing in the same way, and then says so itself.
                AbnormalExit::CannotLoad(_) if is_loading => {}
                AbnormalExit::CannotLoad(message) => {
                    let problem = format!("{} cannot load its program: {message}", variant_name(variant.0));
                    return self.decide(PolicyEvent::Lost(variant, Error::new(ErrorKind::Follower, problem))).await;
                }
                // The fork failed in the leader too, or that one's parent was killed as well.
                AbnormalExit::Died(None) if log.pid == 0 || log.leader().is_none() => {}
                AbnormalExit::Died(Some(libc::SIGKILL))
                    if logs.roster().is_local(variant) && self.has_oom_killer_run() =>
                {
                    let problem = format!("the kernel has killed {} for lack of memory", variant_name(variant.0));
                    return self.decide(PolicyEvent::Lost(variant, Error::new(ErrorKind::System, problem))).await;
                }
                AbnormalExit::Died(status) => {
                    let divergence = describe::death(log, log.number(variant), *status);
                    return self
                        .decide(Diverged(observe::finding(logs, id, variant, Cause::BadFollower, divergence)))
                        .await;
                }
            }
        }
        if log.members.iter().all(|member| member.is_gone()) {
            tracing::debug!(pid = log.pid, "a process or thread has ended");
            self.cluster.variants.logs.remove(id);
            self.cluster.remotes.detach(id);
        }
        Ok(())
    }

    /// A restart cures a death of any cause, so there it stays a divergence.
    fn has_oom_killer_run(&self) -> bool {
        self.cluster.options.on_divergence != OnDivergence::Restart && proc::oom_kills() > self.oom_kills
    }

    /// A daemon's first process ends while others live on. The caller goes on then, as it would without mvx.
    async fn release_caller(&mut self) {
        let VariantSet { logs, pending_sends, .. } = &self.cluster.variants;
        // A trial has its findings only at the end.
        let is_over =
            self.reporter.caller.is_waiting() && self.reporter.trial.is_none() && !logs.contains_key(&FIRST_LOG);
        let Some(status) = self.status.filter(|_| is_over && self.recovery.policy.disputed_logs().count() == 0) else {
            return;
        };
        if pending_sends.bytes() > 0 || logs.values().any(|log| log.leader().is_some()) {
            self.reporter.report.set_counts(logs.counts());
            // Whoever reads the program's output must not wait for a core that has kept it for a restart.
            let _ = Inheritance::release_streams();
            let outcome = self.reporter.conclude(Ok(status));
            self.reporter.caller.finish(outcome, true).await;
        }
    }
}

/// The warning for a call that the shim has refused.
fn refusal(line: usize, detail: u64) -> Option<String> {
    let spec = TABLE.get(line)?;
    let (reason, error) = spec.refusal?;
    let error = mvx_abi::generated::constants::ERRORS.name_of(error)?;
    Some(match spec.arguments.last() {
        _ if line == Call::UNKNOWN => format!("unknown system call {detail} fails with {error}"),
        Some(argument) => format!("{} with {} {detail:#x} fails with {error}: {reason}", spec.name, argument.name),
        None => format!("{} fails with {error}: {reason}", spec.name),
    })
}
