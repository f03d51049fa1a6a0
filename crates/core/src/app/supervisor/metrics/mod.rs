//! Prometheus metrics. They are read from the logs' pages at each scrape, so they cost the variants nothing.

mod server;

use std::sync::atomic::Ordering::Relaxed;

use prometheus::{IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};
use tokio::sync::mpsc;

use super::logging::word;
use crate::model::Error;
use crate::model::report::{DivergenceKind, Report};
use crate::os::Task;
use crate::stream::Log;
use crate::variants::VariantSet;
use server::Scrape;

const KINDS: [DivergenceKind; 4] =
    [DivergenceKind::Call, DivergenceKind::Argument, DivergenceKind::Crash, DivergenceKind::Timeout];

#[derive(Default)]
pub struct Metrics {
    server: Option<(Task, mpsc::Receiver<Scrape>)>,
    /// By the position of their kind in `KINDS`. The report does not keep them all.
    divergences: [u64; KINDS.len()],
    pub postponed_rotations: u64,
}

impl Metrics {
    pub fn listen(&mut self, address: &str) -> Result<(), Error> {
        let listener = std::net::TcpListener::bind(address).and_then(|listener| {
            listener.set_nonblocking(true)?;
            tracing::info!(address = %listener.local_addr()?, "serving metrics");
            tokio::net::TcpListener::from_std(listener)
        });
        let listener = listener.map_err(|error| {
            Error::options(format_args!("--metrics: cannot listen at {address}: {error}; give a free HOST:PORT"))
        })?;
        let (sender, scrapes) = mpsc::channel(1);
        self.server = Some((Task(tokio::task::spawn_local(server::serve(listener, sender))), scrapes));
        Ok(())
    }

    pub fn count_divergence(&mut self, kind: DivergenceKind) {
        KINDS.iter().zip(&mut self.divergences).for_each(|(known, count)| *count += u64::from(*known == kind));
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Option<Scrape> {
        self.server.as_mut()?.1.recv().await
    }

    pub fn answer(&self, scrape: Scrape, report: &Report, running: Option<&VariantSet>) {
        let _ = self.sample(report, running).map(|text| scrape.send(text));
    }

    fn sample(&self, report: &Report, running: Option<&VariantSet>) -> prometheus::Result<String> {
        let page = Page(Registry::new());
        let calls = report.calls;
        let classes =
            [("lockstep", calls.lockstep), ("held", calls.held), ("async", calls.r#async), ("local", calls.local)];
        let classes = classes.map(|(class, count)| (class.into(), count));
        page.counters("calls_total", "The leader's calls, by how they were checked.", Some("class"), classes)?;
        let kinds = KINDS.map(word).into_iter().zip(self.divergences);
        page.counters("divergences_total", "Divergences.", Some("kind"), kinds)?;
        page.counters("restarts_total", "Starts after the first.", None, only(report.restarts.into()))?;
        page.counters("hand_overs_total", "Changes of leader.", None, only(report.hand_overs))?;
        page.counters("contained_total", "Processes killed for a divergence.", None, only(report.contained))?;
        page.counters(
            "rotations_postponed_total",
            "Rotations that were put off.",
            None,
            only(self.postponed_rotations),
        )?;
        let live = running.map_or(0, |variants| 1 + variants.logs.roster().followers().count() as u64);
        page.gauges("live_variants", "Variants that run, leader included.", None, only(live))?;
        page.gauges("unprotected", "1 if the leader runs with no follower.", None, only((live == 1).into()))?;
        if let Some(VariantSet { logs, pending_sends, .. }) = running {
            let lags = |lag: fn(&Log, &mvx_ring::Side) -> u64| {
                logs.roster().followers().map(move |variant| {
                    let lag_in = |log: &Log| Some(lag(log, &log.follower(variant)?.side));
                    (variant.0.to_string(), logs.values().filter_map(lag_in).fold(0, u64::saturating_add))
                })
            };
            let calls = lags(|log, own| log.page.side.calls().saturating_sub(own.calls()));
            page.gauges("follower_lag_calls", "Calls that a follower has yet to agree to.", Some("variant"), calls)?;
            let bytes = lags(|log, own| log.page.side.position().saturating_sub(own.position()));
            page.gauges("follower_lag_bytes", "Bytes of log that a follower has yet to read.", Some("variant"), bytes)?;
            let queued = logs.values().map(|log| log.page.queued_bytes.load(Relaxed));
            let held = queued.fold(pending_sends.bytes() as u64, u64::saturating_add);
            page.gauges("held_bytes", "Output that the program has sent, and that has not left.", None, only(held))?;
            let processes = logs.values().filter(|log| log.process.is_none() && log.leader().is_some());
            page.gauges("processes", "The leader's processes.", None, only(processes.count() as u64))?;
        }
        TextEncoder::new().encode_to_string(&page.0.gather())
    }
}

/// The values of one metric, each with that of its label.
trait Values: IntoIterator<Item = (String, u64)> {}
impl<T: IntoIterator<Item = (String, u64)>> Values for T {}

fn only(value: u64) -> impl Values {
    [(String::new(), value)]
}

struct Page(Registry);

impl Page {
    fn counters(&self, name: &str, help: &str, label: Option<&str>, values: impl Values) -> prometheus::Result<()> {
        let family = IntCounterVec::new(Opts::new(name, help).namespace("mvx"), label.as_slice())?;
        for (key, value) in values {
            family.get_metric_with_label_values(label.and(Some(key)).as_slice())?.inc_by(value);
        }
        self.0.register(Box::new(family))
    }

    fn gauges(&self, name: &str, help: &str, label: Option<&str>, values: impl Values) -> prometheus::Result<()> {
        let family = IntGaugeVec::new(Opts::new(name, help).namespace("mvx"), label.as_slice())?;
        for (key, value) in values {
            let value = value.try_into().unwrap_or(i64::MAX);
            family.get_metric_with_label_values(label.and(Some(key)).as_slice())?.set(value);
        }
        self.0.register(Box::new(family))
    }
}
