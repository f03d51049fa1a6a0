//! Measures what mvx costs real programs, prints the tables of `docs/performance.md`, and draws its chart.
//!
//! `cargo bench --bench overhead -- [SECTION]... [--only TEXT] [--pairs N] [--seconds N] [--chart FILE]`, as root.
//! `--only` keeps the rows that hold every one of its words.

mod chart;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../../tests/suite/remote/hosts.rs"]
mod hosts;
#[allow(dead_code, reason = "the other benchmarks use the rest")]
#[path = "../measure/mod.rs"]
mod measure;
mod plan;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../../tests/suite/remote/relay.rs"]
mod relay;
mod rows;
mod scenario;
mod workload;

use anyhow::{Context, Result};
use measure::{Arguments, harness, service};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use plan::{SECTIONS, Setup};
use rows::Row;
use workload::{Bench, Workload};

fn main() -> Result<()> {
    let defaults = [("--pairs", "5"), ("--seconds", "1"), ("--only", ""), ("--chart", "")];
    let arguments = Arguments::parse(&SECTIONS, &defaults)?;
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files.min(16_384), most_files)?;
    for section in arguments.subjects() {
        let (bench, mut rows) = (Bench::new(arguments.number("--seconds")?)?, Vec::new());
        for (workload, mut setups) in plan::of(section) {
            let words = arguments.text("--only").split_whitespace();
            setups.retain(|setup| words.clone().all(|word| format!("{workload} {}", setup.name).contains(word)));
            rows.extend(compare(&bench, workload, &setups, arguments.number("--pairs")?)?);
        }
        println!("\n### {section}\n\n{}", rows::table(&rows));
        if section == "services" && !arguments.text("--chart").is_empty() {
            // Cargo starts a benchmark in its crate's directory.
            chart::draw(&rows, &harness::repository(arguments.text("--chart"))).context("cannot draw the chart")?;
        }
    }
    Ok(())
}

/// A bare program's own rate drifts, so each run is set against the bare ones just before and after it.
fn compare(bench: &Bench, workload: Workload, setups: &[Setup], pairs: u64) -> Result<Vec<Row>> {
    if setups.is_empty() {
        return Ok(Vec::new());
    }
    let run = |setup: &Setup| bench.run(workload, setup).with_context(|| format!("{workload}, {}", setup.name));
    let mut bare = Row::new(workload, Setup::BARE.name);
    let mut rows: Vec<_> = setups.iter().map(|setup| Row::new(workload, setup.name)).collect();
    let mut before = run(&Setup::BARE)?;
    for pair in 1..=pairs {
        for (setup, row) in setups.iter().zip(&mut rows) {
            let (sample, after) = (run(setup)?, run(&Setup::BARE)?);
            let bare_rate = (before.rate * after.rate).sqrt();
            eprintln!("{workload}, {} {pair}/{pairs}: {:.0}/s against {bare_rate:.0}/s", setup.name, sample.rate);
            row.add(sample, bare_rate);
            bare.add(after, before.rate);
            before = after;
        }
    }
    Ok([bare].into_iter().chain(rows).collect())
}
