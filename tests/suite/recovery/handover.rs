//! The leader's role passes to a follower: by rotation, and because the leader is outvoted.

use super::rig::Fault;
use super::voting;
use crate::Suite;
use crate::harness::{Job, MVX, Mode, Place, Sandbox, Status, require_root};
use crate::remote::hosts::Daemon;
use crate::service::{LIGHTTPD, REDIS, Service};
use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub fn register(suite: &mut Suite) {
    for case in ["descriptors", "timers", "threads", "identity", "privileges"] {
        suite.add_once(&format!("recovery::shm::rotate_{case}"), move |sandbox| {
            require_root()?;
            finish(sandbox, start(sandbox, rotating("2ms"), case)?)
        });
    }
    suite.add_once("recovery::shm::rotate_flag_loop", |sandbox| {
        finish(sandbox, start(sandbox, rotating("2ms").with(&["--timeout", "3s"]), "flag_loop")?)
    });
    suite.add_once("recovery::shm::rotate_signals", signals);
    suite.add_once("recovery::shm::rotate_results", |sandbox| {
        let program = sandbox.compile("tests/suite/recovery/results.c", "results", &["-pie"])?;
        finish(sandbox, sandbox.under(&sandbox.reporting(rotating("1ms")), &program).arg("3").spawn()?)
    });
    suite.add_once("recovery::shm::rotate_record_lock", record_lock);
    suite.add_once("recovery::tcp::rotate_beside_remote", beside_remote);
    suite.add_once("recovery::shm::rotate_lighttpd", |sandbox| {
        let service = Service::start(sandbox, &rotating("10ms"), LIGHTTPD)?;
        service.wrk(1).and(service.stop()).and_then(|()| expect_hand_overs(sandbox))
    });
    suite.add_once("recovery::shm::rotate_redis", |sandbox| {
        let service = Service::start(sandbox, &rotating("10ms"), REDIS)?;
        service.redis_benchmark(10_000).and(service.stop()).and_then(|()| expect_hand_overs(sandbox))
    });
    suite.add_once("recovery::shm::spinning_leader", spinning_leader);
    suite.add_once("recovery::shm::leader_with_children", leader_with_children);
    suite.add_once("recovery::shm::crashed_majority", crashed_majority);
}

fn rotating(interval: &str) -> Mode {
    Place::Shm.mode().with(&["--variants", "3", "--rotate-leader", interval])
}

pub fn start(sandbox: &Sandbox, mode: Mode, case: &str) -> Result<Job> {
    let program = sandbox.compile("tests/suite/recovery/failover_state.c", "failover_state", &["-pie"])?;
    sandbox.under(&sandbox.reporting(mode), &program).arg(case).spawn()
}

fn finish(sandbox: &Sandbox, job: Job) -> Result<()> {
    job.wait()?.expect(Status::Exited(0))?;
    expect_hand_overs(sandbox)
}

fn expect_hand_overs(sandbox: &Sandbox) -> Result<()> {
    let report = sandbox.expect_agreement("exited")?;
    ensure!(report["hand_overs"].as_u64() >= Some(2), "the leader did not rotate: {report:#}");
    ensure!(report["relaxations"].to_string().contains("no sandbox"), "the report does not tell: {report:#}");
    Ok(())
}

fn signals(sandbox: &Sandbox) -> Result<()> {
    let job = start(sandbox, rotating("2ms"), "signals")?;
    for sent in 0..10 {
        job.wait_until("the program's id", || Ok(job.stdout().matches('\n').count() > sent))?;
        let known = Pid::from_raw(job.stdout().lines().next().context("no id")?.parse()?);
        kill(if sent % 3 == 0 { job.pid() } else { known }, Signal::SIGUSR2)?;
    }
    finish(sandbox, job)
}

fn record_lock(sandbox: &Sandbox) -> Result<()> {
    let mut job = start(sandbox, rotating("2ms"), "record_lock")?;
    job.wait_until("the warning", || {
        Ok(job.stderr().contains("does not rotate: the program has taken a record lock"))
    })?;
    job.close_input();
    job.wait()?.expect(Status::Exited(0))
}

fn beside_remote(sandbox: &Sandbox) -> Result<()> {
    let daemon = Daemon::launch(sandbox, sandbox.bare(MVX), ("127.0.0.1", "tcp"), &[&sandbox.aside("")])?;
    finish(sandbox, start(sandbox, daemon.mode().with(&["--variants", "2", "--rotate-leader", "2ms"]), "threads")?)
}

fn spinning_leader(sandbox: &Sandbox) -> Result<()> {
    let server = voting(sandbox, Place::Shm, &["--timeout", "2s"], "rhh", "events")?;
    server.connect()?.expect_answer(Fault::Spin)?;
    let report = server.stop(sandbox)?;
    let leader = &report["variants"][0];
    ensure!(report["divergences"][0]["kind"] == "timeout", "{report:#}");
    ensure!(leader["role"] == "follower" && leader["dropped"].is_string(), "{report:#}");
    Ok(())
}

fn leader_with_children(sandbox: &Sandbox) -> Result<()> {
    let server = voting(sandbox, Place::Shm, &[], "rhh", "processes")?;
    ensure!(!server.connect()?.ask(Fault::WrongAnswer)?, "the minority has answered");
    server.expect_abort(sandbox, &["the leader is the minority", "more than one process"]).map(drop)
}

/// An exploit that fits the leader alone looks like this.
fn crashed_majority(sandbox: &Sandbox) -> Result<()> {
    let server = voting(sandbox, Place::Shm, &[], "hrr", "events")?;
    ensure!(!server.connect()?.ask(Fault::Crash)?, "the minority has answered");
    server.expect_abort(sandbox, &["the majority has crashed"]).map(drop)
}
