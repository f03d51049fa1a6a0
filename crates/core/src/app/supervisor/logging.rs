//! The log of what mvx itself does, through `tracing`. It goes to a file of its own, never among the program's output.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use tracing::level_filters::LevelFilter;
use tracing::{debug, error, info, warn};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

use crate::model::report::{Divergence, Report};
use crate::model::{Doing, Error, Event, Finish, LogFormat, Logging};
use crate::os::output_file::OutputFile;
use crate::os::queued_file::QueuedFile;

pub struct LogFile {
    path: PathBuf,
    file: QueuedFile,
    first_failure: OnceLock<io::Error>,
}

impl LogFile {
    pub fn finish(&self) {
        let _ = self.file.flush().map_err(|error| self.first_failure.set(error));
    }

    /// A warning, if any entry is missing.
    pub fn loss(&self) -> Option<String> {
        self.first_failure.get().map(|error| format!("the log {} lacks entries: {error}", self.path.display()))
    }
}

impl Write for &LogFile {
    /// `tracing` passes one whole entry at a time.
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        if let Err(error) = self.file.write(entry) {
            let _ = self.first_failure.set(error);
        }
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn open(logging: &Logging) -> Result<Option<Arc<LogFile>>, Error> {
    let Some(path) = &logging.file else { return Ok(None) };
    let file = OutputFile::open(path, File::options().append(true))
        .map_err(|error| Error::options(format_args!("cannot write the log {}: {error}", path.display())))?;
    let file = Arc::new(LogFile { path: path.clone(), file: QueuedFile::new(file), first_failure: OnceLock::new() });
    let level: LevelFilter = word(logging.level).parse().doing("start the log")?;
    let lines = fmt::layer().with_writer(file.clone()).with_ansi(false).with_target(false).log_internal_errors(false);
    let lines = match logging.format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(own))
        .doing("start the log")?;
    Ok(Some(file))
}

/// The word by which the report's JSON knows `value`.
pub fn word(value: impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|word| Some(word.as_str()?.to_owned())).unwrap_or_default()
}

pub fn start(report: &Report) {
    let leader = &report.variants[0];
    info!(program = leader.program, pid = leader.pid, variants = report.variants.len(), "started");
    report.relaxations.iter().for_each(|relaxation| warn!(relaxation, "checking is relaxed"));
}

pub fn divergence(divergence: &Divergence) {
    let Divergence { kind, summary, syscall, pid, tid, response, .. } = divergence;
    let (kind, action, obstacle) = (word(kind), word(response.action), &response.obstacle);
    error!(kind, syscall, pid, tid, summary, action, obstacle, "diverged");
}

pub fn event(event: &Event) {
    match event {
        // These are logged as they go into the report.
        Event::Diverged(_) | Event::Warning(_) => {}
        Event::Dropped { index, reason } => warn!(variant = index, reason, "dropped a variant"),
        Event::Unprotected => error!("unprotected: no follower checks the leader any more"),
        Event::Restarting { delay } => info!(delay_ms = delay.as_millis() as u64, "restarting"),
        Event::Restarted { pid } => info!(pid, "restarted"),
        Event::NewLeader { index, pid } => debug!(variant = index, pid, "new leader"),
    }
}

pub fn end(outcome: &Result<Finish, Error>) {
    match outcome {
        Ok(Finish { status, report }) => {
            let code = libc::WIFEXITED(*status).then(|| libc::WEXITSTATUS(*status));
            let signal = libc::WIFSIGNALED(*status).then(|| libc::WTERMSIG(*status));
            info!(outcome = word(report.outcome), code, signal, unprotected = report.unprotected, "ended");
        }
        Err(failure) => error!(reason = failure.to_string(), "failed"),
    }
}
