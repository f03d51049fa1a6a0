//! Everything that the supervisor tells of a job: the report, the log, the trace, the metrics and the caller's events.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::caller::Caller;
use super::logging::{self, LogFile};
use super::metrics::Metrics;
use super::report_file::ReportFile;
use crate::model::report::{Counts, DIVERGED, Divergence, Findings, Outcome, Report};
use crate::model::{Error, Event, Finish, Options, VariantId, printable};
use crate::sandbox::Missing;
use crate::trace::Tracer;
use crate::trial::{self, Sighting, Tally};

/// The report keeps this many notes, and as many divergences, however many a program provokes.
const MAX_ENTRIES: usize = 64;
const MAX_RELAXATIONS: usize = 1024;

/// Why a run ends before its program has.
pub enum EarlyExit {
    /// At a divergence, which is in the report.
    Aborted,
    /// As `Aborted`, and new variants are to start after this delay.
    Restart(Duration),
    /// At the caller's wish, as if by this signal.
    Signalled(i32),
    Failed(Error),
}

impl From<Error> for EarlyExit {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Outlives a restart.
pub struct Reporter {
    pub caller: Caller,
    pub report: Report,
    pub metrics: Metrics,
    pub tracer: Tracer,
    pub trial: Option<Tally>,
    file: Option<ReportFile>,
    /// For the profiles that a trial suggests.
    config: Option<ReportFile>,
    log: Option<Arc<LogFile>>,
}

impl Reporter {
    pub fn new(caller: Caller, options: &Options) -> Self {
        let (metrics, tracer, file, config, log) = Default::default();
        let trial = options.trial.as_ref().map(|_| Tally::new(&options.sections));
        let name = |path: &PathBuf| printable(&path.to_string_lossy());
        let findings =
            options.trial.as_ref().map(|it| Findings { config: it.config.as_ref().map(name), ..Findings::default() });
        let report = Report { relaxations: options.relaxations(), trial: findings, ..Report::new() };
        Self { caller, report, metrics, tracer, trial, file, config, log }
    }

    /// Called before the run, so that a bad path stops it.
    pub fn open_files(&mut self, options: &Options) -> Result<(), Error> {
        self.file = options.report.as_deref().map(|path| ReportFile::open(path, "report")).transpose()?;
        if let Some(path) = options.trial.as_ref().and_then(|trial| trial.config.as_ref()) {
            trial::config::check_replaceable(path)?;
            self.config = Some(ReportFile::open(path, "configuration")?);
        }
        self.tracer = Tracer::open(options.trace.as_deref())?;
        self.log = logging::open(&options.logging)?;
        Ok(())
    }

    /// Adds to the protections that a variant lacks.
    pub fn add_missing(&mut self, variant: VariantId, missing: Missing) {
        let (known, text) = (&mut self.report.variants[variant.0].missing, missing.to_string());
        known.extend((!known.contains(&text)).then_some(text));
    }

    pub fn add_relaxation(&mut self, text: &str) {
        let (known, text) = (&mut self.report.relaxations, printable(text));
        if known.len() < MAX_RELAXATIONS && !known.contains(&text) {
            tracing::info!("{text}");
            known.push(text);
        }
    }

    /// Marks a variant as dropped, and returns the events to announce once the report is written.
    pub fn set_dropped(&mut self, VariantId(index): VariantId, reason: &str) -> Vec<Event> {
        let report = &mut self.report;
        report.variants[index].dropped = Some(reason.into());
        report.unprotected = report.variants.iter().filter(|variant| variant.dropped.is_none()).count() == 1;
        let dropped = Event::Dropped { index, reason: reason.into() };
        [dropped].into_iter().chain(report.unprotected.then_some(Event::Unprotected)).collect()
    }

    /// Records and announces a divergence that the job survives.
    pub fn publish(&mut self, divergence: Divergence, counts: Counts) {
        self.record(divergence.clone());
        self.write_report(counts);
        self.announce(Event::Diverged(Box::new(divergence)));
    }

    /// Records the divergence that ends the run. With no caller left to print it later, it is told at once.
    pub fn record_fatal(&mut self, divergence: Divergence, counts: Counts) {
        if self.caller.is_waiting() {
            return self.record(divergence);
        }
        self.publish(divergence, counts);
        self.flush();
    }

