//! mvx's own files on a full disk: each is whole or missing, standard error says so, and the status is the run's.

use super::{Test, bind, make_read_only};
use crate::divergence::DIVERGED;
use crate::harness::{Launch, MVX, Sandbox, Status, wait_until};
use anyhow::{Result, ensure};
use nix::mount::{MsFlags, mount};
use nix::sys::signal::{Signal, kill};
use serde_json::Value;
use std::fs;

pub const TESTS: &[(&str, Test)] = &[
    ("first_report", first_report),
    ("earlier_report", earlier_report),
    ("daemons_report", daemons_report),
    ("report_in_read_only_directory", report_in_read_only_directory),
    ("report_in_removed_directory", report_in_removed_directory),
    ("log", log),
    ("trace", trace),
    ("core_files", core_files),
];

const NO_ROOM: &str = "No space left";
const REPORT: [&str; 3] = ["exec", "--report", "disk/report"];

/// Mounts a small file system at `disk`.
fn mount_disk(sandbox: &Sandbox) -> Result<()> {
    let disk = sandbox.work().join("disk");
    fs::create_dir(&disk)?;
    Ok(mount(Some("none"), &disk, Some("tmpfs"), MsFlags::empty(), Some("size=256k"))?)
}

/// Takes all of the disk but `pages`.
fn fill(sandbox: &Sandbox, pages: u64) -> Result<()> {
    let status = nix::sys::statvfs::statvfs(&sandbox.work().join("disk"))?;
    sandbox.write("disk/filler", vec![1; ((status.blocks_available() - pages) * status.block_size()) as usize])
}

fn files(sandbox: &Sandbox) -> Result<usize> {
    Ok(sandbox.work().join("disk").read_dir()?.count())
}

/// A run whose report takes more than a page.
fn diverging(sandbox: &Sandbox, words: &[&str]) -> Launch {
    sandbox.bare(MVX).args(words).args(["--", "perl", "-e", "syswrite STDOUT, []"])
}

fn expect_loss(launch: Launch, status: Status, words: &[&str]) -> Result<()> {
    let outcome = launch.run()?;
    outcome.expect(status)?;
    outcome.expect_message(words)?;
    outcome.expect_message(&[NO_ROOM])
}

fn outcome(sandbox: &Sandbox, report: &str) -> Result<Value> {
    Ok(serde_json::from_str::<Value>(&sandbox.read(report))?["outcome"].take())
}

fn first_report(sandbox: &Sandbox) -> Result<()> {
    mount_disk(sandbox)?;
    fill(sandbox, 1)?;
    for (response, status) in [("abort", DIVERGED), ("restart", DIVERGED), ("log", Status::Exited(0))] {
        let options = [&REPORT[..], &["--on-divergence", response, "--restart-limit", "1"]].concat();
        expect_loss(diverging(sandbox, &options), status, &["diverged", "cannot write the report"])?;
        ensure!(sandbox.read("disk/report").is_empty() && files(sandbox)? == 2, "{response}: part of a report is left");
    }
    Ok(())
}

fn earlier_report(sandbox: &Sandbox) -> Result<()> {
    mount_disk(sandbox)?;
    sandbox.bare(MVX).args(REPORT).args(["--", "true"]).output()?;
    let earlier = sandbox.read("disk/report");
    fill(sandbox, 0)?;
    expect_loss(diverging(sandbox, &REPORT), DIVERGED, &["cannot write the report"])?;
    expect_loss(sandbox.bare(MVX).args(REPORT).args(["--", "false"]), Status::Exited(1), &["cannot write the report"])?;
    ensure!(sandbox.read("disk/report") == earlier && !earlier.is_empty(), "the earlier report has changed");
    Ok(())
}

