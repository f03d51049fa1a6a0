//! Holds servers under load and runs many short children, and fails on a divergence or a leak.
//!
//! `cargo bench --bench soak -- [nginx|redis|children]... [--seconds N] [--children N] [--place shm|tcp]`

mod measure;

use anyhow::{Context, Result, ensure};
use measure::harness::{Job, Mode, Place, Sandbox, Status};
use measure::service::Service;
use measure::{Arguments, core_megabytes, megabytes, workload};
use std::fs;

const ROUNDS: u64 = 10;
const CORE_LIMIT_MB: f64 = 30.0;
/// Allocators and thread pools settle late. A real leak, of something per child, is far above this.
const SPARE_MAPPINGS: usize = 16;

fn main() -> Result<()> {
    let defaults = [("--seconds", "600"), ("--children", "10000"), ("--place", "shm")];
    let arguments = Arguments::parse(&["nginx", "redis", "children"], &defaults)?;
    let place = Place::ALL.into_iter().find(|place| place.to_string() == arguments.text("--place"));
    let mode = place.context("--place names no place where a follower can run")?.mode();
    for name in arguments.subjects() {
        let sandbox = Sandbox::new()?;
        match name {
            "children" => children(&sandbox, &mode, arguments.number("--children")?),
            _ => server(&sandbox, &mode, name, arguments.number("--seconds")?),
        }
        .with_context(|| format!("{name} failed\n{}", sandbox.transcript()))?;
        println!("{name}: passed");
    }
    Ok(())
}

/// What mvx, the cores and the variants hold together.
#[derive(Debug, Default)]
struct Footprint {
    processes: usize,
    descriptors: usize,
    mappings: usize,
    megabytes: f64,
}

impl Footprint {
    fn of(job: &Job) -> Self {
        let mut sum = Self::default();
        for process in job.processes() {
            sum.processes += 1;
            sum.descriptors += fs::read_dir(format!("/proc/{}/fd", process.pid)).map_or(0, Iterator::count);
            sum.mappings += fs::read_to_string(format!("/proc/{}/maps", process.pid)).map_or(0, |m| m.lines().count());
            sum.megabytes += megabytes(&process);
        }
        sum
    }

    /// Waits, since closed connections and dead children are cleared away in the background.
    fn expect_return(&self, job: &Job) -> Result<()> {
        job.wait_until("the footprint to be what it was", || {
            let now = Self::of(job);
            Ok(now.processes <= self.processes
                && now.descriptors <= self.descriptors
                && now.mappings <= self.mappings + SPARE_MAPPINGS
                && now.megabytes <= self.megabytes * 1.1 + 2.0)
        })
        .with_context(|| format!("{self:.1?} grew to {:.1?}", Self::of(job)))
    }
}

/// Runs `round` repeatedly. The first two warm up, and what is held after them is the measure for the end.
fn soak(name: &str, mut round: impl FnMut(u64) -> Result<Footprint>) -> Result<Footprint> {
    let mut warm = Footprint::default();
    for number in 1..=ROUNDS {
        let footprint = round(number)?;
        eprintln!("{name} {number}/{ROUNDS}: {footprint:.1?}");
        if number == 2 {
            warm = footprint;
        }
    }
    Ok(warm)
}

fn server(sandbox: &Sandbox, mode: &Mode, name: &str, seconds: u64) -> Result<()> {
    let (server, load) = workload(name);
    let service = Service::start(sandbox, mode, server)?;
    let warm = soak(name, |_| load(&service, seconds.div_ceil(ROUNDS)).map(|_| Footprint::of(&service.job)))?;
    warm.expect_return(&service.job)?;
    let core = core_megabytes(&service.job)?;
    ensure!(core < CORE_LIMIT_MB, "the core holds {core:.1} MB");
    service.stop()
}

fn children(sandbox: &Sandbox, mode: &Mode, count: u64) -> Result<()> {
    let batch = count.div_ceil(ROUNDS);
    let mut job = sandbox.under(&sandbox.reporting(mode.clone()), &sandbox.fixture("spawner")?).spawn()?;
    let warm = soak("children", |number| {
        job.send(&format!("{batch}\n"))?;
        job.wait_for_output(&format!("total {}\n", batch * number))?;
        Ok(Footprint::of(&job))
    })?;
    warm.expect_return(&job)?;
    job.close_input();
    job.wait()?.expect(Status::Exited(0))?;
    sandbox.expect_agreement("exited").map(drop)
}
