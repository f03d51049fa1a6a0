//! Runs commands bare or monitored, each in a session of its own and with a time limit.

mod job;
mod mode;
pub mod procfs;
mod sandbox;
mod snapshot;

pub use job::{Job, Launch, Status};
pub use mode::{Mode, Place};
pub use sandbox::Sandbox;
pub use snapshot::Snapshot;

use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The binary under test.
pub const MVX: &str = env!("CARGO_BIN_EXE_mvx");

/// How long anything may take. It only turns a hang into a failure, so it is generous.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The path of a file of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// The names, without their extension, of the files of one kind in a directory of the repository.
pub fn discover(directory: &str, extension: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in repository(directory).read_dir().with_context(|| format!("cannot list {directory}"))? {
        let name = entry?.file_name();
        names.extend(name.to_string_lossy().strip_suffix(extension).map(String::from));
    }
    ensure!(!names.is_empty(), "{directory} holds no {extension} file");
    names.sort();
    Ok(names)
}

/// Polls until `condition` holds.
pub fn wait_until(what: &str, condition: impl FnMut() -> Result<bool>) -> Result<()> {
    wait_within(PATIENCE, what, condition)
}

fn wait_within(limit: Duration, what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !condition().with_context(|| format!("waiting for {what}"))? {
        if start.elapsed() > limit {
            bail!("waited {limit:?} for {what}");
        }
        // Short waits stay short, and long ones take no CPU from what they wait for.
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
    Ok(())
}

/// Fails, with the reason, for an ordinary user.
pub fn require_root() -> Result<()> {
    ensure!(nix::unistd::geteuid().is_root(), "this test changes user ids: run it as root");
    Ok(())
}
