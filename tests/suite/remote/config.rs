//! The configuration file.

use super::hosts::Daemon;
use super::{FAILED, add};
use crate::Suite;
use crate::harness::{MVX, Mode, Sandbox};
use anyhow::{Result, ensure};

pub fn register(suite: &mut Suite) {
    add(suite, "config_sets_options", sets_options);
    add(suite, "config_errors_name_the_line", errors_name_the_line);
}

fn sets_options(sandbox: &Sandbox) -> Result<()> {
    let daemon = Daemon::start(sandbox, "quic")?;
    let (address, key, report) = (&daemon.address, sandbox.aside("key"), sandbox.aside("report.json"));
    let config = format!(
        "\u{feff}variants = 2\r\nfollower = {address:?}\r\nkey = {key:?}\r\ntransport = \"QUIC\"\r\n\
         policy = \"Strict\"\r\ntimeout = \"30S\"\r\nreport = {report:?}\r\nstatic = [\"/usr/share\"]\r\n"
    );
    sandbox.write("mvx.toml", config)?;
    let run = |flags: &[&str]| {
        sandbox.bare("env").args(["MVX_CONFIG=mvx.toml", MVX, "exec"]).args(flags).arg("ls").output()?;
        let report = sandbox.expect_agreement("exited")?;
        anyhow::Ok((report["variants"].as_array().map_or(0, Vec::len), report["calls"]["async"] == 0))
    };
    ensure!(run(&[])? == (3, true), "the file was not obeyed");
    ensure!(run(&["-n", "1", "--policy", "fast"])? == (2, false), "the flags did not win");
    Ok(())
}

fn errors_name_the_line(sandbox: &Sandbox) -> Result<()> {
    let mode = Mode::Monitored(Vec::new()).with(&["--config", "mvx.toml"]);
    let outcome = sandbox.under(&mode, "true").run()?;
    outcome.expect(FAILED)?;
    outcome.expect_message(&["mvx.toml", "No such file"])?;
    for (line, word) in [
        (&b"polcy = \"fast\""[..], "polcy"),
        (b"policy = \"quick\"", "strict, safe, fast"),
        (b"policy = fast", "policy"),
        (b"timeout = 10", "10s"),
        (b"variants = -1", "variants"),
        (b"static = [1]", "list of strings"),
        (b"key = \"\xff\"", "UTF-8"),
    ] {
        sandbox.write("mvx.toml", [b"# A comment\nthreads = \"serial\"\n", line].concat())?;
        let outcome = sandbox.under(&mode, "true").run()?;
        outcome.expect(FAILED)?;
        outcome.expect_message(&["mvx.toml", "line 3", word])?;
    }
    Ok(())
}
