//! The supervisor: the core of the leader's host, which runs a job from its start to its verdict.

mod caller;
pub mod clock;
mod launch;
mod leader;
mod remote;
mod report_file;
mod watchdog;

use std::collections::HashSet;
use std::io;
use std::sync::atomic::Ordering::Relaxed;

use mvx_ring::pages::Phase;

use crate::diagnosis::{self, printable};
use crate::error::Doing;
use crate::job::{Finish, FromCore, Job, Options, ToCore};
use crate::os::pipe::Pipe;
use crate::os::shared::Waker;
use crate::os::spawn::Inheritance;
use crate::report::{self, Calls, DIVERGED, Divergence, Outcome, Report};
use crate::site::{FIRST_LOG, Happening, Life, Log, LogId, Mishap, Site};
use crate::{Error, ErrorKind};
use caller::{Caller, Order};
use clock::{Clock, Tick};
use remote::Remotes;
use report_file::ReportFile;
use watchdog::Watchdog;

/// The report keeps this many notes, however many a program provokes.
const MAX_NOTES: usize = 64;

/// Why a run ends before its program has.
enum Stop {
    Diverged(Box<Divergence>),
    Failed(Error),
    Killed,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Divergence> for Stop {
    fn from(divergence: Divergence) -> Self {
        Self::Diverged(Box::new(divergence))
    }
}

struct Run<'a> {
    site: Site,
    remotes: Remotes,
    caller: &'a mut Caller,
    options: &'a Options,
    report: &'a mut Report,
    file: Option<&'a ReportFile>,
    next_log: LogId,
    execs: leader::Execs,
    /// The calls of the logs that are over.
    counted: Calls,
    /// How the first process ended.
    status: Option<i32>,
    noted: HashSet<String>,
}

pub(crate) async fn serve(mut pipe: Pipe, inheritance: Inheritance) -> io::Result<()> {
    let Some(ToCore::Run(job)) = pipe.receive().await else { return Ok(()) };
    let mut job: Job = *job;
    let (mut caller, mut report) = (Caller::new(pipe, job.proxy.is_some())?, Report::new());
    report.relaxations = job.options.relaxations();
    let file = match job.options.report.as_deref().map(ReportFile::open).transpose() {
        Ok(file) => file,
        Err(error) => {
            caller.finish(Err(error), false).await;
            return Ok(());
        }
    };
    let outcome = match launch::prepare(&mut job) {
        Ok(()) => supervise(&job, inheritance, &mut caller, (&mut report, file.as_ref())).await,
        Err(error) => Err(error.into()),
    };
    let outcome = conclude(outcome, &mut report, file.as_ref());
    caller.finish(outcome, false).await;
    Ok(())
}

async fn supervise(
    job: &Job,
    inheritance: Inheritance,
    caller: &mut Caller,
    (report, file): (&mut Report, Option<&ReportFile>),
) -> Result<i32, Stop> {
    let (site, remotes) = launch::launch(job, &inheritance, report).await?;
    inheritance.release().doing("close the caller's descriptors")?;
    caller.tell(FromCore::Started { pid: report.variants[0].pid }).await;
    let (options, execs, counted, noted) = (&job.options, Default::default(), Calls::default(), HashSet::new());
    let mut run = Run {
        site,
        remotes,
        caller,
        options,
        report,
        file,
        next_log: FIRST_LOG + 1,
        execs,
        counted,
        status: None,
        noted,
    };
    let outcome = run.run().await;
    run.site.shut_down().await;
    run.count_calls();
    run.remotes.close().await;
    outcome
}

/// Completes the report, and writes it.
fn conclude(outcome: Result<i32, Stop>, report: &mut Report, file: Option<&ReportFile>) -> Result<Finish, Error> {
    let status = match outcome {
        Ok(status) => Ok(status),
        Err(Stop::Killed) => Ok(libc::SIGKILL),
        Err(Stop::Diverged(divergence)) => {
            report.divergences.push(*divergence);
            Ok(i32::from(DIVERGED) << 8)
        }
        Err(Stop::Failed(error)) => Err(error),
    };
    report.error = status.as_ref().err().map(ToString::to_string);
    report.outcome = match status {
        Err(_) => Outcome::Failed,
        Ok(_) if !report.divergences.is_empty() => Outcome::Diverged,
        Ok(status) if libc::WIFSIGNALED(status) => Outcome::Signalled,
        Ok(_) => Outcome::Exited,
    };
    let written = file.map_or(Ok(()), |file| file.write(report));
    // A divergence matters more than its file.
    status.and_then(|status| {
        written
            .or_else(|error| if report.divergences.is_empty() { Err(error) } else { Ok(()) })
            .map(|()| Finish { status, report: report.clone() })
    })
}

