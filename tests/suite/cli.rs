//! Checks that `mvx exec` stands between a caller and a program as invisibly as `env` does.

use crate::Suite;
use crate::harness::procfs::Process;
use crate::harness::{Job, MVX, Place, Sandbox, Status, wait_until};
use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use std::fs;
use std::path::Path;

pub fn register(suite: &mut Suite) {
    suite.add_all(
        "cli",
        &[
            ("exit_status", exit_status),
            ("death_by_signal", death_by_signal),
            ("fault_in_every_variant", fault_in_every_variant),
            ("standard_streams", standard_streams),
            ("options_end_at_the_program", options_end_at_the_program),
            ("options_from_the_environment", options_from_the_environment),
            ("signal_to_mvx", |sandbox, place| signals_arrive_once(sandbox, place, kill_process)),
            ("signal_to_group", |sandbox, place| signals_arrive_once(sandbox, place, kill_group)),
            ("unhandled_signal", unhandled_signal),
            ("killed_leader", killed_leader),
            ("copied_alone", copied_alone),
            ("nothing_survives_mvx", |sandbox, place| nothing_survives(sandbox, place, |job| Ok(job.pid()))),
            ("nothing_survives_the_core", |sandbox, place| nothing_survives(sandbox, place, core)),
            ("daemon_returns_early", daemon_returns_early),
            ("syscalls", |sandbox, _| syscalls(sandbox)),
        ],
    );
}

/// The statuses that mvx uses itself pass through like any other.
fn exit_status(sandbox: &Sandbox, place: Place) -> Result<()> {
    for status in [0, 1, 42, 123, 125, 255] {
        let launch = sandbox.under(&sandbox.reporting(place.mode()), "dash");
        let outcome = launch.args(["-c", &format!("exit {status}")]).run()?;
        outcome.expect(Status::Exited(status))?;
        ensure!(outcome.stdout.is_empty() && outcome.stderr.is_empty(), "a run without trouble printed something");
        sandbox.expect_agreement("exited")?;
    }
    Ok(())
}

fn death_by_signal(sandbox: &Sandbox, place: Place) -> Result<()> {
    for signal in [Signal::SIGTERM, Signal::SIGKILL, Signal::SIGABRT, Signal::SIGPIPE] {
        let launch = sandbox.under(&sandbox.reporting(place.mode()), "dash");
        launch.args(["-c", &format!("kill -{} $$", signal as i32)]).run()?.expect(Status::Signalled(signal))?;
        sandbox.expect_agreement("signalled")?;
    }
    Ok(())
}

fn fault_in_every_variant(sandbox: &Sandbox, place: Place) -> Result<()> {
    let launch = sandbox.under(&sandbox.reporting(place.mode()), &sandbox.fixture("crash")?);
    launch.run()?.expect(Status::Signalled(Signal::SIGSEGV))?;
    sandbox.expect_agreement("signalled").map(drop)
}

/// The answer to one line comes before the next is sent, so nothing may sit in a buffer.
fn standard_streams(sandbox: &Sandbox, place: Place) -> Result<()> {
    let script = r#"while read -r line; do echo "out $line"; echo "err $line" >&2; done"#;
    let mut job = sandbox.under(&place.mode(), "dash").args(["-c", script]).spawn()?;
    for line in ["one\n", "two\n"] {
        job.send(line)?;
        job.wait_for_output(line)?;
    }
    job.close_input();
    let outcome = job.wait()?;
    outcome.expect(Status::Exited(0))?;
    ensure!(outcome.stdout == "out one\nout two\n" && outcome.stderr == "err one\nerr two\n", "{}", outcome.stdout);
    Ok(())
}

fn options_end_at_the_program(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mode = place.mode();
    let words = mode.prefix().into_iter().filter(|word| *word != "--");
    let printed = sandbox.bare("env").args(words).args(["echo", "-n", "--policy", "--", "x"]).output()?;
    ensure!(printed == "--policy -- x", "printed {printed:?}");
    Ok(())
}

fn options_from_the_environment(sandbox: &Sandbox, place: Place) -> Result<()> {
    let variable = format!("MVX_REPORT={}", sandbox.aside("report.json"));
    sandbox.bare("env").arg(variable).args(place.mode().prefix()).arg("true").output()?;
    sandbox.expect_agreement("exited").map(drop)
}

fn kill_process(job: &Job, signal: Signal) -> Result<()> {
    job.signal(signal)
}

fn kill_group(job: &Job, signal: Signal) -> Result<()> {
    Ok(killpg(job.pid(), signal)?)
}

