//! The commands of mvx's own units, under the restrictions that `DynamicUser=` implies.

use super::{NONE, Test, bind, build, make_read_only};
use crate::divergence::DIVERGED;
use crate::harness::{Launch, MVX, Sandbox, repository};
use anyhow::{Context, Result, ensure};
use nix::mount::{MsFlags, mount};
use serde_json::Value;
use std::fs;
use std::os::unix::fs::chown;

pub const TESTS: &[(&str, Test)] = &[("service", service), ("follower", follower)];

/// The first that systemd hands out. It has no entry in `/etc/passwd`.
const USER: u32 = 61184;
/// Forks, execs, changes its directory, and loads a library late.
const SCRIPT: &str = "cd /usr && perl -MPOSIX -e 'print floor 7.5' | cat";

/// Leaves only the instance's directories and the sandbox writable.
fn protect_system(sandbox: &Sandbox) -> Result<()> {
    mount(Some("none"), "/var", Some("tmpfs"), MsFlags::empty(), NONE)?;
    for directory in ["/var/log/mvx/site", "/var/lib/mvx/site"] {
        fs::create_dir_all(directory)?;
        chown(directory, Some(USER), Some(USER))?;
    }
    // The user may be unable to reach the place where it was built.
    fs::write(sandbox.aside("mvx"), "")?;
    bind(MVX, sandbox.aside("mvx"))?;
    bind(sandbox.aside(""), sandbox.aside(""))?;
    sandbox.write("script", SCRIPT)?;
    make_read_only("/")
}

/// `variables` are those of the unit's `EnvironmentFile=`.
fn start(sandbox: &Sandbox, refusing: &str, unit: &str, variables: &[&str]) -> Result<Launch> {
    let unit = fs::read_to_string(repository("packaging/systemd").join(unit))?;
    let unit = unit.replace("/usr/bin/mvx", &sandbox.aside("mvx")).replace("%d", &sandbox.aside("work"));
    let unit = unit.replace("%i", "site").replace("%S", "/var/lib");
    let setting = |name: &str| unit.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    ensure!(setting("DynamicUser") == Some("yes"), "the unit has no dynamic user");
    let user = [format!("--reuid={USER}"), format!("--regid={USER}"), "--clear-groups".into()];
    let launch = sandbox.bare("setpriv").args(user).args([refusing, "openat2", "env", "-C"]);
    let launch = launch.arg(setting("WorkingDirectory").unwrap_or("/"));
    let launch = launch.args(setting("Environment").unwrap_or_default().split_whitespace()).args(variables);
    Ok(launch.args(["sh", "-c", &format!("exec {}", setting("ExecStart").context("no ExecStart=")?)]))
}

fn service(sandbox: &Sandbox) -> Result<()> {
    let (refusing, leaking) = (build(sandbox, "refusing", &[])?, sandbox.fixture("print_address")?);
    protect_system(sandbox)?;
    let start = |command: &str| start(sandbox, &refusing, "mvx@.service", &[&format!("COMMAND={command}")]);
    let output = start(&format!("sh {}", sandbox.aside("work/script")))?.output()?;
    ensure!(output == "7", "the program printed {output:?}");
    start(&format!("{leaking} heap"))?.run()?.expect(DIVERGED)?;
    let report: Value = serde_json::from_slice(&fs::read("/var/log/mvx/site/report.json")?)?;
    ensure!(report["outcome"] == "diverged", "{report:#}");
    ensure!(fs::read_to_string("/var/log/mvx/site/log")?.contains("diverged"), "the log lacks the divergence");
    Ok(())
}

fn follower(sandbox: &Sandbox) -> Result<()> {
    let refusing = build(sandbox, "refusing", &[])?;
    sandbox.bare(MVX).args(["keygen", "key"]).output()?;
    chown(sandbox.work().join("key"), Some(USER), None)?;
    protect_system(sandbox)?;
    let daemon = start(sandbox, &refusing, "mvx-follow.service", &["LISTEN=127.0.0.1:0", "ALLOW=/usr/bin"])?.spawn()?;
    let address = || Some(daemon.stderr().split_once("listening on ")?.1.split_once(' ')?.0.to_owned());
    daemon.wait_until("the daemon to listen", || Ok(address().is_some()))?;
    let options = ["exec", "--follower", &address().context("no address")?, "--key", "key"];
    let output = sandbox.bare(MVX).args(options).args(["--", "sh", "script"]).output()?;
    ensure!(output == "7", "the program printed {output:?}");
    Ok(())
}
