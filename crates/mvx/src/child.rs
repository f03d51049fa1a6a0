//! A run in progress, and what it leaves.

use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{ChildStderr, ChildStdin, ChildStdout, ExitStatus};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use async_channel::{Receiver, Sender};
use futures_lite::Stream;
use futures_lite::future::block_on;
use mvx_core::model::{Finish, FromCore, ToCore};

use crate::connection::{self, Connection, Launch, failure};
use crate::{Divergence, Error, Event, Report, background};

/// When this many events wait to be read, a new one takes the place of the oldest.
const MAX_EVENTS: usize = 1024;

/// Running variants. They end with the calling process, and go on if this is dropped, unless
/// [`kill_on_drop`](crate::Command::kill_on_drop) is set.
#[derive(Debug)]
pub struct Child {
    /// The program's standard input, if it was piped.
    pub stdin: Option<ChildStdin>,
    /// The program's standard output, if it was piped.
    pub stdout: Option<ChildStdout>,
    /// The program's standard error, if it was piped.
    pub stderr: Option<ChildStderr>,
    run: Arc<Run>,
    kills_on_drop: bool,
}

/// What a `Child` shares with the thread that listens to its core.
#[derive(Debug)]
struct Run {
    connection: Connection,
    pid: AtomicU32,
    outcome: OnceLock<Result<Finish, Error>>,
    events: Receiver<Event>,
    /// Carries nothing, and closes once there is an outcome.
    end: Receiver<()>,
}

// The channels hold no state that a panic could leave half-changed.
impl std::panic::RefUnwindSafe for Run {}

/// What a finished run leaves.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output {
    /// The program's own, or an exit with 123 if a divergence ended the run.
    pub status: ExitStatus,
    /// What the leader wrote to its standard output.
    pub stdout: Vec<u8>,
    /// What the leader wrote to its standard error.
    pub stderr: Vec<u8>,
    /// The first divergence, if there was one.
    pub divergence: Option<Divergence>,
    /// The whole report.
    pub report: Report,
}

impl Run {
    fn listen(&self, events: Sender<Event>, end: Sender<()>) {
        let (outcome, lingers) = loop {
            let event = match self.connection.receive() {
                FromCore::Finished { outcome, lingers } => break (outcome, lingers),
                FromCore::Event(event) => event,
                FromCore::Warning(text) => Event::Warning(text),
                _ => continue,
            };
            connection::new_pid(&event).inspect(|pid| self.pid.store(*pid, Relaxed));
            let _ = events.force_send(event);
        };
        for divergence in outcome.iter().flat_map(|finish| connection::fatal_divergences(&finish.report)) {
            let _ = events.force_send(Event::Diverged(Box::new(divergence.clone())));
        }
        if !lingers {
            self.connection.reap();
        }
        let _ = self.outcome.set(outcome);
        drop((events, end));
        if lingers {
            self.connection.reap();
        }
    }
}

impl Child {
    pub(crate) fn start(mut launch: Launch, kills_on_drop: bool) -> Result<Self, Error> {
        let warnings = std::mem::take(&mut launch.warnings);
        let (core, connection, pid) = launch.start()?;
        let ((event_sender, events), (end_sender, end)) =
            (async_channel::bounded(MAX_EVENTS), async_channel::bounded(1));
        warnings.into_iter().for_each(|text| drop(event_sender.force_send(Event::Warning(text))));
        let run = Arc::new(Run { connection, pid: pid.into(), outcome: OnceLock::new(), events, end });
        let listener = run.clone();
        background::spawn(move || listener.listen(event_sender, end_sender)).inspect_err(|_| {
            let _ = run.connection.send(&ToCore::Kill);
            run.connection.reap();
        })?;
        Ok(Self { stdin: core.stdin, stdout: core.stdout, stderr: core.stderr, run, kills_on_drop })
    }

    /// The id of the leader's first process. It changes with a restart, and with a new leader.
    pub fn id(&self) -> u32 {
        self.run.pid.load(Relaxed)
    }

    /// Kills every process of every variant. Once the first process has ended this does nothing, as in `std`.
    pub fn kill(&mut self) -> Result<(), Error> {
        // A core that cannot be reached has ended the run already.
        let _ = self.run.connection.send(&ToCore::Kill);
        Ok(())
    }

    /// The status, if the program's first process has ended.
    pub fn try_wait(&mut self) -> Result<Option<ExitStatus>, Error> {
        self.run.outcome.get().is_some().then(|| self.wait()).transpose()
    }

    /// Closes the program's standard input, and waits for its first process to end.
    pub fn wait(&mut self) -> Result<ExitStatus, Error> {
        block_on(self.wait_async())
    }

    /// As [`wait`](Self::wait), for any executor. The future may be dropped, and asked for again.
    pub async fn wait_async(&mut self) -> Result<ExitStatus, Error> {
        self.finish().await.map(|finish| ExitStatus::from_raw(finish.status))
    }

    async fn finish(&mut self) -> Result<&Finish, Error> {
        self.stdin = None;
        let _ = self.run.end.recv().await;
        let outcome = self.run.outcome.get().ok_or_else(|| failure("learn how the run ended", "the core said nothing"));
        outcome?.as_ref().map_err(Clone::clone)
    }

    /// The report, once [`wait`](Self::wait) has succeeded.
    pub fn report(&self) -> Option<&Report> {
        Some(&self.run.outcome.get()?.as_ref().ok()?.report)
    }

    /// As [`wait`](Self::wait), and collects the streams that were piped.
    pub fn wait_with_output(self) -> Result<Output, Error> {
        block_on(self.wait_with_output_async())
    }

    /// As [`wait_with_output`](Self::wait_with_output), for any executor.
    pub async fn wait_with_output_async(mut self) -> Result<Output, Error> {
        fn read_all(stream: Option<impl Read>) -> Result<Vec<u8>, Error> {
            let mut bytes = Vec::new();
            let read: io::Result<_> = stream.map(|mut stream| stream.read_to_end(&mut bytes)).transpose();
            read.map(|_| bytes).map_err(|error| failure("read the program's output", error))
        }
        self.stdin = None;
        let (stdout, stderr) = (self.stdout.take(), self.stderr.take());
        let (stdout, stderr) = (background::run(|| read_all(stdout)), background::run(|| read_all(stderr)));
        let (stdout, stderr) = (stdout.await??, stderr.await??);
        let Finish { status, report } = self.finish().await?;
        let divergence = report.divergences.first().cloned();
        Ok(Output { status: ExitStatus::from_raw(*status), stdout, stderr, divergence, report: report.clone() })
    }

    /// Waits for each event since the start, and ends with the run. A divergence that ends the run is the last.
    /// Each event goes to one reader, and the newest 1024 are kept.
    ///
    /// ```
    /// // Two different programs, which must diverge.
    /// let mut child = mvx::Command::new("/bin/true").variant("/bin/false").spawn()?;
    /// let Some(mvx::Event::Diverged(divergence)) = child.events().last() else { panic!("they agreed") };
    /// println!("{divergence}");
    /// assert_eq!(child.wait()?.code(), Some(123));
    /// # Ok::<(), mvx::Error>(())
    /// ```
    pub fn events(&self) -> impl Iterator<Item = Event> + Send + use<> {
        futures_lite::stream::block_on(self.event_stream())
    }

    /// As [`events`](Self::events), for any executor.
    pub fn event_stream(&self) -> impl Stream<Item = Event> + Send + Unpin + use<> {
        Box::pin(self.run.events.clone())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.kills_on_drop {
            let _ = self.kill();
        }
    }
}
