//! What a divergence report says beyond the two calls: where it happened, and what may have caused it.

use crate::Suite;
use crate::divergence::DIVERGED;
use crate::foreign::Pairing;
use crate::harness::{Mode, Place, Sandbox, require_root};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

const SOURCE: &str = "tests/suite/insight/scenarios.c";

pub fn register(suite: &mut Suite) {
    suite.add_all("insight::reports", &[("plain", plain), ("thread", thread), ("follower_spins", follower_spins)]);
    let on_this_host: [(_, crate::Test); _] = [
        ("signal_handler", signal_handler),
        ("null_call", null_call),
        ("stripped", stripped),
        ("hostile_stacks", hostile_stacks),
        ("socket", socket),
        ("leader_ahead", leader_ahead),
        ("upgraded", upgraded),
        ("addresses", addresses),
        ("logged", logged),
        ("core_files", core_files),
    ];
    for (name, test) in on_this_host {
        suite.add_once(&format!("insight::reports::shm::{name}"), move |sandbox| test(sandbox, Place::Shm));
    }
    for pairing in Pairing::ALL.into_iter().filter(|pairing| matches!(pairing, Pairing::Emulated(_))) {
        suite.add_once(&format!("foreign::{pairing}::backtrace"), move |sandbox| foreign(sandbox, pairing));
    }
}

struct Builds<'a> {
    sandbox: &'a Sandbox,
    leader: String,
    follower: String,
}

/// A divergence in the report, and all that the run printed.
struct Found {
    json: Value,
    text: String,
    stdout: String,
}

impl<'a> Builds<'a> {
    fn new(sandbox: &'a Sandbox, flag: &str) -> Result<Self> {
        let build = |name, define| sandbox.compile(SOURCE, name, &[define, "-pie", flag]);
        Ok(Self { sandbox, leader: build("rogue", "-DROGUE=1")?, follower: build("other", "-DROGUE=0")? })
    }

    fn diverge(&self, mode: Mode, scenario: &str) -> Result<Found> {
        let mode = self.sandbox.reporting(mode).with(&["--variant", &self.follower]);
        let outcome = self.sandbox.under(&mode, &self.leader).arg(scenario).run()?;
        let json = self.sandbox.report()?["divergences"][0].take();
        if json["response"]["action"] == "aborted" {
            outcome.expect(DIVERGED)?;
        }
        Ok(Found { json, text: outcome.stderr, stdout: outcome.stdout })
    }
}

impl Found {
    fn backtrace(&self, witness: usize) -> &Value {
        &self.json["variants"][witness]["backtrace"]
    }

    fn frames(&self, witness: usize) -> Result<&Vec<Value>> {
        self.backtrace(witness)["frames"].as_array().with_context(|| format!("no backtrace: {:#}", self.json))
    }

    fn own_functions(&self, witness: usize) -> Result<Vec<&str>> {
        let is_own = |frame: &&Value| frame["source"].as_str().is_some_and(|source| source.contains("scenarios.c:"));
        Ok(self
            .frames(witness)?
            .iter()
            .filter(is_own)
            .map(|frame| frame["function"].as_str().unwrap_or("??"))
            .collect())
    }

    /// The program's own frames are exactly `expected`, and the backtrace reaches the thread's start.
    fn expect_functions(&self, witness: usize, expected: &[&str]) -> Result<()> {
        let functions = self.own_functions(witness)?;
        ensure!(functions == expected && self.backtrace(witness)["cut_short"].is_null(), "expected {expected:?}");
        Ok(())
    }

    fn expect_text(&self, words: &[&str]) -> Result<()> {
        words.iter().try_for_each(|word| self.text.find(word).map(drop).with_context(|| format!("no {word:?}")))
    }
}

