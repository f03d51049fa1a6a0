//! Nothing that a leader sends makes a daemon run code from outside `--allow`.

use super::hosts::Daemon;
use super::{FAILED, add};
use crate::Suite;
use crate::harness::{MVX, Sandbox, Status};
use anyhow::{Result, ensure};
use std::fs;
use std::os::unix::fs::symlink;

pub fn register(suite: &mut Suite) {
    add(suite, "allow_first_program", first_program);
    add(suite, "allow_later_execs", later_execs);
    add(suite, "allow_loader_variables", loader_variables);
}

/// Allows the shell, `cat`, and a directory that holds only a link to `touch`.
fn narrow_daemon(sandbox: &Sandbox) -> Result<Daemon> {
    fs::create_dir(sandbox.work().join("bin"))?;
    symlink("/usr/bin/touch", sandbox.work().join("bin/link"))?;
    fs::create_dir(sandbox.work().join("bin-other"))?;
    fs::copy("/usr/bin/touch", sandbox.work().join("bin-other/cat"))?;
    Daemon::launch(sandbox, sandbox.bare(MVX), ("127.0.0.1", "tcp"), &["/bin/sh", "/bin/cat", "bin"])
}

const FORBIDDEN: [&str; 4] = ["touch", "bin/link", "bin/../bin-other/cat", "bin-other/cat"];

fn first_program(sandbox: &Sandbox) -> Result<()> {
    let daemon = narrow_daemon(sandbox)?;
    for program in FORBIDDEN {
        let outcome = sandbox.under(&daemon.mode(), program).arg("mark").run()?;
        outcome.expect(FAILED)?;
        outcome.expect_message(&["not allowed", "--allow"])?;
    }
    ensure!(!sandbox.work().join("mark").exists(), "the leader ran");
    Ok(())
}

fn later_execs(sandbox: &Sandbox) -> Result<()> {
    let daemon = narrow_daemon(sandbox)?;
    for command in FORBIDDEN.into_iter().chain(["cd bin-other; ./cat", "PATH=bin-other cat"]) {
        let script = format!("{command} $HOME/mark || echo refused | /bin/cat");
        let outcome = sandbox.under(&daemon.mode(), "sh").args(["-c", &script]).run()?;
        outcome.expect_message(&["not allowed"])?;
        ensure!(outcome.stdout == "refused\n" && !sandbox.work().join("mark").exists(), "{command} ran");
    }
    Ok(())
}

fn loader_variables(sandbox: &Sandbox) -> Result<()> {
    let daemon = narrow_daemon(sandbox)?;
    let libraries = sandbox.aside("libraries");
    fs::create_dir(&libraries)?;
    fs::copy(format!("/usr/lib/{}-linux-gnu/libc.so.6", std::env::consts::ARCH), format!("{libraries}/libc.so.6"))?;
    for variable in [format!("LD_LIBRARY_PATH={libraries}"), format!("LD_PRELOAD={libraries}/libc.so.6")] {
        let script = "echo $LD_LIBRARY_PATH$LD_PRELOAD; cat; exit";
        let mut job =
            sandbox.bare("env").arg(&variable).args(daemon.mode().prefix()).args(["sh", "-c", script]).spawn()?;
        job.send("ready\n")?;
        job.wait_for_output("ready\n")?;
        ensure!(job.stdout().contains(&libraries), "the program does not see {variable}");
        let followers = daemon.descendants();
        ensure!(followers.len() == 2, "expected a shell and its child: {followers:?}");
        for follower in followers {
            let maps = fs::read_to_string(format!("/proc/{}/maps", follower.pid))?;
            ensure!(maps.contains("libc.so.6") && !maps.contains(&libraries), "a follower obeyed {variable}");
        }
        job.close_input();
        job.wait()?.expect(Status::Exited(0))?;
        crate::harness::wait_until("the daemon to reap the run", || Ok(daemon.descendants().is_empty()))?;
    }
    Ok(())
}