/// It is written when the first process exits, and again when the last does.
fn daemons_report(sandbox: &Sandbox) -> Result<()> {
    mount_disk(sandbox)?;
    let mut job = sandbox.bare(MVX).args(REPORT).args(["--", &sandbox.fixture("daemon")?]).spawn()?;
    let daemon = job.adopt(&sandbox.work().join("pid"))?;
    job.wait()?.expect(Status::Exited(7))?;
    let first = sandbox.read("disk/report");
    fill(sandbox, 0)?;
    kill(daemon.pid, Signal::SIGUSR1)?;
    wait_until("the warning", || Ok(job.stderr().contains(NO_ROOM)))?;
    ensure!(sandbox.read("disk/report") == first && !first.is_empty(), "the first report has changed");
    Ok(())
}

/// There the file can only be overwritten.
fn report_in_read_only_directory(sandbox: &Sandbox) -> Result<()> {
    mount_disk(sandbox)?;
    let (directory, options) = (sandbox.work().join("fixed"), ["exec", "--report", "fixed/report"]);
    fs::create_dir(&directory)?;
    ["disk/report", "fixed/report"].iter().try_for_each(|name| sandbox.write(name, ""))?;
    bind(&directory, &directory)?;
    make_read_only(&directory)?;
    bind(sandbox.work().join("disk/report"), directory.join("report"))?;
    diverging(sandbox, &options).run()?.expect(DIVERGED)?;
    ensure!(outcome(sandbox, "disk/report")? == "diverged", "no report of the divergence");
    sandbox.bare(MVX).args(options).args(["--", "true"]).output()?;
    ensure!(outcome(sandbox, "disk/report")? == "exited", "a shorter report has not replaced it");

    let earlier = sandbox.read("disk/report");
    fill(sandbox, 0)?;
    expect_loss(diverging(sandbox, &options), DIVERGED, &["cannot write the report"])?;
    ensure!(sandbox.read("disk/report") == earlier, "the earlier report has changed");
    Ok(())
}

fn report_in_removed_directory(sandbox: &Sandbox) -> Result<()> {
    fs::create_dir(sandbox.work().join("disk"))?;
    let outcome = sandbox.bare(MVX).args(REPORT).args(["--", "rm", "-r", "disk"]).run()?;
    outcome.expect(Status::Exited(0))?;
    outcome.expect_message(&["cannot write the report", "removed"])
}

fn log(sandbox: &Sandbox) -> Result<()> {
    mount_disk(sandbox)?;
    // The last page has room for part of an entry.
    let earlier = "x".repeat(4080) + "\n";
    sandbox.write("disk/log", &earlier)?;
    fill(sandbox, 0)?;
    expect_loss(diverging(sandbox, &["exec", "--log-file", "disk/log"]), DIVERGED, &["log", "lacks entries"])?;
    ensure!(sandbox.read("disk/log") == earlier, "part of an entry is left");
    Ok(())
}

fn trace(sandbox: &Sandbox) -> Result<()> {
    mount_disk(sandbox)?;
    fill(sandbox, 1)?;
    // Each write waits for the trace, which so grows by little at a time.
    let script = "syswrite STDOUT, 1 for 1 .. 1000; syswrite STDOUT, []";
    let launch = sandbox.bare(MVX).args(["trace", "-o", "disk/trace", "--", "perl", "-e", script]);
    expect_loss(launch, DIVERGED, &["diverged", "trace is cut short"])?;
    let trace = sandbox.read("disk/trace");
    ensure!(trace.ends_with('\n') && trace.len() < 4096, "the trace does not end at a line:\n{trace}");
    Ok(())
}

fn core_files(sandbox: &Sandbox) -> Result<()> {
    mount_disk(sandbox)?;
    let options = [&REPORT[..], &["--core-files", "disk"]].concat();
    expect_loss(diverging(sandbox, &options), DIVERGED, &["no core file of the leader"])?;
    ensure!(files(sandbox)? == 1, "part of a core file is left");
    ensure!(outcome(sandbox, "disk/report")? == "diverged", "no report of the divergence");
    Ok(())
}