fn plain(sandbox: &Sandbox, place: Place) -> Result<()> {
    let builds = Builds::new(sandbox, "-g")?;
    let found = builds.diverge(place.mode(), "plain")?;
    let source = include_str!("scenarios.c");
    let line = source.lines().position(|line| line.contains("it is the rogue")).context("no such line")? + 1;
    for (witness, program) in [&builds.leader, &builds.follower].into_iter().enumerate() {
        found.expect_functions(witness, &["inlined", "inner", "outer", "main"])?;
        let [call, caller, ..] = &found.frames(witness)?[..] else { anyhow::bail!("too few frames") };
        ensure!(call["function"].to_string().contains("write") && caller["module"] == **program, "{call} {caller}");
        let address = caller["address"].as_str().context("no address")?;
        let place = sandbox.bare("addr2line").args(["-e", program, address]).output()?;
        let expected = format!("scenarios.c:{line}");
        ensure!(place.contains(&expected) && caller["source"].to_string().contains(&expected), "{place} {caller}");
    }
    ensure!(found.json["program"] == *builds.leader && found.json["hint"].is_null(), "{:#}", found.json);
    let values = "    follower 1:  \"it is the other\\n\"\n                            ^\n";
    ensure!(!found.text.contains("libmvx_preload"), "the shim's frames are shown");
    found.expect_text(&[values, "backtrace of the leader:", "backtrace of follower 1:", " outer at "])
}