fn signals_arrive_once(sandbox: &Sandbox, place: Place, send: fn(&Job, Signal) -> Result<()>) -> Result<()> {
    let job = sandbox.under(&place.mode(), &sandbox.fixture("list_signals")?).spawn()?;
    let mut expected = String::from("ready\n");
    job.wait_for_output(&expected)?;
    let signals = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGWINCH];
    for signal in signals.repeat(3) {
        send(&job, signal)?;
        expected += &format!("got {signal}\n");
        job.wait_until("the signal", || Ok(job.stdout().len() >= expected.len()))?;
        // This one goes through mvx, behind any copy that mvx might forward.
        job.signal(Signal::SIGALRM)?;
        expected += "got SIGALRM\n";
        job.wait_until("the signal behind it", || Ok(job.stdout().len() >= expected.len()))?;
    }
    job.signal(Signal::SIGTERM)?;
    let outcome = job.wait()?;
    ensure!(outcome.stdout == expected + "got SIGTERM\n", "the program saw:\n{}", outcome.stdout);
    outcome.expect(Status::Exited(0))
}

/// Starts a program that computes for ever without a call, and writes its id to `pid`.
fn start_spinning(sandbox: &Sandbox, place: Place) -> Result<Job> {
    let script = "echo $$ > pid; echo ready; while :; do :; done";
    let job = sandbox.under(&sandbox.reporting(place.mode()), "dash").args(["-c", script]).spawn()?;
    job.wait_for_output("ready")?;
    Ok(job)
}

fn unhandled_signal(sandbox: &Sandbox, place: Place) -> Result<()> {
    let job = start_spinning(sandbox, place)?;
    job.signal(Signal::SIGTERM)?;
    job.wait()?.expect(Status::Signalled(Signal::SIGTERM))?;
    sandbox.expect_agreement("signalled").map(drop)
}

/// Death by a signal that is no fault is no divergence.
fn killed_leader(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mut job = start_spinning(sandbox, place)?;
    kill(job.adopt(&sandbox.work().join("pid"))?.pid, Signal::SIGKILL)?;
    job.wait()?.expect(Status::Signalled(Signal::SIGKILL))?;
    sandbox.expect_agreement("signalled").map(drop)
}

fn copied_alone(sandbox: &Sandbox, place: Place) -> Result<()> {
    sandbox.bare("cp").args([MVX, "copy"]).output()?;
    let printed = sandbox.bare("./copy").args(&place.mode().prefix()[1..]).args(["echo", "alone"]).output()?;
    ensure!(printed == "alone\n", "printed {printed:?}");
    Ok(())
}

pub fn core(job: &Job) -> Result<Pid> {
    Ok(job.processes().iter().find(|process| process.parent == job.pid()).context("mvx has no child")?.pid)
}

/// Not even a descendant that has a session of its own and makes no calls.
fn nothing_survives(sandbox: &Sandbox, place: Place, victim: fn(&Job) -> Result<Pid>) -> Result<()> {
    let script = "setsid dash -c 'echo $$ > pid; while :; do :; done' & wait";
    let mut job = sandbox.under(&place.mode(), "dash").args(["-c", script]).spawn()?;
    job.adopt(&sandbox.work().join("pid"))?;
    let processes = job.processes();
    job.claim(&processes);
    let is_shell = |process: &&Process| {
        fs::read_link(format!("/proc/{}/exe", process.pid)).is_ok_and(|path| path == Path::new("/usr/bin/dash"))
    };
    ensure!(processes.iter().filter(is_shell).count() >= 4, "expected two processes in each of two variants");
    kill(victim(&job)?, Signal::SIGKILL)?;
    wait_until("every process to die", || Ok(!processes.iter().any(Process::is_alive)))
}

/// The pipeline ends only if the core, which stays behind, has let go of the caller's stdout.
fn daemon_returns_early(sandbox: &Sandbox, place: Place) -> Result<()> {
    let launch = sandbox.bare("bash").args(["-o", "pipefail", "-c", r#""$@" | cat"#, "bash"]);
    let mut job = launch.args(sandbox.reporting(place.mode()).prefix()).arg(sandbox.fixture("daemon")?).spawn()?;
    let daemon = job.adopt(&sandbox.work().join("pid"))?;
    job.wait()?.expect(Status::Exited(7))?;
    ensure!(daemon.is_alive(), "the daemon ended with its parent");

    kill(daemon.pid, Signal::SIGUSR1)?;
    wait_until("the daemon to end", || Ok(!daemon.is_alive()))?;
    ensure!(sandbox.read("farewell") == "goodbye\n", "the daemon wrote {:?}", sandbox.read("farewell"));
    wait_until("the core to end", || Ok(sandbox.report().is_ok() && !job.processes().iter().any(Process::is_alive)))?;
    sandbox.expect_agreement("exited").map(drop)
}

fn syscalls(sandbox: &Sandbox) -> Result<()> {
    let table: Vec<Value> = serde_json::from_str(&sandbox.bare(MVX).args(["syscalls", "--json"]).output()?)?;
    let handled = table.iter().filter(|call| call["class"].as_str().is_some_and(|class| class != "refused")).count();
    ensure!(handled >= 300, "only {handled} calls are handled");

    let text = sandbox.bare(MVX).arg("syscalls").output()?;
    for (name, class) in [("execve", "critical"), ("io_uring_setup", "refused"), ("ptrace", "refused")] {
        let listed = |line: &str| line.split_whitespace().any(|word| word == name) && line.contains(class);
        ensure!(text.lines().any(listed), "{name} is not listed as {class}");
    }
    Ok(())
}
