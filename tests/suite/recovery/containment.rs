//! `--on-divergence contain`, against exploits of a forking server.

use crate::Suite;
use crate::divergence::DIVERGED;
use crate::harness::{Job, Mode, PATIENCE, Place, Sandbox, Status};
use crate::service::free_port;
use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub fn register(suite: &mut Suite) {
    suite.add_all(
        "contain",
        &[
            ("under_load", |sandbox, place| under_load(sandbox, place.mode())),
            ("three_variants", |sandbox, place| under_load(sandbox, place.mode().with(&["--variants", "3"]))),
            ("untrusted_memory", untrusted_memory),
            ("first_process", first_process),
        ],
    );
    suite.add_once("contain::shm::limit", limit);
}

fn containing(sandbox: &Sandbox, mode: Mode) -> Mode {
    sandbox.reporting(mode.with(&["--on-divergence", "contain"]))
}

fn start(sandbox: &Sandbox, mode: Mode) -> Result<(Job, u16)> {
    let (program, port) = (sandbox.fixture("forking_server")?, free_port()?);
    let job = sandbox.under(&containing(sandbox, mode), &program).arg(port.to_string()).spawn()?;
    job.wait_for_output("is ready").map(|()| (job, port))
}

/// Empty if the worker was killed.
fn ask(port: u16, request: &str) -> Result<Vec<u8>> {
    let (mut stream, mut answer) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port))?, Vec::new());
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(request.as_bytes())?;
    stream.read_to_end(&mut answer)?;
    Ok(answer)
}

/// One that is valid only in the leader.
fn forged_pointer(job: &Job) -> Result<String> {
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", job.stdout().split(' ').next().context("no pid")?))?;
    let line = maps.lines().find(|line| line.ends_with("forking_server")).context("no program")?;
    Ok(line.split('-').next().context("no address")?.into())
}

fn exploit(job: &Job, port: u16, request: &str) -> Result<()> {
    let deaths = || job.stdout().matches("signal 9").count();
    let (before, answer) = (deaths(), ask(port, request)?);
    ensure!(answer.is_empty(), "{request} was answered with {answer:?}");
    job.wait_until("the worker to be replaced", || Ok(deaths() > before))
}

fn under_load(sandbox: &Sandbox, mode: Mode) -> Result<()> {
    let ((job, port), is_over) = (start(sandbox, mode)?, AtomicBool::new(false));
    let load = || {
        while !is_over.load(Relaxed) {
            ensure!(ask(port, "hello")?.starts_with(b"ok "), "an honest client got no answer");
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let clients = [scope.spawn(load), scope.spawn(load)];
        let attack = (0..6).try_for_each(|_| exploit(&job, port, "!leak"));
        is_over.store(true, Relaxed);
        clients.into_iter().try_for_each(|client| client.join().ok().context("a client panicked")?).and(attack)
    })?;
    (0..2).try_for_each(|_| exploit(&job, port, &format!("!peek {}", forged_pointer(&job)?)))?;
    ensure!(ask(port, "hello")?.starts_with(b"ok "), "the server is down");
    job.signal(Signal::SIGTERM)?;
    let outcome = job.wait()?;
    outcome.expect(Status::Signalled(Signal::SIGTERM))?;
    outcome.expect_message(&["mvx: stopped 8 bytes on their way to 127.0.0.1:", "contained", "as an attack"])?;
    ensure!(!outcome.stderr.contains("by design") && !outcome.stderr.contains("same-data"), "a leak was played down");
    let report = sandbox.report()?;
    let first = &report["divergences"][0];
    ensure!(report["contained"] == 8 && report["unprotected"] == false, "{report:#}");
    ensure!(first["response"]["action"] == "contained" && first["destination"] == "network", "{first:#}");
    Ok(())
}

/// The hijacked leader stores in shared memory what its follower never comes to store.
fn untrusted_memory(sandbox: &Sandbox, place: Place) -> Result<()> {
    let (job, port) = start(sandbox, place.mode())?;
    exploit(&job, port, &format!("!poke {}", forged_pointer(&job)?))?;
    let answer = ask(port, "hello").unwrap_or_default();
    if answer.ends_with(b" 0\n") {
        // It was killed before it had come so far.
        return Ok(());
    }
    ensure!(answer.is_empty(), "what only the leader has stored has left: {answer:?}");
    let outcome = job.wait()?;
    outcome.expect(DIVERGED).and(outcome.expect_message(&["can no longer be trusted"]))
}

fn first_process(sandbox: &Sandbox, place: Place) -> Result<()> {
    let (program, mode) = (sandbox.fixture("print_address")?, containing(sandbox, place.mode()));
    let outcome = sandbox.under(&mode, &program).arg("heap").run()?;
    outcome.expect(DIVERGED).and(outcome.expect_message(&["no parent in the run"]))?;
    let output = sandbox.under(&mode, "sh").args(["-c", &format!("{program} heap; echo $?")]).output()?;
    ensure!(output == "137\n", "the shell printed {output:?}");
    Ok(())
}

fn limit(sandbox: &Sandbox) -> Result<()> {
    let (job, port) = start(sandbox, Place::Shm.mode())?;
    (0..64).try_for_each(|_| exploit(&job, port, "!leak"))?;
    ensure!(ask(port, "!leak").unwrap_or_default().is_empty(), "the address has leaked");
    let outcome = job.wait()?;
    outcome.expect(DIVERGED).and(outcome.expect_message(&["which is the limit"]))
}
