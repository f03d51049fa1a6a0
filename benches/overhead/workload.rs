//! Runs one workload once, in one setup.

use crate::harness::procfs::Process;
use crate::harness::{Mode, Sandbox};
use crate::hosts::Daemon;
use crate::measure::proportional_megabytes;
use crate::plan::{Monitor, Setup};
use crate::relay::Relay;
use crate::scenario::Scenario;
use crate::service::{Server, Service, page};
use anyhow::{Context, Result, ensure};
use std::time::{Duration, Instant};
use std::{fmt, fs};

const STRACE: [&str; 4] = ["strace", "-f", "-o", "/dev/null"];
const GZIP_BYTES: usize = 20_000_000;

#[derive(Clone, Copy)]
pub enum Workload {
    Web(Web),
    Redis(&'static str, Server),
    /// A command line, timed with mvx's own start.
    Command(&'static str, &'static [&'static str]),
    Scenario(Scenario),
    /// One of the loops of `stopwatch.c`.
    Loop(&'static str),
}

#[derive(Clone, Copy)]
pub struct Web {
    pub name: &'static str,
    pub server: Server,
    pub connections: u32,
    pub kilobytes: usize,
    /// How many different ones are asked for in turn.
    pub pages: usize,
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Web(Web { name, connections: 10, kilobytes: 4, .. }) => write!(formatter, "{name}"),
            Self::Web(Web { name, connections: 10, kilobytes, .. }) => write!(formatter, "{name}, {kilobytes} KB"),
            Self::Web(Web { name, connections, .. }) => write!(formatter, "{name}, {connections} connections"),
            Self::Scenario(scenario) => write!(formatter, "{}", scenario.name),
            Self::Loop(name) | Self::Redis(name, _) | Self::Command(name, _) => write!(formatter, "{name}"),
        }
    }
}

/// Times are in seconds.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    /// Requests, calls or runs per second, or in a scenario's own unit.
    pub rate: f64,
    pub p99: Option<f64>,
    /// For each request, by the server, its variants and their cores.
    pub cpu: Option<f64>,
    /// Of the same processes, with shared pages counted once.
    pub megabytes: Option<f64>,
}

/// What a load generator says.
struct Served {
    rate: f64,
    p99: f64,
    requests: f64,
}

pub struct Bench {
    seconds: u64,
    stopwatch: String,
    /// Holds the stopwatch, and the file that programs read.
    files: Sandbox,
}

impl Bench {
    pub fn new(seconds: u64) -> Result<Self> {
        let files = Sandbox::new()?;
        let lines = (0u64..).map(|number| format!("{number} {:x}\n", number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 44));
        files.write("data", lines.flat_map(String::into_bytes).take(GZIP_BYTES).collect::<Vec<_>>())?;
        Ok(Self { seconds, stopwatch: files.compile("benches/overhead/stopwatch.c", "stopwatch", &["-pie"])?, files })
    }

    pub fn run(&self, workload: Workload, setup: &Setup) -> Result<Sample> {
        let sandbox = Sandbox::new()?;
        let outcome = match workload {
            Workload::Web(web) => {
                fs::create_dir_all(sandbox.work().join("site"))?;
                for number in 0..web.pages {
                    let text = page().replace("line", &format!("{number:04}")).repeat(web.kilobytes / 4);
                    sandbox.write(&format!("site/{number}.html"), text)?;
                }
                serve(&sandbox, setup, web.server, |service| self.wrk(&sandbox, service, web))
            }
            Workload::Redis(_, server) => serve(&sandbox, setup, server, |service| self.redis(&sandbox, service)),
            Workload::Scenario(scenario) => {
                scenario.rate(&sandbox, setup, self.seconds).map(|rate| Sample { rate, ..Sample::default() })
            }
            Workload::Loop(name) => self.time(&[&prefix(setup), &[&self.stopwatch, name, "data"]]),
            Workload::Command(_, words) => self.time(&[&[&self.stopwatch, "run"], &prefix(setup), words]),
        };
        outcome.with_context(|| sandbox.transcript() + &self.files.transcript())
    }

    fn time(&self, command: &[&[&str]]) -> Result<Sample> {
        let command = command.concat();
        let seconds: f64 = self.files.bare(command[0]).args(&command[1..]).output()?.trim().parse()?;
        Ok(Sample { rate: seconds.recip(), ..Sample::default() })
    }

