//! What a run does after a divergence.

mod containment;
mod handover;
mod injection;
mod operations;
mod rig;

use crate::Suite;
use crate::harness::procfs::Process;
use crate::harness::{Place, Sandbox, Status};
use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rig::{Builds, Fault, Server};
use serde_json::Value;
use std::os::unix::fs::PermissionsExt;

pub fn register(suite: &mut Suite) -> Result<()> {
    containment::register(suite);
    handover::register(suite);
    injection::register(suite);
    operations::register(suite);
    suite.add_all(
        "recovery",
        &[
            ("tie", tie),
            ("late_follower", late_follower),
            ("restart_limit", restart_limit),
            ("crash_beside_spin", crash_beside_spin),
        ],
    );
    suite.add("recovery", "killed_parallel_child", |sandbox, place| {
        let mode = place.mode().with(&["--policy", "fast", "--threads", "parallel"]);
        let job = handover::start(sandbox, mode, "killed_child")?;
        job.wait()?.expect(Status::Exited(0))
    });
    suite.add_once("recovery::shm::core_file", core_file);
    suite.add_once("recovery::shm::bad_options", bad_options);
    suite.add_once("recovery::shm::restarted_daemon", restarted_daemon);
    suite.add_once("recovery::tcp::lost_follower", lost_follower);
    suite.add_once("recovery::tcp::outvoted_leader_aborts", outvoted_leader_aborts);
    Ok(())
}

fn voting(sandbox: &Sandbox, place: Place, options: &[&str], cast: &str, style: &str) -> Result<Server> {
    Builds::new(sandbox)?.start(sandbox, place.mode().with(&["--on-divergence", "vote"]).with(options), cast, style)
}

/// Waits for a report that is written while the run goes on.
fn await_report(sandbox: &Sandbox, server: &Server, holds: impl Fn(&Value) -> bool) -> Result<Value> {
    server.job.wait_until("the report", || Ok(sandbox.report().is_ok_and(|report| holds(&report))))?;
    sandbox.report()
}

fn process_of(variant: &Value) -> Option<Process> {
    Process::find(Pid::from_raw(variant["pid"].as_i64()? as i32))
}

fn tie(sandbox: &Sandbox, place: Place) -> Result<()> {
    let server = voting(sandbox, place, &[], "rhrh", "events")?;
    ensure!(!server.connect()?.ask(Fault::WrongAnswer)?, "a tie was answered");
    server.expect_abort(sandbox, &["no majority of the 4 variants"]).map(drop)
}

fn late_follower(sandbox: &Sandbox, place: Place) -> Result<()> {
    let server = voting(sandbox, place, &["--timeout", "2s"], "hhr", "threads")?;
    server.connect()?.expect_answer(Fault::Spin)?;
    let report = await_report(sandbox, &server, |report| report["variants"][2]["dropped"].is_string())?;
    ensure!(report["divergences"][0]["kind"] == "timeout" && report["outcome"] == "diverged", "{report:#}");
    let is_dead = || Ok(process_of(&report["variants"][2]).is_none_or(|rogue| !rogue.is_alive()));
    server.job.wait_until("the minority to die", is_dead)?;
    server.stop(sandbox).map(drop)
}

/// The leader dies long before the timeout, which is longer than the harness waits.
fn crash_beside_spin(sandbox: &Sandbox, place: Place) -> Result<()> {
    let server = Builds::new(sandbox)?.start(sandbox, place.mode().with(&["--timeout", "600s"]), "hr", "events")?;
    ensure!(!server.connect()?.ask(Fault::CrashBesideSpin)?, "the leader has answered");
    server.expect_abort(sandbox, &["crashed with SIGSEGV"]).map(drop)
}

/// A follower behind a link cannot become the leader.
fn outvoted_leader_aborts(sandbox: &Sandbox) -> Result<()> {
    let server = voting(sandbox, Place::Tcp, &[], "rhh", "events")?;
    ensure!(!server.connect()?.ask(Fault::WrongAnswer)?, "the minority has answered");
    server.expect_abort(sandbox, &["the leader is the minority"]).map(drop)
}

