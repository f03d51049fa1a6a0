//! `LD_PRELOAD` alone.

use super::{FAILED, Test};
use crate::harness::{Launch, MVX, Sandbox, Status};
use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

pub const TESTS: &[(&str, Test)] = &[
    ("same_as_bare", same_as_bare),
    ("stops_a_leak", stops_a_leak),
    ("keeps_the_pid", keeps_the_pid),
    ("finds_the_monitor", finds_the_monitor),
    ("fails_closed", fails_closed),
];

/// Writes the shim to `lib/mvx`, and returns the variable that loads it.
fn shim_alone(sandbox: &Sandbox) -> Result<String> {
    let shim = sandbox.aside("lib/mvx/libmvx_preload.so");
    fs::create_dir_all(sandbox.aside("lib/mvx"))?;
    sandbox.bare(MVX).args(["shim", &shim]).output()?;
    Ok(format!("LD_PRELOAD={shim}"))
}

/// As `shim_alone`, with the monitor beside it.
pub fn install(sandbox: &Sandbox) -> Result<String> {
    let variable = shim_alone(sandbox)?;
    symlink(MVX, sandbox.aside("lib/mvx/mvx"))?;
    Ok(variable)
}

fn with(sandbox: &Sandbox, variables: &[&str]) -> Launch {
    sandbox.bare("env").args(variables)
}

fn same_as_bare(sandbox: &Sandbox) -> Result<()> {
    let (preload, report) = (install(sandbox)?, format!("MVX_REPORT={}", sandbox.aside("report.json")));
    sandbox.write("script", "#!/bin/sh -e\necho \"$0\" \"$@\"; cat /proc/$$/comm\n")?;
    fs::set_permissions(sandbox.work().join("script"), Permissions::from_mode(0o755))?;
    let renamed = "exec { '/bin/sh' } '-other', '-c', 'echo $0'";
    let run = |variables: &[&str], command: &[&str]| {
        with(sandbox, &[&report, "MVX_VARIANTS=3", "MVX_POLICY="]).args(variables).args(command).output()
    };
    for command in [
        &["env"][..],
        &["./script", "", "--help", "./script"],
        &["sh", "-c", "cat /proc/$$/comm; echo /proc/self/fd/[0-9]"],
    ] {
        let (bare, monitored) = (run(&[], command)?, run(&[&preload], command)?);
        ensure!(bare == monitored, "bare {bare:?}, monitored {monitored:?}");
        ensure!(sandbox.expect_agreement("exited")?["variants"][2].is_object(), "MVX_VARIANTS was not obeyed");
    }
    let name = run(&[], &["perl", "-e", &format!("$ENV{{LD_PRELOAD}} = '{}'; {renamed}", &preload[11..])])?;
    ensure!(name == "-other\n", "argv[0] became {name:?}");
    let others =
        run(&[&format!("{preload} libm.so.6")], &["sh", "-c", "echo $LD_PRELOAD; grep -l libm.so /proc/self/maps"])?;
    ensure!(others == "libm.so.6\n/proc/self/maps\n", "another preload was lost: {others:?}");
    Ok(())
}

fn stops_a_leak(sandbox: &Sandbox) -> Result<()> {
    let outcome = with(sandbox, &[&install(sandbox)?]).args([&sandbox.fixture("print_address")?, "heap"]).run()?;
    ensure!(outcome.stdout.is_empty(), "the address left");
    outcome.expect(Status::Exited(123))
}

fn keeps_the_pid(sandbox: &Sandbox) -> Result<()> {
    let script = "trap 'exit 7' USR1; echo ready; sleep 600 & wait";
    let job = with(sandbox, &[&install(sandbox)?]).args(["sh", "-c", script]).spawn()?;
    job.wait_for_output("ready")?;
    job.signal(Signal::SIGUSR1)?;
    job.wait()?.expect(Status::Exited(7))
}

fn finds_the_monitor(sandbox: &Sandbox) -> Result<()> {
    let (preload, directory) = (shim_alone(sandbox)?, Path::new(MVX).with_file_name(""));
    let leak = sandbox.fixture("print_address")?;
    with(sandbox, &[&preload, &format!("PATH={}", directory.display())])
        .args([&leak, "heap"])
        .run()?
        .expect(Status::Exited(123))?;
    fs::create_dir(sandbox.aside("bin"))?;
    symlink(MVX, sandbox.aside("bin/mvx"))?;
    with(sandbox, &[&preload, "PATH="]).args([&leak, "heap"]).run()?.expect(Status::Exited(123))?;
    let link = sandbox.work().join("link.so");
    symlink(sandbox.aside("lib/mvx/libmvx_preload.so"), &link)?;
    let preload = format!("LD_PRELOAD={}", link.display());
    with(sandbox, &[&preload, "PATH="]).args([&leak, "heap"]).run()?.expect(Status::Exited(123))
}

fn fails_closed(sandbox: &Sandbox) -> Result<()> {
    let refuses = |variables: &[&str], words: &[&str]| {
        let outcome = with(sandbox, variables).args(["/usr/bin/touch", "mark"]).run()?;
        ensure!(!sandbox.work().join("mark").exists(), "the program ran with {variables:?}");
        outcome.expect(FAILED)?;
        outcome.expect_message(words)
    };
    symlink(MVX, sandbox.work().join("mvx"))?;
    refuses(&[&shim_alone(sandbox)?, "PATH=.:"], &["cannot start the monitor"])?;
    let preload = install(sandbox)?;
    refuses(&[&preload, "MVX_POLICY=stirct"], &["MVX_POLICY", "`strict`"])?;
    refuses(&[&preload, "MVX_CONFIG=absent.toml"], &["absent.toml"])
}
