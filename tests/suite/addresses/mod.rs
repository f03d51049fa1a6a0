//! Addresses in output: those that are masked or given back, and those that still end the run.

mod channels;
mod leaks;
mod logs;
mod profiles;

use crate::Suite;
use crate::harness::{Mode, Place, Sandbox};
use anyhow::Result;

pub fn register(suite: &mut Suite) {
    logs::register(suite);
    channels::register(suite);
    leaks::register(suite);
    profiles::register(suite);
}

fn build(sandbox: &Sandbox, name: &str) -> Result<String> {
    sandbox.compile(&format!("tests/suite/addresses/{name}.c"), name, &["-pie"])
}

/// The options under which all of this must work.
fn modes(place: Place) -> [Mode; 3] {
    [place.mode(), place.mode().with(&["--variants", "3"]), place.mode().with(&["--layout", "independent"])]
}

/// Whether one of the report's relaxations holds all of `words`.
fn is_listed(sandbox: &Sandbox, words: &[&str]) -> Result<bool> {
    let report = sandbox.report()?;
    let mut lines = report["relaxations"].as_array().into_iter().flatten().filter_map(|line| line.as_str());
    Ok(lines.any(|line| words.iter().all(|word| line.contains(word))))
}