fn lost_follower(sandbox: &Sandbox) -> Result<()> {
    let server = voting(sandbox, Place::Tcp, &[], "hhh", "processes")?;
    let mut client = server.connect()?;
    client.expect_answer(Fault::None)?;
    let is_peer = |pid| std::fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"monitor-peer\n");
    let peers: Vec<_> = server.job.processes().iter().map(|process| process.pid).filter(|pid| is_peer(*pid)).collect();
    ensure!(peers.len() == 2, "found {} peers", peers.len());
    kill(peers[0], Signal::SIGKILL)?;
    client.expect_answer(Fault::None)?;
    server.connect()?.expect_answer(Fault::None)?;
    await_report(sandbox, &server, |report| report["variants"].to_string().contains("lost follower"))?;
    // One against one is no majority.
    kill(peers[1], Signal::SIGKILL)?;
    server.job.wait()?.expect(Status::Exited(125))
}

fn restart_limit(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mode = sandbox.reporting(place.mode()).with(&["--on-divergence", "restart", "--restart-limit", "3"]);
    sandbox.under(&mode, &sandbox.fixture("print_address")?).arg("heap").run()?.expect(Status::Exited(123))?;
    let report = sandbox.report()?;
    let divergences = report["divergences"].as_array().context("no divergences")?;
    let actions: Vec<_> = divergences.iter().map(|divergence| &divergence["response"]["action"]).collect();
    ensure!(actions == ["restarted", "restarted", "restarted", "aborted"] && report["restarts"] == 3, "{report:#}");
    ensure!(divergences[3]["response"]["obstacle"].to_string().contains("--restart-limit"), "{report:#}");
    let layouts: std::collections::HashSet<_> = divergences.iter().map(|one| &one["variants"][0]["value"]).collect();
    ensure!(layouts.len() == 4, "two starts had the same layout: {report:#}");
    Ok(())
}

/// By the divergence, the caller has gone and the core has left the program's directory.
fn restarted_daemon(sandbox: &Sandbox) -> Result<()> {
    let mode = sandbox.reporting(Place::Shm.mode()).with(&["--on-divergence", "restart"]);
    let script = "echo start >>starts; test -e go && exit; \
                  (until test -e go; do sleep 0.02; done; exec \"$0\" code) & echo $! >pid";
    let mut job = sandbox.under(&mode, "sh").args(["-c", script, &sandbox.fixture("print_address")?]).spawn()?;
    job.adopt(&sandbox.work().join("pid"))?;
    job.wait()?.expect(Status::Exited(0))?;
    sandbox.write("go", "")?;
    crate::harness::wait_until("the second start", || Ok(sandbox.read("starts") == "start\nstart\n"))?;
    let has_ended = |report: Value| report["restarts"] == 1 && report["outcome"] == "exited";
    crate::harness::wait_until("the second end", || Ok(sandbox.report().is_ok_and(has_ended)))
}

fn core_file(sandbox: &Sandbox) -> Result<()> {
    let server = voting(sandbox, Place::Shm, &["--core-files", "cores"], "hrh", "events")?;
    server.connect()?.expect_answer(Fault::Crash)?;
    let report = await_report(sandbox, &server, |report| report["divergences"][0].is_object())?;
    server.stop(sandbox)?;
    let path = report["divergences"][0]["response"]["core_files"][0].as_str().with_context(|| format!("{report:#}"))?;
    ensure!(std::fs::metadata(path)?.permissions().mode() & 0o777 == 0o600, "others may read the core file");
    let notes = sandbox.bare("readelf").args(["--notes", path]).output()?;
    ensure!(notes.contains("NT_PRSTATUS") && notes.contains("NT_FILE"), "{notes}");
    sandbox.bare("grep").args(["--quiet", "--text", "HOME=", path]).output().context("the core file has no stack")?;
    Ok(())
}

fn bad_options(sandbox: &Sandbox) -> Result<()> {
    let cases: [(&[&str], _); _] = [
        (&["--on-divergence", "vote"], "--variants 3"),
        (&["--rotate-leader", "50ms", "--variants", "1"], "--variants 2"),
        (&["--rotate-leader", "50ms", "--transport", "tcp"], "--transport shm"),
        (&["--rotate-leader", "50ms", "--threads", "parallel"], "--threads serial"),
        (&["--rotate-leader", "0s"], "--rotate-leader"),
        (&["--metrics", "no-port"], "HOST:PORT"),
        (&["--log-file", "missing/log"], "cannot write the log missing/log"),
        (&["--core-files", "/dev/null/cores"], "--core-files"),
        (&["--class", "brk=critical"], "only a checked call"),
    ];
    for (options, advice) in cases {
        let outcome = sandbox.under(&Place::Shm.mode().with(options), "touch").arg("mark").run()?;
        outcome.expect(Status::Exited(125)).and(outcome.expect_message(&[advice])).context(options.join(" "))?;
    }
    ensure!(!sandbox.work().join("mark").exists(), "the program ran");
    Ok(())
}
