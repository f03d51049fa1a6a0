//! Profiles are chosen at every exec, lose to the user's options, and are listed.

use super::{build, is_listed};
use crate::Suite;
use crate::harness::{MVX, Mode, Place, Sandbox, Status};
use anyhow::{Result, ensure};

/// Prints the address of its data, and so agrees only under `same-data`.
const PYTHON: &str = "python3 -c 'print(id([]))'";
const PERL: &str = "perl -e 'print []'";

pub fn register(suite: &mut Suite) {
    suite.add_all(
        "addresses",
        &[("same_data_has_no_holes", same_data), ("profile_at_each_exec", each_exec), ("profile_loses", loses)],
    );
    suite.add_once("addresses::profile_by_library", by_library);
    suite.add_once("addresses::profiles_are_configuration", as_configuration);
}

fn same_data(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mode = place.mode().with(&["--layout", "same-data", "--variants", "3"]);
    sandbox.under(&mode, &build(sandbox, "data")?).output().map(drop)
}

fn status(sandbox: &Sandbox, mode: Mode, script: &str, status: i32) -> Result<String> {
    let outcome = sandbox.under(&sandbox.reporting(mode), "sh").args(["-c", script]).run()?;
    outcome.expect(Status::Exited(status))?;
    Ok(outcome.stderr)
}

fn each_exec(sandbox: &Sandbox, place: Place) -> Result<()> {
    status(sandbox, place.mode(), "true", 0)?;
    ensure!(sandbox.report()?["relaxations"] == serde_json::json!([]), "a plain run relaxes something");
    status(sandbox, place.mode(), PYTHON, 0)?;
    ensure!(is_listed(sandbox, &["profile python", "/usr/bin/python3", "sets of objects", "same-data"])?, "not listed");
    status(sandbox, place.mode(), &format!("{PYTHON}; {PERL}"), 123)?;
    let through_python = format!(r#"python3 -c 'import os, sys; os.system(sys.argv[1])' "{PERL}""#);
    status(sandbox, place.mode(), &through_python, 123).map(drop)
}

fn loses(sandbox: &Sandbox, place: Place) -> Result<()> {
    let with = |options: &[&str]| place.mode().with(options);
    for options in [&["--no-profiles"][..], &["--layout", "shifted"]] {
        let message = status(sandbox, with(options), PYTHON, 123)?;
        ensure!(message.contains("mvx profiles python"), "there is no hint");
        ensure!(!is_listed(sandbox, &["profile python"])?, "the profile is listed");
    }
    sandbox.write("own.toml", "[program.python3]\nlayout = 'shifted'\n[program.perl]\nlayout = 'same-data'\n")?;
    status(sandbox, with(&["--config", "own.toml"]), PYTHON, 123)?;
    status(sandbox, with(&["--config", "own.toml"]), PERL, 0)?;
    ensure!(is_listed(sandbox, &["profile perl", "same-data"])?, "the user's section is not listed");
    status(sandbox, with(&["--config", "own.toml", "--layout", "shifted"]), PERL, 123)?;
    let lua = sandbox.aside("lua");
    std::fs::rename(build(sandbox, "data")?, &lua)?;
    status(sandbox, with(&["--policy", "strict"]), &lua, 123)?;
    ensure!(sandbox.report()?["relaxations"] == serde_json::json!([]), "`strict` relaxes something");
    Ok(())
}

fn by_library(sandbox: &Sandbox) -> Result<()> {
    let library =
        sandbox.compile("tests/fixtures/crash.c", "libruby-9.so", &["-shared", "-Wl,-soname,libruby-9.so"])?;
    let flags = ["-pie", "-Wl,--no-as-needed,-rpath,$ORIGIN", &library];
    let program = sandbox.compile("tests/suite/addresses/data.c", "embedder", &flags)?;
    status(sandbox, Place::Shm.mode(), &program, 0)?;
    for command in ["profiles", "doctor"] {
        let text = sandbox.bare(MVX).args([command, &program]).output()?;
        ensure!(text.contains("Ruby seeds") && !text.contains("Python"), "`mvx {command}` says: {text}");
    }
    Ok(())
}

fn as_configuration(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("profiles.toml", sandbox.bare(MVX).arg("profiles").output()?)?;
    let mode = Place::Shm.mode().with(&["--no-profiles", "--config", "profiles.toml"]);
    status(sandbox, mode.clone(), PYTHON, 0)?;
    status(sandbox, mode, PERL, 123)?;
    ensure!(!sandbox.bare(MVX).args(["profiles", "ls"]).output()?.contains("[program"), "ls has a profile");
    ensure!(
        sandbox.bare(MVX).args(["profiles", "postgres"]).output()?.contains("pg_wal"),
        "a name alone is not enough"
    );
    sandbox.bare(MVX).args(["profiles", "no-such-program"]).run()?.expect(Status::Exited(127))
}
