//! Followers under `mvx follow`: on this host, and across a network of two namespaces.

mod allow;
mod config;
mod faults;
pub mod hosts;
mod relay;
mod resumption;
mod runs;
mod secrecy;
mod statics;

use crate::Suite;
use crate::harness::{Sandbox, Status};
use anyhow::{Result, ensure};
use libtest_mimic::Trial;

const FAILED: Status = Status::Exited(125);
const TRANSPORTS: [&str; 2] = ["tcp", "quic"];

pub fn register(suite: &mut Suite) {
    runs::register(suite);
    allow::register(suite);
    faults::register(suite);
    resumption::register(suite);
    secrecy::register(suite);
    statics::register(suite);
    config::register(suite);
}

/// Adds a test that places its followers itself.
fn add(suite: &mut Suite, name: &str, test: impl FnOnce(&Sandbox) -> Result<()> + Send + 'static) {
    suite.0.push(Trial::test(format!("remote::{name}"), move || {
        let sandbox = Sandbox::new()?;
        test(&sandbox).map_err(|error| format!("{error:#}\n{}", sandbox.transcript()).into())
    }));
}

fn add_for_each_transport(suite: &mut Suite, name: &str, test: fn(&Sandbox, &'static str) -> Result<()>) {
    for transport in TRANSPORTS {
        add(suite, &format!("{name}_{transport}"), move |sandbox| test(sandbox, transport));
    }
}

/// Checks that the daemon still takes a run.
fn expect_service(sandbox: &Sandbox, daemon: &hosts::Daemon) -> Result<()> {
    let output = sandbox.under(&daemon.mode(), "echo").arg("served").output()?;
    ensure!(output == "served\n", "the run printed {output:?}");
    Ok(())
}
