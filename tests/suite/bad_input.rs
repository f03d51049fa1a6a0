//! Checks that what mvx cannot run or cannot monitor gets a reason and the right status, and never runs unchecked.

use crate::Suite;
use crate::harness::{MVX, Mode, Place, Sandbox, Status, repository};
use anyhow::{Result, ensure};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

/// This program leaves a file behind if it runs.
const MARKER: &str = "tests/fixtures/leave_mark.c";

/// Makes a bad program, and returns its path.
type Make = fn(&Sandbox) -> Result<String>;

pub fn register(suite: &mut Suite) {
    let programs: [(&str, Make, i32, &str); 5] = [
        ("missing", |sandbox| Ok(sandbox.aside("absent")), 127, "absent"),
        ("missing_on_path", |_| Ok("absent-from-the-path".into()), 127, "absent-from-the-path"),
        ("not_executable", |sandbox| with_mode(sandbox, 0o644), 126, "program"),
        ("directory", |sandbox| Ok(sandbox.aside("work")), 126, "work"),
        ("foreign", foreign, 125, "arch"),
    ];
    for (name, make, status, reason) in programs {
        suite.add("bad_input", name, move |sandbox, place| {
            expect_refusal(sandbox, &place.mode(), &make(sandbox)?, status, reason)
        });
    }
    suite.add("bad_input", "foreign_child", |sandbox, place| {
        child_fails_its_exec(sandbox, place, &foreign(sandbox)?, "arch")
    });
    suite.add_all("bad_input", &[("static_variant", static_variant), ("usage", usage)]);
}

fn linked_statically(sandbox: &Sandbox) -> Result<String> {
    sandbox.compile(MARKER, "program", &["-static"])
}

fn with_mode(sandbox: &Sandbox, mode: u32) -> Result<String> {
    let program = sandbox.compile(MARKER, "program", &["-pie"])?;
    fs::set_permissions(&program, Permissions::from_mode(mode))?;
    Ok(program)
}

fn foreign(sandbox: &Sandbox) -> Result<String> {
    let compiler = if cfg!(target_arch = "aarch64") { "x86_64-linux-gnu-gcc" } else { "aarch64-linux-gnu-gcc" };
    let program = sandbox.aside("program");
    sandbox.bare(compiler).arg(repository(MARKER)).args(["-o", &program]).output()?;
    Ok(program)
}

fn expect_refusal(sandbox: &Sandbox, mode: &Mode, program: &str, status: i32, reason: &str) -> Result<()> {
    let outcome = sandbox.under(mode, program).run()?;
    outcome.expect(Status::Exited(status))?;
    outcome.expect_message(&["mvx:", reason])?;
    ensure!(outcome.stderr.lines().count() == 1 && outcome.stdout.is_empty(), "expected one line, on stderr");
    expect_no_mark(sandbox)
}

fn expect_no_mark(sandbox: &Sandbox) -> Result<()> {
    ensure!(!sandbox.work().join("mark").exists(), "the program ran");
    Ok(())
}

fn child_fails_its_exec(sandbox: &Sandbox, place: Place, child: &str, reason: &str) -> Result<()> {
    let outcome = sandbox.under(&place.mode(), "dash").args(["-c", r#""$0" || echo refused"#, child]).run()?;
    outcome.expect(Status::Exited(0))?;
    ensure!(outcome.stdout == "refused\n", "the exec did not fail");
    outcome.expect_message(&["mvx:", child, reason])?;
    expect_no_mark(sandbox)
}

fn static_variant(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mode = place.mode().with(&["--variant", &linked_statically(sandbox)?]);
    expect_refusal(sandbox, &mode, &sandbox.fixture("leave_mark")?, 125, "static")
}

fn usage(sandbox: &Sandbox, place: Place) -> Result<()> {
    let program = sandbox.fixture("leave_mark")?;
    let mistakes: [&[&str]; 6] = [
        &["--no-such-option"],
        &["--variants", "0"],
        &["--policy", "lax"],
        &["--timeout", "soon"],
        &["--threads", "some"],
        &["--layout", "any"],
    ];
    for options in mistakes {
        let outcome = sandbox.under(&place.mode().with(options), &program).run()?;
        outcome.expect(Status::Exited(125))?;
        outcome.expect_message(&options[..1])?;
    }
    sandbox.bare(MVX).arg("exec").run()?.expect(Status::Exited(125))?;
    expect_no_mark(sandbox)
}
