//! `mvx trial`: it keeps checking after a difference, and its profile cures what can be cured.

use crate::Suite;
use crate::harness::{Launch, MVX, Place, Sandbox, Status};
use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub fn register(suite: &mut Suite) {
    suite.add_all("trial", &[("cures", cures), ("leak", leak), ("unchecked", unchecked), ("daemon", daemon)]);
    suite.add_once("trial::shm::keeps_other_files", keeps_other_files);
}

fn trial(sandbox: &Sandbox, place: Place) -> Launch {
    let mode = sandbox.reporting(place.mode());
    sandbox.bare(MVX).args(["trial", "--write-config", "found.toml"]).args(&mode.prefix()[2..])
}

fn differences(sandbox: &Sandbox) -> Result<Vec<Value>> {
    sandbox.report()?["trial"]["differences"].as_array().cloned().context("no findings")
}

fn cures(sandbox: &Sandbox, place: Place) -> Result<()> {
    let script = r#"$| = 1; print [], "\n" for 1..5; open F, ">", "state.$$"; syswrite F, pack "Q", 7 * \$x; exit 3"#;
    let outcome = trial(sandbox, place).args(["perl", "-e", script]).run()?;
    outcome.expect(Status::Exited(3))?;
    outcome.expect_message(&["protects nothing", "2 distinct differences", "5 times in /usr/bin/perl", "100% of"])?;
    let config = sandbox.read("found.toml");
    let words = ["[program.perl]", "mask-addresses = [\"stdout\"]", "goes unnoticed.\nlayout = \"same-data\""];
    ensure!(words.iter().all(|it| config.contains(it)) && !config.contains("unchecked-writes"), "{config}");
    let cured = place.mode().with(&["--config", "found.toml"]);
    sandbox.under(&cured, "perl").args(["-e", script]).run()?.expect(Status::Exited(3))
}

fn leak(sandbox: &Sandbox, place: Place) -> Result<()> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let script = "$s = IO::Socket::INET->new(shift); syswrite $s, []; sysread $s, $_, 0; link 'a', 'b'";
    trial(sandbox, place).args(["perl", "-MIO::Socket", "-e", script, &listener.local_addr()?.to_string()]).output()?;
    let found = differences(sandbox)?;
    ensure!(found.len() == 1 && found[0]["destination"] == "network" && found[0]["cure"].is_null(), "{found:#?}");
    ensure!(!sandbox.read("found.toml").contains("[program"), "a leak to a peer got a profile");
    Ok(())
}

/// The child's variants make different calls. It can still fork and exec, and its parent stays checked.
fn unchecked(sandbox: &Sandbox, place: Place) -> Result<()> {
    let child = r#"open M, "/proc/self/maps"; @at = map hex, grep /libc/, <M>; $_ ? getppid : umask for map $at[0] >> $_ & 1, 12..46; system "echo child""#;
    let script = "perl -e \"$0\"; perl -e 'print []' >/dev/null; echo parent";
    let output = trial(sandbox, place).args(["sh", "-c", script, child]).output()?;
    ensure!(output == "child\nparent\n", "the program printed {output:?}");
    let (found, findings) = (differences(sandbox)?, &sandbox.report()?["trial"]);
    ensure!(found.iter().any(|it| it["summary"].to_string().contains("of write")), "{findings:#}");
    ensure!(findings["unchecked_processes"] == 1 && findings["unchecked_calls"].as_u64() > Some(0), "{findings:#}");
    Ok(())
}

/// It waits for a daemon, and stops that when it is stopped.
fn daemon(sandbox: &Sandbox, place: Place) -> Result<()> {
    let script =
        r#"$| = 1; $first = $$; fork and exit; select $a, $b, $c, .01 while kill 0, $first; print [], " up\n"; sleep"#;
    let job = trial(sandbox, place).args(["perl", "-e", script]).spawn()?;
    job.wait_for_output("up\n")?;
    job.signal(nix::sys::signal::SIGTERM)?;
    job.wait()?.expect_message(&["1 distinct difference"])
}

fn keeps_other_files(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("found.toml", "variants = 3\n")?;
    trial(sandbox, Place::Shm).arg("true").run()?.expect(Status::Exited(125))?;
    ensure!(sandbox.read("found.toml") == "variants = 3\n", "the user's file was replaced");
    Ok(())
}
