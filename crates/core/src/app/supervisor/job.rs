//! Runs one job: starts the variants, starts them again after a divergence if the options say so, and reports.

use std::io;
use std::time::Duration;

use super::caller::{Caller, Order};
use super::cluster::Cluster;
use super::reporter::{EarlyExit, Reporter};
use super::{core_file, launch, logging, run, sharing};
use crate::model::report::{DIVERGED, Outcome};
use crate::model::{Doing, Error, ErrorKind, Event, Finish, FromCore, Job, OnDivergence, ToCore};
use crate::os::channel::Channel;
use crate::os::spawn::Inheritance;
use crate::os::{children, restrictions};
use crate::policy::Backoff;

const REDIAL_DELAY: Duration = Duration::from_millis(500);

/// Returns the core's own exit code.
pub async fn serve(mut channel: Channel, inheritance: Inheritance) -> io::Result<i32> {
    let Some(ToCore::Run(mut job)) = channel.receive().await else { return Ok(0) };
    let mut reporter = Reporter::new(Caller::new(channel, job.proxy.is_some())?, &job.options);
    let outcome = supervise(&mut job, inheritance, &mut reporter).await;
    let outcome = reporter.conclude(outcome);
    logging::end(&outcome);
    reporter.flush();
    let (has_outlived, status) = (!reporter.caller.is_waiting(), exit_code(&outcome));
    reporter.caller.finish(outcome, false).await;
    Ok(if has_outlived { status } else { 0 })
}

/// For a service manager, which may have taken the core for the daemon.
fn exit_code(outcome: &Result<Finish, Error>) -> i32 {
    match outcome {
        Ok(finish) if finish.report.outcome == Outcome::Diverged => DIVERGED.into(),
        Ok(_) => 0,
        Err(error) => error.exit_code().into(),
    }
}

async fn supervise(job: &mut Job, inheritance: Inheritance, reporter: &mut Reporter) -> Result<i32, EarlyExit> {
    reporter.open_files(&job.options)?;
    restrictions::obstacle().map_or(Ok(()), |obstacle| Err(Error::new(ErrorKind::Unmonitorable, obstacle)))?;
    job.options.core_files.iter_mut().try_for_each(core_file::prepare_directory)?;
    launch::prepare(job)?;
    job.options.metrics.iter().try_for_each(|address| reporter.metrics.listen(address))?;
    let mut backoff = Backoff::new(job.options.restart_limit);
    if job.options.on_divergence != OnDivergence::Restart {
        let cluster = start(job, &inheritance, reporter).await?;
        drop(inheritance);
        Inheritance::release_streams().doing("close the caller's descriptors")?;
        return run::run(cluster, &mut backoff, reporter).await;
    }
    // The core keeps what the program inherits, so that a listening socket never closes.
    let directory = std::fs::File::open(".");
    loop {
        let cluster = match start(job, &inheritance, reporter).await {
            // The program stays down until that host is back, since it must not run unchecked.
            Err(error) if reporter.report.restarts > 0 && error.kind() == ErrorKind::Follower => {
                reporter.warn(&format!("{error}; trying again"));
                pause(REDIAL_DELAY, reporter).await?;
                continue;
            }
            started => started?,
        };
        match run::run(cluster, &mut backoff, reporter).await {
            Err(EarlyExit::Restart(delay)) => pause(delay, reporter).await?,
            outcome => return outcome,
        }
        // The core has left it, if the program was a daemon.
        directory.iter().try_for_each(rustix::process::fchdir).doing("return to the program's directory")?;
        reporter.report.restarts += 1;
    }
}

async fn start(job: &Job, inheritance: &Inheritance, reporter: &mut Reporter) -> Result<Cluster, Error> {
    let merging = job.options.share_pages.then(sharing::Merging::begin).transpose()?;
    let cluster = launch::launch(job, inheritance, reporter).await?;
    drop(merging);
    let pid = reporter.report.variants[0].pid;
    if reporter.report.restarts == 0 {
        logging::start(&reporter.report);
        reporter.caller.send(FromCore::Started { pid }).await;
        if job.options.trial.is_some() {
            reporter.warn("this is a trial, which protects nothing: differences are counted, and never stopped");
        }
    } else {
        reporter.announce(Event::Restarted { pid });
        reporter.write_report(reporter.report.counts());
    }
    if let Some(advice) = job.options.share_pages.then(sharing::advice).flatten() {
        reporter.warn(advice);
    }
    Ok(cluster)
}

/// Waits with no variant alive. A signal that asks the program to end ends the job.
async fn pause(delay: Duration, reporter: &mut Reporter) -> Result<(), EarlyExit> {
    let deadline = tokio::time::Instant::now() + delay;
    loop {
        tokio::select! {
            () = tokio::time::sleep_until(deadline) => return Ok(()),
            Some(scrape) = reporter.metrics.next() => reporter.metrics.answer(scrape, &reporter.report, None),
            order = reporter.caller.next() => match order {
                Order::Kill => return Err(EarlyExit::Signalled(libc::SIGKILL)),
                Order::Relay(relayed) if relayed.asks_to_end() => return Err(EarlyExit::Signalled(relayed.signal)),
                _ => children::reap(),
            },
        }
    }
}
