//! `mvx diversity`, and `examples/diverse-builds` true to its word.

use crate::Suite;
use crate::harness::{MVX, Sandbox, Status, repository};
use anyhow::{Result, ensure};
use serde_json::Value;

pub fn register(suite: &mut Suite) {
    suite.add_once("insight::diversity::overflow", overflow);
    suite.add_once("insight::diversity::command", command);
}

fn overflow(sandbox: &Sandbox) -> Result<()> {
    let text =
        sandbox.bare("env").arg(format!("MVX={MVX}")).arg(repository("examples/diverse-builds/demo")).output()?;
    let lines: Vec<_> = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for (leader, other, attack) in
        [("gcc", "clang", "flag"), ("one-stack", "safe-stack", "flag"), ("gcc", "shuffled", "pointer")]
    {
        for expected in [
            format!("{leader} {leader} {attack} hello, admin"),
            format!("{leader} {other} honest hello, guest"),
            format!("{leader} {other} {attack} stopped: "),
        ] {
            ensure!(lines.iter().any(|line| line.starts_with(&expected)), "no {expected:?} in\n{text}");
        }
    }
    Ok(())
}

fn command(sandbox: &Sandbox) -> Result<()> {
    sandbox
        .bare("make")
        .arg("-f")
        .arg(repository("examples/diverse-builds/Makefile"))
        .args(["gcc", "shuffled"])
        .output()?;
    let diversity = |words: &[&str]| sandbox.bare(MVX).arg("diversity").args(words);
    let table = diversity(&["gcc", "gcc"]).output()?;
    ensure!(table.matches(" 0.0%").count() == 3, "{table}");

    let json: Value = serde_json::from_str(&diversity(&["--json", "gcc", "shuffled"]).output()?)?;
    let has_moved = !json["function_low_bytes"]["same"].to_string().contains("greet_admin");
    ensure!(has_moved && json["function_offsets"]["different"].as_u64() >= Some(6), "{json:#}");
    ensure!(json["struct_layouts"]["same"] == serde_json::json!(["session"]), "{json:#}");

    sandbox.bare("strip").arg("shuffled").output()?;
    let outcome = diversity(&["gcc", "shuffled"]).run()?;
    outcome.expect(Status::Exited(125))?;
    outcome.expect_message(&["shuffled", "is stripped"])
}
