//! Properties of the record encoding, checked on fake memories of every architecture.

mod classes;
mod fake;
mod frames;
mod hostile;
mod inputs;
mod legacy;
mod outputs;
mod requests;
mod structs;

use proptest::test_runner::{Config, RngSeed};

/// Seeded, so that a failure comes back on every run.
fn config() -> Config {
    Config { cases: 256, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
