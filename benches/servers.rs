//! Measures how much slower real servers run under mvx, and what they cost when idle.
//!
//! `cargo bench --bench servers -- [lighttpd|nginx|redis]... [--pairs N] [--seconds N] [--configs fast-shm,safe-tcp]`

mod measure;

use anyhow::{Context, Result};
use measure::harness::{Job, Mode, Place, Sandbox, procfs};
use measure::service::Service;
use measure::{Arguments, core_megabytes, workload};
use std::time::Duration;

const IDLE: Duration = Duration::from_secs(5);
/// `/proc` counts CPU time in hundredths of a second.
const TICKS_PER_SECOND: f64 = 100.0;

fn main() -> Result<()> {
    let defaults = [("--pairs", "5"), ("--seconds", "3"), ("--configs", "fast-shm,fast-tcp,safe-shm,safe-tcp")];
    let arguments = Arguments::parse(&["lighttpd", "nginx", "redis"], &defaults)?;
    let (pairs, seconds) = (arguments.number("--pairs")?, arguments.number("--seconds")?);
    let mut rows = Vec::new();
    for name in arguments.subjects() {
        for config in arguments.text("--configs").split(',') {
            rows.push(compare(name, config, pairs, seconds)?);
        }
    }
    println!("\nserver    config      slowdown  spread       idle CPU  core memory\n{}", rows.join("\n"));
    Ok(())
}

fn mode(config: &str) -> Option<Mode> {
    let (policy, name) = config.split_once('-')?;
    Some(Place::ALL.into_iter().find(|place| place.to_string() == name)?.mode().with(&["--policy", policy]))
}

/// A bare server's own rate drifts, so each monitored run is set against a bare one next to it.
fn compare(name: &str, config: &str, pairs: u64, seconds: u64) -> Result<String> {
    let modes = [Mode::Bare, mode(config).with_context(|| format!("{config} is not POLICY-PLACE, as fast-shm is"))?];
    let (server, load) = workload(name);
    let (mut slowdowns, mut idle, mut core) = (Vec::new(), 0.0, 0.0);
    for pair in 1..=pairs {
        let mut rates = [0.0; 2];
        for side in if pair % 2 == 0 { [1, 0] } else { [0, 1] } {
            let sandbox = Sandbox::new()?;
            let mut run = || {
                let service = Service::start(&sandbox, &modes[side], server)?;
                rates[side] = load(&service, seconds)?;
                if side == 1 && pair == pairs {
                    (idle, core) = (idle_percent(&service.job), core_megabytes(&service.job)?);
                }
                service.stop()
            };
            run().with_context(|| format!("{name} {config}\n{}", sandbox.transcript()))?;
        }
        let [bare, monitored] = rates;
        eprintln!("{name} {config} {pair}/{pairs}: {bare:.0}/s bare, {monitored:.0}/s monitored");
        slowdowns.push(bare / monitored);
    }
    slowdowns.sort_by(f64::total_cmp);
    let count = slowdowns.len();
    let median = f64::midpoint(slowdowns[(count - 1) / 2], slowdowns[count / 2]);
    let spread = format!("{:.2}-{:.2}", slowdowns[0], slowdowns[count - 1]);
    Ok(format!("{name:9} {config:11} {median:7.2}x  {spread:12} {idle:7.1}%  {core:8.1} MB"))
}

/// The share of one CPU that mvx and all variants use without load.
fn idle_percent(job: &Job) -> f64 {
    let ticks = || -> f64 {
        let stats = job.processes().into_iter().filter_map(|process| procfs::stat(process.pid));
        stats.flat_map(|fields| fields.into_iter().skip(11).take(2)).filter_map(|time| time.parse::<f64>().ok()).sum()
    };
    let before = ticks();
    std::thread::sleep(IDLE);
    (ticks() - before) / TICKS_PER_SECOND / IDLE.as_secs_f64() * 100.0
}
