//! Every variant is as confined as the program has made itself.

use super::{expect_held, with_rogue};
use crate::Suite;
use crate::harness::{Mode, Place, Sandbox, Status, procfs, require_root};
use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;
use std::fs;
use std::os::unix::fs::MetadataExt;

pub fn register(suite: &mut Suite) {
    suite.add("guards", "follower_repeats_confinement", |sandbox, place| follower_repeats(sandbox, place.mode()));
    suite.add_once("guards::successor_repeats_confinement", |sandbox| {
        follower_repeats(sandbox, Place::Shm.mode().with(&["--rotate-leader", "1h"]))
    });
    for case in ["under_own_filter", "under_own_rules", "under_own_root"] {
        for (role, rogue_leads) in [("leader", true), ("follower", false)] {
            suite.add("guards", &format!("{role}_{case}"), move |sandbox, place| {
                require_root()?;
                expect_held(with_rogue(sandbox, place.mode(), case, rogue_leads)?)?;
                ensure!(!sandbox.work().join("mark").exists(), "the hijacked variant had its effect");
                Ok(())
            });
        }
    }
    // With no randomization a follower is started through its loader, by paths.
    for (name, wrapper) in [("exec_in_chroot", &["env"][..]), ("exec_in_chroot_by_loader", &["setarch", "-R"])] {
        suite.add("guards", name, move |sandbox, place| {
            require_root()?;
            const COPY: &str = "mkdir jail && cp --parents /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*') jail";
            sandbox.bare("sh").args(["-c", COPY]).output()?;
            let launch = sandbox.bare("env").args(wrapper).args(place.mode().prefix());
            expect_held(launch.args(["chroot", "--userspec=65534:65534", "jail", "/bin/sh", "-c", "sh -c 'echo held'"]))
        });
    }
}

/// What the kernel says of the powers and the scheduling of each thread.
fn confinement_of(pid: Pid) -> Result<Vec<String>> {
    const FIELDS: [&str; 8] =
        ["Uid:", "Gid:", "Groups:", "Cap", "NoNewPrivs:", "Cpus_allowed:", "VmLck:", "Seccomp_filters:"];
    let root = fs::read_link(format!("/proc/{pid}/root"))?;
    // The files of a process that is not dumpable belong to root.
    let mut facts = vec![format!("{root:?}, owner {}", fs::metadata(format!("/proc/{pid}/status"))?.uid())];
    for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
        let thread = thread?;
        let status = fs::read_to_string(thread.path().join("status"))?;
        facts.extend(status.lines().filter(|line| FIELDS.iter().any(|it| line.starts_with(it))).map(String::from));
        let stat = procfs::stat(Pid::from_raw(thread.file_name().to_string_lossy().parse()?)).context("no thread")?;
        facts.push(format!("nice {}, policy {}", stat[16], stat[38]));
    }
    Ok(facts)
}

fn follower_repeats(sandbox: &Sandbox, mode: Mode) -> Result<()> {
    require_root()?;
    let mut job = sandbox.under(&mode, &sandbox.compile("tests/guarded/confined.c", "confined", &["-pie"])?).spawn()?;
    job.wait_until("the program's id", || Ok(job.stderr().ends_with('\n')))?;
    let leader = Pid::from_raw(job.stderr().trim().parse()?);
    let (leaders, followers) =
        (confinement_of(leader)?, confinement_of(super::follower_of(&job, leader, "confined")?)?);
    ensure!(leaders.contains(&"Uid:\t8\t9\t10\t10".into()), "the leader has {leaders:#?}");
    ensure!(followers == leaders, "the leader has {leaders:#?}, and the follower {followers:#?}");
    job.close_input();
    job.wait()?.expect(Status::Exited(0))
}
