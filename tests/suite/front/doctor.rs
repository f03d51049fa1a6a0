//! `mvx doctor`.

use super::{FAILED, Test};
use crate::harness::{MVX, Sandbox, Status};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

pub const TESTS: &[(&str, Test)] = &[("host", host), ("programs", programs), ("colour", colour)];

fn finding<'a>(findings: &'a Value, name: &str) -> Result<&'a Value> {
    let found = findings.as_array().into_iter().flatten().find(|finding| finding["name"] == name);
    found.with_context(|| format!("nothing about {name}: {findings:#}"))
}

fn host(sandbox: &Sandbox) -> Result<()> {
    let emulator = format!("qemu-{}", std::env::consts::ARCH);
    for (runner, level) in [("env", "ok"), (&emulator, "warning")] {
        let findings: Value = serde_json::from_str(&sandbox.bare(runner).args([MVX, "doctor", "--json"]).output()?)?;
        for name in ["architecture", "Syscall User Dispatch", "seccomp notification"] {
            let finding = finding(&findings["host"], name)?;
            ensure!(finding["level"] == level && finding["fix"].is_null() == (level == "ok"), "{runner}: {finding}");
        }
    }
    Ok(())
}

fn programs(sandbox: &Sandbox) -> Result<()> {
    let build = |name, flag| sandbox.compile("tests/fixtures/leave_mark.c", name, &[flag]);
    let (plain, fixed, setuid) = (build("plain", "-pie")?, build("fixed", "-no-pie")?, build("setuid", "-pie")?);
    fs::set_permissions(&setuid, Permissions::from_mode(0o4755))?;
    let executable = |name, contents: &[u8]| {
        fs::write(sandbox.aside(name), contents)?;
        fs::set_permissions(sandbox.aside(name), Permissions::from_mode(0o755))?;
        anyhow::Ok(sandbox.aside(name))
    };
    let image = fs::read(&plain)?;
    let for_machine = |machine: u8| [&image[..18], &[machine], &image[19..]].concat();
    let foreign = for_machine(if cfg!(target_arch = "aarch64") { 62 } else { 183 });
    for (program, name, level) in [
        (plain.clone(), "PIE", "ok"),
        (fixed.clone(), "PIE", "warning"),
        (executable("script", format!("#! {fixed} -x\n").as_bytes())?, "PIE", "warning"),
        (build("static", "-static")?, "linking", "note"),
        (setuid, "privileges", if nix::unistd::geteuid().is_root() { "note" } else { "error" }),
        (executable("foreign", &foreign)?, "architecture", "warning"),
        (executable("unknown", &for_machine(243))?, "architecture", "error"),
        (executable("cut", &image[..100])?, "file", "error"),
        ("perl".into(), "quirk of perl", "note"),
        ("openssl".into(), "quirk of libcrypto", "ok"),
    ] {
        let outcome = sandbox.bare(MVX).args(["doctor", "--json", &program]).run()?;
        let findings: Value = serde_json::from_str(&outcome.stdout)?;
        ensure!(finding(&findings["program"], name)?["level"] == level, "{program}: {:#}", findings["program"]);
        outcome.expect(if level == "error" { FAILED } else { Status::Exited(0) })?;
    }
    sandbox.bare(MVX).args(["doctor", "no-such-program"]).run()?.expect(Status::Exited(127))
}

fn colour(sandbox: &Sandbox) -> Result<()> {
    let has_colour = |variables: &[&str], command: &[&str]| {
        let text = sandbox.bare("env").arg("TERM=xterm").args(variables).args(command).output()?;
        ensure!(text.contains("Landlock"), "no findings: {text}");
        anyhow::Ok(text.contains('\x1b'))
    };
    let in_terminal = ["script", "-qec", &format!("{MVX} doctor"), "/dev/null"];
    ensure!(has_colour(&[], &in_terminal)?, "no colour on a terminal");
    ensure!(!has_colour(&["NO_COLOR=1"], &in_terminal)?, "colour despite NO_COLOR");
    ensure!(!has_colour(&[], &[MVX, "doctor"])?, "colour in a file");
    Ok(())
}
