//! Hosts that differ from this one: a full disk, a filter on system calls, another release of Debian.

mod filters;
mod full_disk;
mod held_files;
mod releases;
mod units;

use crate::Suite;
use crate::harness::{Sandbox, require_root};
use anyhow::{Context, Result, anyhow};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use std::path::Path;

type Test = fn(&Sandbox) -> Result<()>;

const NONE: Option<&str> = None;

pub fn register(suite: &mut Suite) -> Result<()> {
    for (family, tests) in [
        ("filters", filters::TESTS),
        ("files", held_files::TESTS),
        ("full_disk", full_disk::TESTS),
        ("units", units::TESTS),
    ] {
        tests.iter().for_each(|(name, test)| add(suite, &format!("{family}::{name}"), *test));
    }
    releases::register(suite)
}

/// Adds a test that runs in a thread with a mount namespace of its own, so that its mounts end with it.
fn add(suite: &mut Suite, name: &str, test: impl FnOnce(&Sandbox) -> Result<()> + Send + 'static) {
    suite.add_once(&format!("hosts::{name}"), |_| {
        require_root()?;
        // It is removed out here, where nothing is mounted in it.
        let sandbox = &mut Sandbox::new()?;
        let run = |sandbox: &mut Sandbox| {
            unshare(CloneFlags::CLONE_NEWNS)?;
            mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
            test(sandbox).map_err(|error| anyhow!("{error:#}\n{}", sandbox.transcript()))
        };
        std::thread::scope(|scope| scope.spawn(|| run(sandbox)).join())
            .unwrap_or_else(|it| std::panic::resume_unwind(it))
    });
}

fn bind(source: impl AsRef<Path>, target: impl AsRef<Path>) -> Result<()> {
    let (source, target) = (source.as_ref(), target.as_ref());
    mount(Some(source), target, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)
        .with_context(|| format!("cannot bind {source:?} to {target:?}"))
}

fn make_read_only(mount_point: impl AsRef<Path>) -> Result<()> {
    Ok(mount(NONE, mount_point.as_ref(), NONE, MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY, NONE)?)
}

/// Builds a program of this directory.
fn build(sandbox: &Sandbox, name: &str, flags: &[&str]) -> Result<String> {
    sandbox.compile(&format!("tests/suite/hosts/{name}.c"), name, &[&["-pie"], flags].concat())
}
