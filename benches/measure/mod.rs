//! What the benchmarks share: their command line, the servers and their loads, and what `/proc` says of a process.

#[allow(dead_code, unused_imports, reason = "the suite uses the rest")]
#[path = "../../tests/suite/harness/mod.rs"]
pub mod harness;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../../tests/suite/service.rs"]
pub mod service;

use anyhow::{Context, Result, bail, ensure};
use harness::procfs::Process;
use service::{LIGHTTPD, NGINX, REDIS, Server, Service};
use std::collections::HashMap;
use std::time::Instant;

/// The words and the `--name value` options after `cargo bench --`.
pub struct Arguments {
    subjects: Vec<String>,
    options: HashMap<String, String>,
}

impl Arguments {
    /// Accepts only `subjects` and the options in `defaults`.
    pub fn parse(subjects: &[&str], defaults: &[(&str, &str)]) -> Result<Self> {
        let mut options: HashMap<_, _> = defaults.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let mut chosen = Vec::new();
        let mut words = std::env::args().skip(1).filter(|word| word != "--bench");
        while let Some(word) = words.next() {
            if let Some(value) = options.get_mut(&word) {
                *value = words.next().with_context(|| format!("{word} needs a value"))?;
            } else if subjects.contains(&word.as_str()) {
                chosen.push(word);
            } else {
                bail!("unknown argument {word}: name any of {subjects:?}; the options and defaults are {defaults:?}");
            }
        }
        // `cargo test --all-targets` starts benchmarks too, without `--bench`, and must not wait for them.
        if chosen.is_empty() && std::env::args().any(|word| word == "--bench") {
            chosen = subjects.iter().map(ToString::to_string).collect();
        }
        Ok(Self { subjects: chosen, options })
    }

    pub fn subjects(&self) -> impl Iterator<Item = &str> {
        self.subjects.iter().map(String::as_str)
    }

    pub fn text(&self, name: &str) -> &str {
        &self.options[name]
    }

    pub fn number(&self, name: &str) -> Result<u64> {
        let number = self.text(name).parse().unwrap_or(0);
        ensure!(number > 0, "{name} needs a positive number");
        Ok(number)
    }
}

/// Loads a server for some seconds, and returns its requests per second.
pub type Load = fn(&Service, u64) -> Result<f64>;

pub fn workload(name: &str) -> (Server, Load) {
    match name {
        "redis" => (REDIS, redis_load),
        "nginx" => (NGINX, |service, seconds| service.wrk(seconds)),
        _ => (LIGHTTPD, |service, seconds| service.wrk(seconds)),
    }
}

/// redis-benchmark counts requests, not seconds, so it runs in rounds.
fn redis_load(service: &Service, seconds: u64) -> Result<f64> {
    let (start, mut rounds, mut time_per_request) = (Instant::now(), 0.0, 0.0);
    while start.elapsed().as_secs() < seconds {
        time_per_request += service.redis_benchmark(50_000)?.recip();
        rounds += 1.0;
    }
    Ok(rounds / time_per_request)
}

/// The memory that the core, the child of the mvx process, has resident.
pub fn core_megabytes(job: &harness::Job) -> Result<f64> {
    job.processes().iter().find(|process| process.parent == job.pid()).map(megabytes).context("mvx has no core")
}

pub fn megabytes(process: &Process) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid)).unwrap_or_default();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    resident.unwrap_or(0.0) / 1024.0
}

/// A shared page counts in equal parts for the processes that map it.
#[allow(dead_code, reason = "the soak counts resident memory")]
pub fn proportional_megabytes(process: &Process) -> Option<f64> {
    let text = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", process.pid)).ok()?;
    Some(text.split_once("\nPss:")?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}