fn thread(sandbox: &Sandbox, place: Place) -> Result<()> {
    let builds = Builds::new(sandbox, "-g")?;
    for threads in ["serial", "parallel"] {
        let found = builds.diverge(place.mode().with(&["--threads", threads]), "thread")?;
        (0..2).try_for_each(|witness| found.expect_functions(witness, &["inlined", "inner", "outer", "worker"]))?;
        found.expect_text(&[r#"thread "evil\u{1b}[2J\n""#, r"/work/name\u{1b}[31m"])?;
        ensure!(!found.text.contains('\x1b') && found.json["tid"] != found.json["pid"], "{:#}", found.json);
    }
    Ok(())
}

fn follower_spins(sandbox: &Sandbox, place: Place) -> Result<()> {
    let Builds { leader: follower, follower: leader, .. } = Builds::new(sandbox, "-g")?;
    let found = Builds { sandbox, leader, follower }.diverge(place.mode().with(&["--timeout", "2s"]), "spin")?;
    found.expect_functions(0, &["inlined", "inner", "outer", "spins", "main"])?;
    found.expect_functions(1, &["spins", "main"])
}

fn signal_handler(sandbox: &Sandbox, place: Place) -> Result<()> {
    let found = Builds::new(sandbox, "-g")?.diverge(place.mode(), "signal")?;
    let expected = ["inlined", "inner", "outer", "handler", "signals_itself", "main"];
    (0..2).try_for_each(|witness| found.expect_functions(witness, &expected))
}

fn null_call(sandbox: &Sandbox, place: Place) -> Result<()> {
    let found = Builds::new(sandbox, "-g")?.diverge(place.mode(), "null")?;
    found.expect_functions(0, &["calls_null", "main"])?;
    found.expect_text(&["#0  ?? (0x0)"])
}

fn stripped(sandbox: &Sandbox, place: Place) -> Result<()> {
    let builds = Builds::new(sandbox, "-g0")?;
    sandbox.bare("strip").arg(&builds.follower).output()?;
    let found = builds.diverge(place.mode(), "plain")?;
    ensure!(found.frames(0)?.len() == found.frames(1)?.len(), "the backtraces differ in length");
    found.expect_text(&["#1  inner (rogue+0x", "#1  ?? (other+0x"])
}

fn hostile_stacks(sandbox: &Sandbox, place: Place) -> Result<()> {
    let builds = Builds::new(sandbox, "-g")?;
    let found = builds.diverge(place.mode(), "deep")?;
    ensure!(found.frames(0)?.len() == 64, "wrong length");
    found.expect_text(&["ends here: only 64 frames"])?;
    builds.diverge(place.mode(), "smash")?.expect_text(&[" smashes at ", "414141414141)", "in the code of no file"])
}

fn socket(sandbox: &Sandbox, place: Place) -> Result<()> {
    let found = Builds::new(sandbox, "-g")?.diverge(place.mode(), "socket")?;
    found.expect_text(&["TCP socket at 127.0.0.1:", &format!(", connected to 127.0.0.1:{}\n", found.stdout)])
}

/// The leader may be caught at any point up to its write. Its backtrace must never pass for that of the read.
fn leader_ahead(sandbox: &Sandbox, place: Place) -> Result<()> {
    let found = Builds::new(sandbox, "-g")?.diverge(place.mode(), "ahead")?;
    found.expect_functions(1, &["runs_ahead", "main"])?;
    if found.json["variants"][0]["calls_ahead"].is_null() {
        ensure!(found.backtrace(0)["frames"][0]["function"].to_string().contains("read"), "not at the read");
        return Ok(());
    }
    found.expect_text(&["backtrace of the leader, which had gone on"])
}

fn upgraded(sandbox: &Sandbox, place: Place) -> Result<()> {
    let found = Builds::new(sandbox, "-g")?.diverge(place.mode(), "upgraded")?;
    found.expect_functions(0, &["inlined", "inner", "outer", "main"])
}

fn addresses(sandbox: &Sandbox, place: Place) -> Result<()> {
    let builds = Builds::new(sandbox, "-g")?;
    builds.diverge(place.mode(), "data")?.expect_text(&["address of its own data", "needs --layout same-data"])?;
    builds.diverge(place.mode(), "code")?.expect_text(&["an address in rogue", "--mask-addresses"])
}

fn logged(sandbox: &Sandbox, place: Place) -> Result<()> {
    let found = Builds::new(sandbox, "-g")?.diverge(place.mode().with(&["--on-divergence", "log"]), "plain")?;
    ensure!(found.stdout == "it is the rogue\n", "the leader did not go on");
    (0..2).try_for_each(|witness| found.expect_functions(witness, &["inlined", "inner", "outer", "main"]))
}

fn foreign(sandbox: &Sandbox, pairing: Pairing) -> Result<()> {
    let leader = sandbox.compile(SOURCE, "rogue", &["-DROGUE=1", "-pie"])?;
    let follower = pairing.architecture().compile(sandbox, SOURCE, "other", &["-DROGUE=0", "-pie", "-g"])?;
    let mode = sandbox.reporting(pairing.following(&leader, &follower)?);
    let outcome = sandbox.under(&mode, &leader).arg("plain").run()?;
    outcome.expect(DIVERGED)?;
    let found =
        Found { json: sandbox.report()?["divergences"][0].take(), text: outcome.stderr, stdout: outcome.stdout };
    ensure!(found.own_functions(1)? == ["inlined", "inner", "outer", "main"], "{}", found.text);
    Ok(())
}

/// Of a process with a raised priority, no name, and an argument that is not text.
fn core_files(sandbox: &Sandbox, place: Place) -> Result<()> {
    require_root()?;
    let Builds { leader, follower, .. } = Builds::new(sandbox, "-g")?;
    let mode = sandbox.reporting(place.mode()).with(&["--core-files", "cores", "--variant", &follower]);
    let launch = sandbox.bare("nice").arg("-n-5").args(mode.prefix()).arg(&leader).arg(OsStr::from_bytes(b"\xff"));
    launch.arg("nameless").run()?.expect(DIVERGED)?;
    let report = sandbox.report()?;
    for (place, program) in [leader, follower].iter().enumerate() {
        let path = report["divergences"][0]["response"]["core_files"][place].as_str();
        let path = path.with_context(|| format!("no core file: {:#}", report["notes"]))?;
        let stack = sandbox.bare("gdb").args(["-nx", "-batch", "-readnever", "-ex", "bt", program, path]).output()?;
        ensure!(["write", " inner", " outer", " main"].iter().all(|name| stack.contains(name)), "{stack}");
    }
    Ok(())
}
