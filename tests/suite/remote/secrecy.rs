//! The key stays with the cores.

use super::hosts::Daemon;
use crate::Suite;
use crate::harness::Sandbox;
use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

pub fn register(suite: &mut Suite) {
    super::add(suite, "no_variant_holds_the_key", no_variant_holds_the_key);
}

/// All of a process's writable memory, which includes its environment.
fn memory_of(pid: impl std::fmt::Display) -> Result<Vec<u8>> {
    let (file, mut memory) = (File::open(format!("/proc/{pid}/mem"))?, Vec::new());
    for line in fs::read_to_string(format!("/proc/{pid}/maps"))?.lines().filter(|line| line.contains(" rw-")) {
        let (start, end) = line.split(' ').next().and_then(|range| range.split_once('-')).context("no range")?;
        let (start, end) = (u64::from_str_radix(start, 16)?, u64::from_str_radix(end, 16)?);
        let mut part = vec![0; (end - start) as usize];
        file.read_exact_at(&mut part, start)?;
        memory.extend(part);
    }
    Ok(memory)
}

fn no_variant_holds_the_key(sandbox: &Sandbox) -> Result<()> {
    let daemon = Daemon::start(sandbox, "tcp")?;
    let mut job = sandbox.under(&daemon.mode(), "cat").spawn()?;
    job.send("a line that both variants hold\n")?;
    job.wait_for_output("a line")?;
    let text = fs::read_to_string(sandbox.aside("key"))?;
    let digits = text.split(|it: char| !it.is_ascii_hexdigit()).max_by_key(|run| run.len()).context("no key")?;
    ensure!(digits.len() >= 64, "the key is not in hexadecimal");
    let bytes = (0..16).map(|at| u8::from_str_radix(&digits[2 * at..][..2], 16)).collect::<Result<Vec<_>, _>>()?;

    let is_variant =
        |pid: &_| fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|name| name.ends_with("cat\n"));
    let variants: Vec<_> =
        job.processes().into_iter().chain(daemon.descendants()).map(|it| it.pid).filter(is_variant).collect();
    ensure!(variants.len() == 2, "{} variants were found", variants.len());
    for memory in variants.into_iter().map(memory_of) {
        let memory = memory?;
        let holds = |bytes: &[u8]| memory.windows(bytes.len()).any(|window| window[0] == bytes[0] && window == bytes);
        ensure!(holds(b"both variants hold"), "the search does not see the variant's memory");
        ensure!(!holds(&digits.as_bytes()[..32]) && !holds(&bytes), "a variant holds the key");
    }
    Ok(())
}