    fn wrk(&self, sandbox: &Sandbox, service: &Service, Web { connections, pages, .. }: Web) -> Result<Served> {
        let turns = format!(
            "n = 0; request = function() n = (n + 1) % {pages}; return wrk.format('GET', '/' .. n .. '.html') end"
        );
        sandbox.write("turns.lua", turns)?;
        let launch =
            sandbox.bare("wrk").args((pages > 1).then_some("-sturns.lua")).lasting(Duration::from_secs(self.seconds));
        let options = [format!("-c{connections}"), format!("-d{}s", self.seconds), service.url("0.html")];
        let text = launch.args(["-t1", "--latency", "--timeout=30s"]).args(options).output()?;
        ensure!(!text.contains("Socket errors") && !text.contains("Non-2xx"), "requests failed:\n{text}");
        let read = || {
            let after = |start: &str| text.lines().find_map(|line| Some(line.trim().strip_prefix(start)?.trim()));
            let mut units = [("us", 1e-6), ("ms", 1e-3), ("s", 1.0)].into_iter();
            Some(Served {
                rate: after("Requests/sec:")?.parse().ok().filter(|rate| *rate > 0.0)?,
                p99: units
                    .find_map(|(unit, scale)| Some(after("99%")?.strip_suffix(unit)?.parse::<f64>().ok()? * scale))?,
                requests: text.split_once(" requests in")?.0.rsplit(' ').next()?.parse().ok()?,
            })
        };
        read().with_context(|| format!("no request was served:\n{text}"))
    }

    /// redis-benchmark counts requests, not seconds, so its runs grow until one is long enough.
    fn redis(&self, sandbox: &Sandbox, service: &Service) -> Result<Served> {
        let (mut count, mut requests, wanted) = (100.0f64, 0.0, self.seconds as f64);
        loop {
            let (start, port) = (Instant::now(), service.port.to_string());
            let launch = sandbox.bare("redis-benchmark").args(["-h", "127.0.0.1", "-p", &port, "-c", "50", "--csv"]);
            let text = launch.args(["-t", "set,get", "-n", &format!("{count:.0}")]).output()?;
            let column = |name: &str| -> Option<[f64; 2]> {
                let at = text.lines().next()?.split('"').position(|head| head == name)?;
                let values = text.lines().filter_map(|line| line.split('"').nth(at)?.parse().ok());
                values.collect::<Vec<_>>().try_into().ok()
            };
            let (rates, p99) =
                column("rps").zip(column("p99_latency_ms")).with_context(|| format!("unexpected:\n{text}"))?;
            let rate = 2.0 / (rates[0].recip() + rates[1].recip());
            requests += 2.0 * count.round();
            // In a run of few requests, connecting and closing would count for too much.
            let (enough, growth) = if count < 5000.0 { (1.5, 4.0) } else { (0.6, 1.5) };
            if start.elapsed().as_secs_f64() > enough * wanted {
                return Ok(Served { rate, p99: p99[0].max(p99[1]) / 1e3, requests });
            }
            count = (rate * wanted / 2.0).clamp(growth * count, 30.0 * count);
        }
    }
}

fn prefix(setup: &Setup) -> Vec<&'static str> {
    match setup.monitor {
        Monitor::None => Vec::new(),
        Monitor::Strace => STRACE.to_vec(),
        Monitor::Mvx | Monitor::Daemon { .. } => [&[crate::harness::MVX, "exec"], setup.options, &["--"]].concat(),
    }
}

fn serve(
    sandbox: &Sandbox,
    setup: &Setup,
    mut server: Server,
    load: impl Fn(&Service) -> Result<Served>,
) -> Result<Sample> {
    let mut daemon = None;
    let mode = match setup.monitor {
        Monitor::None => Mode::Bare,
        Monitor::Strace => {
            server.command = [&STRACE, server.command].concat().leak();
            Mode::Bare
        }
        Monitor::Mvx => crate::harness::Place::Shm.mode(),
        Monitor::Daemon { transport, round_trip: Duration::ZERO } => {
            daemon.insert(Daemon::start(sandbox, transport)?).mode()
        }
        Monitor::Daemon { transport, round_trip } => {
            let daemon = daemon.insert(Daemon::start(sandbox, transport)?);
            daemon.mode_through(&Relay::start(&daemon.address, round_trip / 2)?.address)
        }
    };
    let service = Service::start(sandbox, &mode.with(setup.options), server)?;
    let jobs = [&service.job].into_iter().chain(daemon.as_ref().map(|daemon| &daemon.job));
    let processes: Vec<_> = jobs.flat_map(|job| job.processes()).collect();
    let total = |measure: fn(&Process) -> Option<f64>| processes.iter().filter_map(measure).sum::<f64>();
    let (before, Served { rate, p99, requests }) = (total(cpu_seconds), load(&service)?);
    let (cpu, megabytes) = (Some((total(cpu_seconds) - before) / requests), Some(total(proportional_megabytes)));
    // A signal would end strace, not the server.
    if setup.monitor != Monitor::Strace {
        service.stop()?;
    }
    Ok(Sample { rate, p99: Some(p99), cpu, megabytes })
}

fn cpu_seconds(process: &Process) -> Option<f64> {
    let nanoseconds = |task: fs::DirEntry| {
        fs::read_to_string(task.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
    };
    Some(fs::read_dir(format!("/proc/{}/task", process.pid)).ok()?.flatten().filter_map(nanoseconds).sum::<f64>() / 1e9)
}
