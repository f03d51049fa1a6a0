//! Programs that gain privileges at their exec.

use super::{DYNAMIC, MUSL, STATIC, attacks};
use crate::Suite;
use crate::harness::{Launch, MVX, Place, Sandbox, Status, require_root};
use crate::programs::same_as_bare;
use anyhow::{Result, ensure};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

const AS_NOBODY: [&str; 4] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];

pub fn register(suite: &mut Suite) {
    suite.add_all(
        "linking",
        &[
            ("setuid_gives_privileges", gives_privileges),
            ("file_capabilities", capabilities),
            ("attacks_on_setuid", attacks_on_setuid),
            ("setuid_needs_root", needs_root),
            ("setuid_ignores_the_environment", ignores_the_environment),
            ("setuid_gets_a_new_log", new_log),
            ("setuid_gets_only_the_real_shim", only_the_real_shim),
        ],
    );
}

fn setuid(sandbox: &Sandbox, kind: super::Kind) -> Result<String> {
    require_root()?;
    let program = kind.subject(sandbox)?;
    fs::set_permissions(&program, Permissions::from_mode(0o4755))?;
    fs::set_permissions(sandbox.work(), Permissions::from_mode(0o777))?;
    Ok(program)
}

fn as_nobody(sandbox: &Sandbox, place: Place) -> Launch {
    sandbox.under(&place.mode(), "env").args(AS_NOBODY)
}

fn gives_privileges(sandbox: &Sandbox, place: Place) -> Result<()> {
    let [one, two, three] = [setuid(sandbox, DYNAMIC)?, setuid(sandbox, STATIC)?, setuid(sandbox, MUSL)?];
    let output =
        as_nobody(sandbox, place).args([&one, "exec", &two, "exec", &three, "exec", "/usr/bin/id", "-u"]).output()?;
    ensure!(output == "65534 0\n".repeat(3) + "0\n", "the ids were {output:?}");
    Ok(())
}

fn capabilities(sandbox: &Sandbox, place: Place) -> Result<()> {
    require_root()?;
    let program = sandbox.aside("grep");
    sandbox.bare("sh").args(["-c", r#"cp /bin/grep "$0" && setcap cap_net_raw=ep "$0""#, &program]).output()?;
    same_as_bare(sandbox, &place.mode(), 0, |mode| {
        sandbox.under(mode, "env").args(AS_NOBODY).args([&program, "CapEff:.*2000", "/proc/self/status"])
    })
}

fn attacks_on_setuid(sandbox: &Sandbox, place: Place) -> Result<()> {
    attacks(sandbox, place, &[&AS_NOBODY[..], &[&setuid(sandbox, DYNAMIC)?]].concat(), true)
}

fn needs_root(sandbox: &Sandbox, place: Place) -> Result<()> {
    let (program, mvx, mode) = (setuid(sandbox, DYNAMIC)?, sandbox.aside("mvx"), place.mode());
    // That user may be unable to reach the place where it was built.
    sandbox.bare("cp").args([MVX, &mvx]).output()?;
    let launch = || sandbox.bare("env").args(AS_NOBODY).arg(&mvx).args(&mode.prefix()[1..]);
    for (outcome, status) in
        [(launch().args([&program, "exec"]).run()?, 125), (launch().args(["env", &program, "exec"]).run()?, 126)]
    {
        outcome.expect(Status::Exited(status))?;
        outcome.expect_message(&["setuid", "root"])?;
        ensure!(outcome.stdout.is_empty(), "the program ran");
    }
    Ok(())
}

fn ignores_the_environment(sandbox: &Sandbox, place: Place) -> Result<()> {
    let program = setuid(sandbox, DYNAMIC)?;
    let library = sandbox.compile("tests/programs/late_dlopen.c", "plugin.so", &crate::programs::PLUGIN_FLAGS)?;
    let variables = [
        format!("LD_PRELOAD={library}"),
        format!("LD_AUDIT={library}"),
        "MVX_SHIM_DESCRIPTORS=0,1,2,-1,-1,0".into(),
        "MVX_WRAPPED_DESCRIPTORS=0,1,2,-1,-1,0".into(),
    ];
    let output = as_nobody(sandbox, place).arg("env").args(variables).args([&program, "exec"]).output()?;
    ensure!(output == "65534 0\n", "the program printed {output:?}");
    Ok(())
}

fn intruder(sandbox: &Sandbox) -> Result<String> {
    sandbox.compile("tests/suite/linking/intruder.c", "intruder", &["-pie"])
}

fn new_log(sandbox: &Sandbox, place: Place) -> Result<()> {
    let program = setuid(sandbox, DYNAMIC)?;
    let mut job = as_nobody(sandbox, place).args([&intruder(sandbox)?, "wait", &program, "follow_pointer"]).spawn()?;
    job.wait_for_output("\n")?;
    let maps = format!("/proc/{}/maps", job.stdout().trim());
    let logs = || {
        let text = fs::read_to_string(&maps)?;
        let shared = text.lines().filter(|line| ["mvx-log", "mvx-cursor"].iter().any(|name| line.contains(name)));
        anyhow::Ok(Vec::from_iter(shared.filter_map(|line| Some(line.split_whitespace().nth(4)?.to_owned()))))
    };
    let before = logs()?;
    job.send("\n")?;
    job.wait_for_output("ready")?;
    let after = logs()?;
    ensure!(
        !after.is_empty() && after.iter().all(|inode| !before.contains(inode)),
        "it had {before:?}, and has {after:?}"
    );
    Ok(())
}

fn only_the_real_shim(sandbox: &Sandbox, place: Place) -> Result<()> {
    let (program, intruder) = (setuid(sandbox, DYNAMIC)?, intruder(sandbox)?);
    // The intruder has to win a race.
    for _ in 0..100 {
        let outcome = as_nobody(sandbox, place).args([&intruder, "swap_image", &program, "exec"]).run()?;
        if outcome.stderr.contains("descriptors are not those of the shim") {
            ensure!(outcome.stdout.is_empty(), "the program ran");
            return Ok(());
        }
    }
    anyhow::bail!("the core never refused the descriptor")
}