    /// Counts a difference in a trial. It comes with its diagnosis if the tally has asked for one.
    pub fn tally(&mut self, (located, explained): (&Divergence, Option<Divergence>), seen: Sighting, counts: Counts) {
        let Some(trial) = &mut self.trial else { return };
        let is_new = trial.add(located, explained.clone(), seen);
        if let Some(divergence) = explained {
            is_new.then(|| self.record(divergence));
            self.write_report(counts);
        }
    }

    /// Gives the readers of mvx's own streams a moment to take what is queued.
    pub fn flush(&mut self) {
        if let Some(Err(error)) = self.file.as_ref().map(ReportFile::flush) {
            self.warn_at_once(&error.to_string());
        }
        self.config.iter().for_each(|config| drop(config.flush()));
        self.log.iter().for_each(|log| log.finish());
        self.warn_of_losses();
        self.caller.flush();
    }

    /// Completes the report, and writes it.
    pub fn conclude(&mut self, outcome: Result<i32, EarlyExit>) -> Result<Finish, Error> {
        let (status, outcome) = match outcome {
            Ok(status) if !libc::WIFSIGNALED(status) => (Ok(status), Outcome::Exited),
            Ok(status) | Err(EarlyExit::Signalled(status)) => (Ok(status), Outcome::Signalled),
            Err(EarlyExit::Aborted | EarlyExit::Restart(_)) => (Ok(i32::from(DIVERGED) << 8), Outcome::Diverged),
            Err(EarlyExit::Failed(error)) => (Err(error), Outcome::Failed),
        };
        (self.report.outcome, self.report.error) = (outcome, status.as_ref().err().map(ToString::to_string));
        self.save_report();
        self.flush();
        Ok(Finish { status: status?, report: self.report.clone() })
    }

    /// Writes the report of a run that goes on after a divergence or a loss.
    pub fn write_report(&mut self, counts: Counts) {
        self.report.set_counts(counts);
        self.report.outcome = if self.report.divergences.is_empty() { Outcome::Failed } else { Outcome::Diverged };
        self.save_report();
    }

    /// A failure here does not change the exit status, which a script needs all the more without a report.
    fn save_report(&mut self) {
        self.warn_of_losses();
        if let Some((trial, findings)) = self.trial.as_ref().zip(self.report.trial.as_mut()) {
            trial.list(findings);
        }
        let config = self.config.as_mut().zip(self.trial.as_ref()).map(|(file, trial)| file.write(&trial.config()));
        let json = || serde_json::to_string_pretty(&self.report).unwrap_or_default() + "\n";
        let report = self.file.as_mut().map(|file| file.write(&json()));
        for error in [config, report].into_iter().filter_map(|written| written?.err()) {
            self.warn_at_once(&error.to_string());
        }
    }

    /// Warns once if the trace or the log is incomplete.
    pub fn warn_of_losses(&mut self) {
        for loss in [self.tracer.loss(), self.log.as_ref().and_then(|log| log.loss())].into_iter().flatten() {
            self.warn_at_once(&loss);
        }
    }

    /// The report keeps the first divergences and the latest.
    pub fn record(&mut self, divergence: Divergence) {
        logging::divergence(&divergence);
        self.metrics.count_divergence(divergence.kind);
        if self.report.divergences.len() == MAX_ENTRIES {
            self.report.divergences.remove(MAX_ENTRIES / 2);
        }
        self.report.divergences.push(divergence);
    }

    pub fn announce(&mut self, event: Event) {
        logging::event(&event);
        self.caller.offer(event);
    }

    /// Returns whether the note is new.
    pub fn note(&mut self, text: &str) -> bool {
        let (notes, text) = (&mut self.report.notes, printable(text));
        let is_new = notes.len() < MAX_ENTRIES && !notes.contains(&text);
        if is_new {
            tracing::warn!("{text}");
            notes.push(text);
        }
        is_new
    }

    /// Warns about one of mvx's own files. Unlike `warn`, it ignores `MAX_ENTRIES`.
    pub fn warn_at_once(&mut self, text: &str) {
        let text = printable(text);
        if !self.report.notes.contains(&text) {
            tracing::error!("{text}");
            self.report.notes.push(text.clone());
            self.caller.offer(Event::Warning(text));
        }
    }

    pub fn warn(&mut self, text: &str) {
        if self.note(text) {
            self.caller.offer(Event::Warning(printable(text)));
        }
    }
}
