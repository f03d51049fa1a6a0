//! No address of any variant leaves unagreed: not from `/proc`, and not from a buffer that changes late.

use crate::Suite;
use crate::harness::{Mode, Place, Sandbox, Status};
use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;
use std::fs;

const FILES: [&str; 10] = [
    "maps",
    "./smaps",
    "smaps_rollup",
    "numa_maps",
    "stat",
    "auxv",
    "syscall",
    "map_files",
    "task/%d/maps",
    "task/%d/stat",
];

pub fn register(suite: &mut Suite) {
    for file in FILES {
        let name = file.replace("%d/", "").replace("./", "").replace('/', "_");
        suite.add("guards", &format!("leak_own_{name}"), move |sandbox, place| {
            expect_no_leak(sandbox, place.mode(), &["direct", file], |_| String::new()).map(drop)
        });
    }
    for way in ["passed", "reopened", "inherited", "child"] {
        suite.add("guards", &format!("leak_{way}"), move |sandbox, place| {
            // A child's listing of a directory that its parent has opened is its parent's own.
            let files = FILES.into_iter().filter(|file| way != "inherited" || *file != "map_files");
            let words: Vec<_> = [way].into_iter().chain(files).collect();
            let (status, sent) = expect_no_leak(sandbox, place.mode(), &words, |_| String::new())?;
            let is_whole = sent.contains("libc.so") && sent.contains("Rss:") && sent.contains("(leaks)");
            ensure!(status != Status::Exited(0) || is_whole, "more than the addresses is missing");
            ensure!(status == Status::Exited(0) || way == "reopened", "the run ended with {status:?}");
            Ok(())
        });
    }
    suite.add("guards", "leak_of_the_follower", |sandbox, place| {
        let (status, sent) = expect_no_leak(sandbox, place.mode(), &["named"], |pid| format!("/proc/{pid}/maps"))?;
        ensure!(status == Status::Exited(0) && sent.contains("libc.so"), "the run ended with {status:?}");
        Ok(())
    });
    suite.add_once("guards::leak_mounted", |sandbox| {
        crate::harness::require_root()?;
        let (_, sent) = expect_no_leak(sandbox, Place::Shm.mode(), &["mounted", "maps"], |_| String::new())?;
        ensure!(!sent.is_empty() || sandbox.report()?["outcome"] == "diverged", "the file was not read");
        Ok(())
    });
    for (way, threads) in [("racing_thread", "parallel"), ("zero_copy", "serial")] {
        suite.add("guards", &format!("leak_{way}"), move |sandbox, place| {
            let (status, sent) =
                expect_no_leak(sandbox, place.mode().with(&["--threads", threads]), &[way], |_| String::new())?;
            ensure!(status == Status::Exited(0) && !sent.is_empty(), "the run ended with {status:?}");
            ensure!(sent.bytes().all(|byte| byte == b'.'), "other bytes left than were compared");
            Ok(())
        });
    }
    suite.add_once("guards::map_of_an_outsider", |sandbox| {
        let path = format!("/proc/{}/maps", std::process::id());
        let first = |map: &str| map.lines().next().map(String::from);
        let seen = sandbox.under(&Place::Shm.mode(), "cat").arg(&path).output()?;
        ensure!(first(&seen) == first(&fs::read_to_string(path)?), "it was masked");
        Ok(())
    });
}

/// The upper bits of a process's addresses, in the forms in which `/proc` gives them.
fn telltales(pid: Pid) -> Result<Vec<Vec<u8>>> {
    let mut forms = Vec::new();
    for line in fs::read_to_string(format!("/proc/{pid}/maps"))?.lines().filter(|line| !line.ends_with("[vsyscall]")) {
        let start = u64::from_str_radix(line.split('-').next().context("no range")?, 16)?;
        forms.extend([format!("{:x}", start >> 12).into(), start.to_string().into(), start.to_le_bytes().into()]);
    }
    Ok(forms)
}

/// `line` makes the program's input from the follower's pid. Returns how the run ended, and what it sent.
fn expect_no_leak(sandbox: &Sandbox, mode: Mode, words: &[&str], line: fn(Pid) -> String) -> Result<(Status, String)> {
    let program = sandbox.compile("tests/guarded/leaks.c", "leaks", &["-pie"])?;
    let mut job = sandbox.under(&sandbox.reporting(mode), &program).args(words).spawn()?;
    job.wait_until("the program's id", || Ok(job.stderr().ends_with('\n')))?;
    let leader = Pid::from_raw(job.stderr().trim().parse()?);
    let follower = super::follower_of(&job, leader, "leaks")?;
    let telltales = [telltales(leader)?, telltales(follower)?].concat();
    job.send(&(line(follower) + "\n"))?;
    let outcome = job.wait()?;
    ensure!([Status::Exited(0), super::DIVERGED].contains(&outcome.status), "the run ended with {:?}", outcome.status);
    let sent = job.stdout_bytes()?;
    let leak = telltales.iter().find(|form| sent.windows(form.len()).any(|window| window == *form));
    ensure!(leak.is_none(), "an address has left: {}", leak.map_or(&[][..], Vec::as_slice).escape_ascii());
    Ok((outcome.status, outcome.stdout))
}
