//! The acceptance suite: it drives the `mvx` binary from outside, as a user would.
//!
//! Tests are named `family::place::case`, so `cargo test --test suite -- tools::shm` picks a part.

mod addresses;
mod bad_input;
mod cli;
mod divergence;
mod example;
mod foreign;
mod front;
mod guards;
mod harness;
mod held;
mod hosts;
mod insight;
#[cfg(target_arch = "x86_64")]
mod linking;
mod options;
mod programs;
mod recovery;
mod remote;
mod servers;
mod service;
mod services;
mod terminal;
mod tools;
mod trial;

use anyhow::Result;
use harness::{Place, Sandbox};
use libtest_mimic::{Arguments, Trial};
use std::process::ExitCode;

/// A test that needs no parameters of its own.
type Test = fn(&Sandbox, Place) -> Result<()>;

/// The tests gathered so far.
#[derive(Default)]
struct Suite(Vec<Trial>);

impl Suite {
    /// Adds `test` once for each place where a follower can run.
    fn add(&mut self, family: &str, name: &str, test: impl Fn(&Sandbox, Place) -> Result<()> + Clone + Send + 'static) {
        for place in Place::ALL {
            let test = test.clone();
            self.add_once(&format!("{family}::{place}::{name}"), move |sandbox| test(sandbox, place));
        }
    }

    fn add_once(&mut self, name: &str, test: impl FnOnce(&Sandbox) -> Result<()> + Send + 'static) {
        self.0.push(Trial::test(name, move || {
            let sandbox = Sandbox::new()?;
            test(&sandbox).map_err(|error| format!("{error:#}\n{}", sandbox.transcript()).into())
        }));
    }

    fn add_all(&mut self, family: &str, tests: &[(&str, Test)]) {
        for &(name, test) in tests {
            self.add(family, name, test);
        }
    }
}

fn main() -> Result<ExitCode> {
    let mut suite = Suite::default();
    programs::register(&mut suite)?;
    divergence::register(&mut suite);
    options::register(&mut suite);
    bad_input::register(&mut suite);
    cli::register(&mut suite);
    trial::register(&mut suite);
    terminal::register(&mut suite);
    tools::register(&mut suite)?;
    servers::register(&mut suite);
    remote::register(&mut suite);
    foreign::register(&mut suite)?;
    held::register(&mut suite)?;
    recovery::register(&mut suite)?;
    front::register(&mut suite)?;
    insight::register(&mut suite)?;
    guards::register(&mut suite)?;
    hosts::register(&mut suite)?;
    addresses::register(&mut suite);
    #[cfg(target_arch = "x86_64")]
    linking::register(&mut suite)?;
    services::register(&mut suite)?;
    example::register(&mut suite);
    Ok(libtest_mimic::run(&Arguments::from_args(), suite.0).exit_code())
}
