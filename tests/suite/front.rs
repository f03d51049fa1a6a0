//! The ways in: the command line's helpers, the configuration, `LD_PRELOAD` and services.

mod configuration;
mod doctor;
mod manuals;
mod preload;
mod systemd;

use crate::Suite;
use crate::harness::{Sandbox, Status};
use anyhow::Result;

const FAILED: Status = Status::Exited(125);

type Test = fn(&Sandbox) -> Result<()>;

pub fn register(suite: &mut Suite) -> Result<()> {
    for (family, tests) in [
        ("configuration", configuration::TESTS),
        ("doctor", doctor::TESTS),
        ("manuals", manuals::TESTS),
        ("preload", preload::TESTS),
        ("systemd", systemd::TESTS),
    ] {
        tests.iter().for_each(|(name, test)| suite.add_once(&format!("front::{family}::{name}"), *test));
    }
    Ok(())
}
