//! What an operator sees of a run: its metrics, its log, and whether its pages may merge.

use super::rig::{Builds, Fault};
use crate::harness::{Place, Sandbox, Status};
use crate::{Suite, Test};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::fs;

pub fn register(suite: &mut Suite) {
    suite.add("recovery", "metrics_and_log", metrics_and_log);
    let tests: [(_, Test); _] = [
        ("text_log", text_log),
        ("shared_streams", shared_streams),
        ("page_sharing", page_sharing),
        ("overrides", overrides),
    ];
    for (name, test) in tests {
        suite.add_once(&format!("recovery::shm::{name}"), move |sandbox| test(sandbox, Place::Shm));
    }
}

fn entries(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.read("log").lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// The options for a JSON log, and for metrics on any free port.
pub const WATCHED: [&str; 6] = ["--metrics", "127.0.0.1:0", "--log-file", "log", "--log-format", "json"];

pub struct Metrics(String);

impl Metrics {
    /// Of a run with the options `WATCHED`.
    pub fn scrape(sandbox: &Sandbox) -> Result<Self> {
        let entries = entries(sandbox);
        let address = entries.iter().find_map(|entry| entry["address"].as_str()).context("the log has no address")?;
        sandbox.bare("curl").args(["-sSf", &format!("http://{address}/metrics")]).output().map(Self)
    }

    pub fn get(&self, name: &str) -> Result<u64> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        Ok(value.with_context(|| format!("no {name} in\n{}", self.0))?.parse()?)
    }

    fn expect(&self, values: &[(&str, u64)]) -> Result<()> {
        for (name, value) in values {
            ensure!(self.get(name)? == *value, "expected {name} {value} in\n{}", self.0);
        }
        Ok(())
    }
}

fn metrics_and_log(sandbox: &Sandbox, place: Place) -> Result<()> {
    const DIVERGENCES: &str = r#"mvx_divergences_total{kind="argument"}"#;
    const CALLS: &str = r#"mvx_calls_total{class="async"}"#;
    let mode = place.mode().with(&WATCHED).with(&["--on-divergence", "log"]);
    let server = Builds::new(sandbox)?.start(sandbox, mode, "hr", "events")?;
    let mut client = server.connect()?;
    client.expect_answer(Fault::None)?;
    let before = Metrics::scrape(sandbox)?;
    before.expect(&[("mvx_live_variants", 2), ("mvx_unprotected", 0), (DIVERGENCES, 0), ("mvx_restarts_total", 0)])?;
    before.get(r#"mvx_follower_lag_calls{variant="1"}"#).and(before.get("mvx_held_bytes"))?;

    client.expect_answer(Fault::WrongAnswer)?;
    server.job.wait_until("the warning", || Ok(server.job.stderr().contains("UNPROTECTED")))?;
    let after = Metrics::scrape(sandbox)?;
    after.expect(&[("mvx_live_variants", 1), ("mvx_unprotected", 1), (DIVERGENCES, 1)])?;
    ensure!(after.get(CALLS)? > before.get(CALLS)?, "no calls were counted");

    server.stop(sandbox)?;
    let entries = entries(sandbox);
    ensure!(entries.len() == sandbox.read("log").lines().count(), "a line of the log is no JSON");
    let find =
        |start| entries.iter().find(|entry| entry["message"].as_str().is_some_and(|text| text.starts_with(start)));
    ensure!(find("diverged").is_some_and(|entry| entry["action"] == "logged"), "{entries:#?}");
    ensure!(find("unprotected").is_some_and(|entry| entry["level"] == "ERROR"), "{entries:#?}");
    ensure!(find("ended").is_some_and(|entry| entry["code"] == 0), "{entries:#?}");
    Ok(())
}

fn text_log(sandbox: &Sandbox, place: Place) -> Result<()> {
    let outcome = sandbox.under(&place.mode().with(&["--log-file", "log"]), "echo").arg("hello").run()?;
    ensure!((&*outcome.stdout, &*outcome.stderr) == ("hello\n", ""), "the log is among the program's output");
    let log = sandbox.read("log");
    ensure!(log.contains("INFO started program=") && log.contains("INFO ended outcome=\"exited\" code=0"), "{log}");
    sandbox.under(&place.mode().with(&["--log-file", "log", "--log-level", "warn"]), "true").output()?;
    ensure!(sandbox.read("log") == log, "a quiet run has changed the log");
    Ok(())
}

/// Under systemd a service's streams are sockets. In a file, nobody may write over another's lines.
fn shared_streams(sandbox: &Sandbox, place: Place) -> Result<()> {
    const ON_SOCKET: &str = "import socket, subprocess, sys
near, far = socket.socketpair()
subprocess.run(sys.argv[1:], stdout=far, stderr=far)
far.close()
print(near.makefile().read())";
    let mode = place.mode().with(&["--log-file", "/dev/stderr", "--report", "/dev/stdout"]);
    for runner in [&["python3", "-c", ON_SOCKET][..], &["sh", "-c", r#""$@" >both 2>&1; cat both"#, "sh"]] {
        let launch = sandbox.bare(runner[0]).args(&runner[1..]).args(mode.prefix());
        let text = launch.args(["echo", &"x".repeat(200)]).output()?;
        let parts = ["INFO started", &"x".repeat(200), r#""format": 1"#, "INFO ended"];
        ensure!(parts.iter().all(|part| text.contains(part)), "{text}");
    }
    Ok(())
}

/// The benchmark measures what is merged, since that takes a setting of the system's.
fn page_sharing(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mut job = sandbox.under(&sandbox.reporting(place.mode()).with(&["--share-pages", "-n", "3"]), "cat").spawn()?;
    job.send("ready\n")?;
    job.wait_for_output("ready")?;
    let may_merge = |pid| fs::read_to_string(format!("/proc/{pid}/smaps")).is_ok_and(|maps| maps.contains(" mg"));
    let merging = job.processes().iter().filter(|process| may_merge(process.pid)).count();
    ensure!(merging == 3, "{merging} processes may merge their pages, where only the 3 variants should");
    job.close_input();
    let outcome = job.wait()?;
    outcome.expect(Status::Exited(0))?;
    let is_off = fs::read_to_string("/sys/kernel/mm/ksm/run")?.trim() != "1";
    ensure!(outcome.stderr.contains("echo 1 >/sys/kernel/mm/ksm/run") == is_off, "wrong advice");
    ensure!(sandbox.report()?["relaxations"].to_string().contains("share-pages"), "the report does not tell");
    Ok(())
}

fn overrides(sandbox: &Sandbox, place: Place) -> Result<()> {
    let lockstep = |options: &[&str]| {
        let copy = ["if=/dev/zero", "of=copy", "count=100", "status=none"];
        sandbox.under(&sandbox.reporting(place.mode()).with(options), "dd").args(copy).output()?;
        sandbox.report()?["calls"]["lockstep"].as_u64().context("no count")
    };
    let (usual, raised) = (lockstep(&[])?, lockstep(&["--class", "read=critical"])?);
    ensure!(raised >= usual + 100, "{usual} calls waited, and {raised} with read as critical");
    let lowered = lockstep(&["--class", "write=input"])?;
    ensure!(lowered + 100 <= usual, "{usual} calls waited, and {lowered} with write as input");
    ensure!(sandbox.report()?["relaxations"] == serde_json::json!(["write is checked as input, not as output"]));
    Ok(())
}
