//! The supervisor: the core of the leader's host, which runs a job from its start to its verdict.

mod caller;
pub mod clock;
mod core_file;
mod faults;
mod handover;
mod launch;
mod leader;
mod logging;
mod metrics;
mod recovery;
mod remote;
mod report_file;
mod restart;
mod run;
mod sharing;
mod verdict;
mod vote;
mod watchdog;

use std::io;
use std::sync::Arc;

use crate::Error;
use crate::diagnosis::printable;
use crate::error::Doing;
use crate::job::{Event, Finish, FromCore, Job, OnDivergence, ToCore};
use crate::os::pipe::Pipe;
use crate::os::spawn::Inheritance;
use crate::report::{DIVERGED, Divergence, Outcome, Report};
use crate::trace::Tracer;
use caller::Caller;
use logging::LogFile;
use metrics::Metrics;
use report_file::ReportFile;
use restart::Backoff;
use run::Run;
use verdict::{End, Stop};

/// The report keeps this many notes, and as many divergences, however many a program provokes.
const MAX_ENTRIES: usize = 64;

/// All that outlasts a restart: whom the core tells of the run, and what it has told them.
struct Books {
    caller: Caller,
    report: Report,
    file: Option<ReportFile>,
    log: Option<Arc<LogFile>>,
    metrics: Metrics,
    backoff: Backoff,
    tracer: Tracer,
}

pub(crate) async fn serve(mut pipe: Pipe, inheritance: Inheritance) -> io::Result<()> {
    let Some(ToCore::Run(job)) = pipe.receive().await else { return Ok(()) };
    let mut job: Job = *job;
    let mut books = Books {
        caller: Caller::new(pipe, job.proxy.is_some())?,
        report: Report::new(),
        file: None,
        log: None,
        metrics: Metrics::default(),
        tracer: Tracer::default(),
        backoff: Backoff::new(job.options.restart_limit),
    };
    let outcome = match books.open(&mut job) {
        Ok(()) => supervise(&job, inheritance, &mut books).await,
        Err(error) => Err(error.into()),
    };
    let outcome = books.conclude(outcome);
    logging::end(&outcome);
    books.warn_of_losses();
    books.caller.finish(outcome, false).await;
    Ok(())
}

async fn supervise(job: &Job, inheritance: Inheritance, books: &mut Books) -> Result<i32, End> {
    if job.options.on_divergence != OnDivergence::Restart {
        let variants = start(job, &inheritance, books).await?;
        inheritance.release().doing("close the caller's descriptors")?;
        return Run::new(variants, &job.options, books).finish().await;
    }
    // The core keeps what the program inherits, so that a listening socket never closes.
    let folder = std::fs::File::open(".");
    loop {
        let variants = start(job, &inheritance, books).await?;
        match Run::new(variants, &job.options, books).finish().await {
            Err(End::Restart(delay)) => books.pause(delay).await?,
            outcome => return outcome,
        }
        // The core has left it, if the program was a daemon.
        folder.iter().try_for_each(rustix::process::fchdir).doing("return to the program's folder")?;
        books.report.restarts += 1;
    }
}

async fn start(
    job: &Job,
    inheritance: &Inheritance,
    books: &mut Books,
) -> Result<(crate::site::Site, remote::Remotes), Error> {
    let merging = job.options.share_pages.then(sharing::Merging::begin).transpose()?;
    let variants = launch::launch(job, inheritance, &mut books.report).await?;
    drop(merging);
    books.backoff.note_start();
    let pid = books.report.variants[0].pid;
    if books.report.restarts == 0 {
        logging::start(&books.report);
        books.caller.tell(FromCore::Started { pid }).await;
    } else {
        books.announce(Event::Restarted { pid });
        books.write_report();
    }
    if let Some(advice) = job.options.share_pages.then(sharing::advice).flatten() {
        books.warn(advice).await;
    }
    Ok(variants)
}

impl Books {
    /// Everything that the options name is opened before the run, so that a bad one stops it.
    fn open(&mut self, job: &mut Job) -> Result<(), Error> {
        self.report.relaxations = job.options.relaxations();
        self.file = job.options.report.as_deref().map(ReportFile::open).transpose()?;
        self.tracer = Tracer::open(job.options.trace.as_deref())?;
        self.log = logging::open(&job.options.logging)?;
        job.options.core_files.iter_mut().try_for_each(core_file::prepare_folder)?;
        launch::prepare(job)?;
        job.options.metrics.iter().try_for_each(|address| self.metrics.listen(address))
    }

    /// Completes the report, and writes it.
    fn conclude(&mut self, outcome: Result<i32, End>) -> Result<Finish, Error> {
        let (status, outcome) = match outcome {
            Ok(status) if !libc::WIFSIGNALED(status) => (Ok(status), Outcome::Exited),
            Ok(status) | Err(End::Signalled(status)) => (Ok(status), Outcome::Signalled),
            Err(End::Aborted | End::Restart(_)) => (Ok(i32::from(DIVERGED) << 8), Outcome::Diverged),
            Err(End::Failed(error)) => (Err(error), Outcome::Failed),
        };
        (self.report.outcome, self.report.error) = (outcome, status.as_ref().err().map(ToString::to_string));
        self.save_report();
        Ok(Finish { status: status?, report: self.report.clone() })
    }

    /// Writes the report of a run that goes on after a divergence or a loss.
    fn write_report(&mut self) {
        self.report.outcome = if self.report.divergences.is_empty() { Outcome::Failed } else { Outcome::Diverged };
        self.save_report();
    }

    /// A failure leaves the status alone, which is then all that tells a script how the run has ended.
    fn save_report(&mut self) {
        self.warn_of_losses();
        if let Some(Err(error)) = self.file.as_mut().map(|file| file.write(&self.report)) {
            self.warn_at_once(&error.to_string());
        }
    }

    /// Says once of the trace and of the log that it is incomplete.
    fn warn_of_losses(&mut self) {
        for loss in [self.tracer.loss(), self.log.as_ref().and_then(|log| log.loss())].into_iter().flatten() {
            self.warn_at_once(&loss);
        }
    }

    /// The report keeps the first divergences and the latest.
    fn record(&mut self, divergence: Divergence) {
        logging::divergence(&divergence);
        self.metrics.count_divergence(divergence.kind);
        if self.report.divergences.len() == MAX_ENTRIES {
            self.report.divergences.remove(MAX_ENTRIES / 2);
        }
        self.report.divergences.push(divergence);
    }

    fn announce(&mut self, event: Event) {
        logging::event(&event);
        self.caller.offer(event);
    }

    /// Returns whether the note is new.
    fn note(&mut self, text: &str) -> bool {
        let (notes, text) = (&mut self.report.notes, printable(text));
        let is_new = notes.len() < MAX_ENTRIES && !notes.contains(&text);
        if is_new {
            tracing::warn!("{text}");
            notes.push(text);
        }
        is_new
    }

    /// For mvx's own files. It does not wait for the caller, and is given however many notes the program has provoked.
    fn warn_at_once(&mut self, text: &str) {
        let text = printable(text);
        if !self.report.notes.contains(&text) {
            tracing::error!("{text}");
            self.report.notes.push(text.clone());
            self.caller.offer(Event::Warning(text));
        }
    }

    async fn warn(&mut self, text: &str) {
        if self.note(text) {
            self.caller.tell(FromCore::Warning(printable(text))).await;
        }
    }
}