impl Run<'_> {
    async fn run(&mut self) -> Result<i32, Stop> {
        let (mut clock, mut watchdog) = (Clock::new(self.options.timeout), Watchdog::default());
        while !self.site.logs.is_empty() {
            let (tidies, relays) = (self.site.needs_tidying(), self.remotes.is_busy());
            tokio::select! {
                happening = self.site.next() => self.act_on(happening).await?,
                (remote, message) = self.remotes.next() => self.hear_remote(remote, message).await?,
                order = self.caller.next() => match order {
                    Order::Kill => return Err(Stop::Killed),
                    order => self.caller.carry_out(order, self.site.logs.get(&FIRST_LOG).and_then(|log| log.members[0].running())).await,
                },
                tick = clock.next(tidies, relays) => match tick {
                    Tick::Watch => {
                        self.remotes.check_silence(&clock)?;
                        watchdog.look(&self.site, &clock, self.options.timeout)?;
                    }
                    Tick::Tidy => self.site.tidy(),
                    Tick::Relay => self.remotes.relay_busy(&self.site)?,
                },
            }
            self.release_caller().await;
        }
        Ok(self.status.unwrap_or(0))
    }

    /// A daemon's first process ends while others live on. The caller goes on then, as it would without mvx.
    async fn release_caller(&mut self) {
        let Some(status) = self.status.filter(|_| self.caller.is_waiting() && !self.site.logs.contains_key(&FIRST_LOG))
        else {
            return;
        };
        if self.site.logs.values().any(|log| !log.members[0].is_gone()) {
            self.count_calls();
            self.caller.finish(conclude(Ok(status), self.report, self.file), true).await;
        }
    }

    async fn act_on(&mut self, happening: Happening) -> Result<(), Stop> {
        match happening {
            Happening::FromLeader(request) => self.answer_leader(request).await?,
            Happening::Loaded(log) => self.judge(log, true)?,
            Happening::Doorbell(log) => self.remotes.relay(log, &self.site)?,
            Happening::Diverged { log, place, corrupt } => return Err(self.divergence(log, place, corrupt)),
            Happening::Gone { log, place, status } => {
                if place == 0 {
                    self.mourn_leader(log, status)?;
                }
                self.judge(log, false)?;
            }
            Happening::Warning(text) => self.warn(&text).await,
            Happening::Failure(text) => return Err(Error::new(ErrorKind::System, text).into()),
        }
        Ok(())
    }

    fn divergence(&mut self, id: LogId, place: usize, corrupt: bool) -> Stop {
        self.site.kill_all();
        match self.site.logs.get(&id) {
            Some(log) if !corrupt => diagnosis::mismatch(log, place).into(),
            log => diagnosis::corruption(log, place).into(),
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
        self.remotes.close_log(id, ticket, &self.site)?;
        self.site.close(id);
        Ok(())
    }

    /// Decides what the end of a follower's process means, and forgets a log that is over.
    fn judge(&mut self, id: LogId, is_loaded: bool) -> Result<(), Stop> {
        let Some(log) = self.site.logs.get(&id) else { return Ok(()) };
        let is_loading = !is_loaded && log.page.status.phase() == Phase::Loading;
        for (place, member) in log.members.iter().enumerate().skip(1) {
            match &member.life {
                // The leader may be failing in the same way, and then says so itself.
                Life::Gone(Some(Mishap::CannotLoad(_))) if is_loading => {}
                Life::Gone(Some(Mishap::CannotLoad(message))) => {
                    let problem = format!("{} cannot load its program: {message}", report::variant_name(place));
                    return Err(Error::new(ErrorKind::Follower, problem).into());
                }
                // The fork failed in the leader too, or that one's parent was killed as well.
                Life::Gone(Some(Mishap::Died(None))) if log.pid == 0 || log.members[0].is_gone() => {}
                Life::Gone(Some(Mishap::Died(status))) => return Err(diagnosis::death(log, place, *status).into()),
                _ => {}
            }
        }
        if log.is_over() {
            add_calls(&mut self.counted, log);
            self.site.logs.remove(&id);
            self.remotes.forget(id);
        }
        Ok(())
    }

    fn count_calls(&mut self) {
        self.report.calls = self.counted;
        self.site.logs.values().for_each(|log| add_calls(&mut self.report.calls, log));
    }

    /// Returns whether the note is new.
    fn note(&mut self, text: &str) -> bool {
        let is_new = self.noted.len() < MAX_NOTES && self.noted.insert(text.to_owned());
        self.report.notes.extend(is_new.then(|| printable(text)));
        is_new
    }

    async fn warn(&mut self, text: &str) {
        if self.note(text) {
            self.caller.tell(FromCore::Warning(printable(text))).await;
        }
    }
}

fn add_calls(calls: &mut Calls, log: &Log) {
    for (total, count) in
        [&mut calls.lockstep, &mut calls.held, &mut calls.r#async, &mut calls.local].into_iter().zip(&log.page.counts)
    {
        *total = total.saturating_add(count.load(Relaxed));
    }
}
