//! Runs each scenario of `tests/services`: a real daemon or runtime, as its package starts it, with its own client.

use crate::Suite;
use crate::harness::{MVX, Mode, Place, Sandbox, Status, discover, repository, require_root};
use anyhow::{Result, ensure};
use std::time::Duration;

const DRIVER: &str = "tests/services/driver.bash";

/// Daemons in C that need no profile, and so keep all their addresses diverse.
const WITHOUT_PROFILE: [&str; 4] = ["sshd", "bind9", "exim", "varnish"];
/// These also run with three variants, one of them behind `mvx follow`.
const ON_TWO_HOSTS: [&str; 11] =
    ["go", "setuid", "busybox", "sshd", "bind9", "exim", "varnish", "postgresql", "mariadb", "node", "python"];

pub fn register(suite: &mut Suite) -> Result<()> {
    for name in discover("tests/services", ".sh")? {
        if ON_TWO_HOSTS.contains(&name.as_str()) {
            let name = name.clone();
            suite.add_once(&format!("services::follow::{name}"), move |sandbox| {
                let key = sandbox.aside("key");
                sandbox.bare(MVX).args(["keygen", &key]).output()?;
                let mode = Place::Shm.mode().with(&["--variants", "2", "--follower", "127.0.0.1:7420", "--key", &key]);
                run(sandbox, &name, &mode, &format!("FOLLOWER_KEY={key}"))
            });
        }
        suite.add_once(&format!("services::shm::{name}"), move |sandbox| {
            let options: &[&str] =
                if WITHOUT_PROFILE.contains(&name.as_str()) { &["--layout", "shifted"] } else { &[] };
            run(sandbox, &name, &Place::Shm.mode().with(options), "FOLLOWER_KEY=")
        });
    }
    for name in ["postgresql", "mariadb", "node"] {
        suite.add_once(&format!("services::trial::{name}"), move |sandbox| finds_profile(sandbox, name));
    }
    Ok(())
}

/// Each trial of the scenario adds to one file, with which the scenario must then pass.
fn finds_profile(sandbox: &Sandbox, name: &str) -> Result<()> {
    let config = sandbox.aside("found.toml");
    std::fs::write(&config, "")?;
    let mode = Place::Shm.mode().with(&["--no-profiles", "--config", &config]);
    let trial = [MVX, "trial", "--no-profiles", "--config", &config, "--write-config", &config, "--"];
    run_behind(sandbox, name, &trial, "FOLLOWER_KEY=")?;
    ensure!(std::fs::read_to_string(&config)?.contains("same-data"), "the trial found no profile");
    sandbox.reset()?;
    run(sandbox, name, &mode, "FOLLOWER_KEY=")
}

fn run(sandbox: &Sandbox, name: &str, mode: &Mode, follower: &str) -> Result<()> {
    run_behind(sandbox, name, &mode.prefix(), follower)
}

fn run_behind(sandbox: &Sandbox, name: &str, prefix: &[&str], follower: &str) -> Result<()> {
    require_root()?;
    let rustc = std::process::Command::new("rustc").args(["--print", "sysroot"]).output()?;
    ensure!(rustc.status.success(), "rustc does not say where it is");
    let rustc = format!("RUSTC={}/bin/rustc", String::from_utf8(rustc.stdout)?.trim_end());
    let unpacked = format!("VSFTPD_ROOT={}", repository("target/roots/vsftpd").display());
    let scripts = [repository(DRIVER), repository(&format!("tests/services/{name}.sh"))];
    let launch = sandbox.bare("env").args([&rustc, &unpacked, follower, "bash"]).args(scripts).args(prefix);
    launch.lasting(Duration::from_secs(240)).run()?.expect(Status::Exited(0))
}
