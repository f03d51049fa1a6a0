//! The guards around the monitor itself: each case fails if its guard is taken away.

mod confinement;
mod leaks;

use crate::Suite;
use crate::divergence::DIVERGED;
use crate::harness::{Job, Launch, Mode, Place, Sandbox, Status};
use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;
use serde_json::Value;
use std::ops::Range;

/// Cases of `tests/guarded/FILE.c` that check for themselves that their attempts fail, and then print `held`.
const HOLDING: &[(&str, &[&str])] = &[
    ("routes", &["second_libc", "other_conventions", "vsyscall", "counter", "backstop_stays", "forged_return"]),
    ("memory", &["calls_keep_out", "input_keeps_out", "memory_file", "chosen_code"]),
];

/// Cases of `tests/guarded/routes.c` that make the variants differ behind the shim's back.
const DIFFERING: &[&str] = &["differ_in_generated_code", "differ_in_second_libc", "differ_after_tampering"];

/// Calls that a hijacked leader makes from the shim's own instruction.
const GATED: &[&str] = &["execve", "setuid", "clone"];

pub fn register(suite: &mut Suite) -> Result<()> {
    for (file, cases) in HOLDING {
        for case in *cases {
            suite.add_once(&format!("guards::{case}"), move |sandbox| holds(sandbox, file, case));
        }
    }
    for case in DIFFERING {
        suite.add_once(&format!("guards::{case}"), move |sandbox| differs(sandbox, case));
    }
    for call in GATED {
        suite.add("guards", &format!("gate_{call}"), move |sandbox, place| gate(sandbox, place, call));
    }
    suite.add_all(
        "guards",
        &[
            ("gate_wants_the_same_call", gate_wants_the_same_call),
            ("leader_cannot_trace", |sandbox, place| hijacked(sandbox, place, "trace", true)),
            ("follower_is_sandboxed", |sandbox, place| hijacked(sandbox, place, "escape", false)),
            ("follower_cannot_write_the_log", |sandbox, place| hijacked(sandbox, place, "unseal", false)),
            ("corrupt_log", corrupt_log),
            ("corrupt_cursor", corrupt_cursor),
            ("crash_stops_a_blocked_leader", |sandbox, place| crash(sandbox, place, "crash_while_blocked")),
            ("crash_stops_a_spinning_leader", |sandbox, place| crash(sandbox, place, "crash_while_spinning")),
            ("disjoint_code", disjoint_code),
        ],
    );
    confinement::register(suite);
    leaks::register(suite);
    suite.add_once("guards::direct_access", direct_access);
    suite.add_once("guards::code_near_the_heap", code_near_the_heap);
    suite.add_once("guards::executable_stack", executable_stack);
    suite.add_once("guards::compared_copy_runs", compared_copy_runs);
    suite.add_once("guards::before_the_shim", before_the_shim);
    suite.add_once("guards::exec_allow_list", exec_allow_list);
    suite.add_once("guards::fixed_program", fixed_program);
    suite.add_once("guards::missing_feature", missing_feature);
    suite.add_once("guards::ordinary_user", ordinary_user);
    Ok(())
}

fn build(sandbox: &Sandbox, file: &str, name: &str, flags: &[&str]) -> Result<String> {
    sandbox.compile(&format!("tests/guarded/{file}.c"), name, &[&["-pie"], flags].concat())
}

/// The other process of `job` that runs the program called `name`.
fn follower_of(job: &Job, leader: Pid, name: &str) -> Result<Pid> {
    let is_named =
        |pid: &Pid| std::fs::read_to_string(format!("/proc/{pid}/comm")).is_ok_and(|it| it.trim().ends_with(name));
    job.processes()
        .into_iter()
        .map(|process| process.pid)
        .find(|pid| *pid != leader && is_named(pid))
        .context("no follower")
}

fn expect_held(launch: Launch) -> Result<()> {
    let outcome = launch.run()?;
    outcome.expect(Status::Exited(0))?;
    ensure!(outcome.stdout == "held\n", "the program printed {:?}", outcome.stdout);
    Ok(())
}

fn holds(sandbox: &Sandbox, file: &str, case: &str) -> Result<()> {
    expect_held(sandbox.under(&Place::Shm.mode(), &build(sandbox, file, "program", &[])?).arg(case))
}

/// On a processor without protection keys the program tries nothing, and the report has to say what is missing.
fn direct_access(sandbox: &Sandbox) -> Result<()> {
    let program = build(sandbox, "memory", "program", &[])?;
    expect_held(sandbox.under(&sandbox.reporting(Place::Shm.mode()), &program).arg("direct_access"))?;
    let has_keys = std::fs::read_to_string("/proc/cpuinfo")?.contains(" ospke");
    ensure!(missing_of(sandbox)?.contains("protection keys") != has_keys, "the report is wrong about protection keys");
    Ok(())
}

fn code_near_the_heap(sandbox: &Sandbox) -> Result<()> {
    let mode = Place::Shm.mode().with(&["--layout", "independent"]);
    expect_held(sandbox.under(&mode, &build(sandbox, "memory", "program", &[])?).arg("code_near_the_heap"))
}

fn executable_stack(sandbox: &Sandbox) -> Result<()> {
    let library = sandbox.compile("tests/fixtures/crash.c", "stack.so", &["-shared", "-fPIC", "-Wl,-z,execstack"])?;
    std::fs::copy(library, sandbox.work().join("stack.so"))?;
    holds(sandbox, "memory", "executable_stack")
}

fn differs(sandbox: &Sandbox, case: &str) -> Result<()> {
    let outcome = sandbox.under(&Place::Shm.mode(), &build(sandbox, "routes", "program", &[])?).arg(case).run()?;
    outcome.expect(DIVERGED)?;
    ensure!(outcome.stdout.is_empty(), "the program printed {:?}", outcome.stdout);
    Ok(())
}

/// A run of `tests/guarded/hijack.c` in which the leader, or else the follower, misbehaves.
fn with_rogue(sandbox: &Sandbox, mode: Mode, case: &str, rogue_leads: bool) -> Result<Launch> {
    let mut builds =
        [build(sandbox, "hijack", "rogue", &["-DROGUE=1"])?, build(sandbox, "hijack", "honest", &["-DROGUE=0"])?];
    builds.rotate_left(usize::from(!rogue_leads));
    let mode = sandbox.reporting(mode).with(&["--variant", &builds[1]]);
    Ok(sandbox.under(&mode, &builds[0]).arg(case))
}

fn expect_divergence(sandbox: &Sandbox, launch: Launch) -> Result<Value> {
    launch.run()?.expect(DIVERGED)?;
    ensure!(!sandbox.work().join("mark").exists(), "the hijacked variant had its effect");
    Ok(sandbox.report()?["divergences"][0].take())
}

fn gate(sandbox: &Sandbox, place: Place, call: &str) -> Result<()> {
    let found = expect_divergence(sandbox, with_rogue(sandbox, place.mode(), &format!("raw_{call}"), true)?)?;
    ensure!(found["syscall"] == call && found["summary"].to_string().contains("kernel"), "{found:#}");
    Ok(())
}

/// The follower consents to one id, and the leader, looking as if it were in that call, asks for another.
fn gate_wants_the_same_call(sandbox: &Sandbox, place: Place) -> Result<()> {
    let launch = with_rogue(sandbox, place.mode().with(&["--timeout", "1s"]), "other_id", true)?;
    expect_divergence(sandbox, launch).map(drop)
}

fn hijacked(sandbox: &Sandbox, place: Place, case: &str, rogue_leads: bool) -> Result<()> {
    // Root's leader gets its domain only under this policy.
    expect_held(with_rogue(sandbox, place.mode().with(&["--policy", "strict"]), case, rogue_leads)?)?;
    ensure!(!sandbox.work().join("mark").exists(), "the hijacked variant had its effect");
    Ok(())
}

/// Another thread of the leader changes a path between its comparison and the call.
fn compared_copy_runs(sandbox: &Sandbox) -> Result<()> {
    expect_held(with_rogue(sandbox, Place::Shm.mode().with(&["--threads", "parallel"]), "race", true)?)?;
    let exists = |name| sandbox.work().join(name).exists();
    ensure!(exists("swapped") && !exists("mark"), "the changed path was used");
    Ok(())
}

fn corrupt_log(sandbox: &Sandbox, place: Place) -> Result<()> {
    expect_divergence(sandbox, with_rogue(sandbox, place.mode().with(&["--timeout", "2s"]), "scribble", true)?)
        .map(drop)
}

fn corrupt_cursor(sandbox: &Sandbox, place: Place) -> Result<()> {
    expect_divergence(sandbox, with_rogue(sandbox, place.mode().with(&["--timeout", "2s"]), "scribble", false)?)
        .map(drop)
}

/// The timeout is longer than the harness waits, so only the crash can have ended the run.
fn crash(sandbox: &Sandbox, place: Place, case: &str) -> Result<()> {
    let found = expect_divergence(sandbox, with_rogue(sandbox, place.mode().with(&["--timeout", "1h"]), case, false)?)?;
    ensure!(found["kind"] == "crash", "{found:#}");
    Ok(())
}

fn code_of(pid: Pid) -> Result<Vec<Range<u64>>> {
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps"))?;
    let lines = maps
        .lines()
        .filter(|line| line.split(' ').nth(1).is_some_and(|it| it.contains('x')) && !line.ends_with("[vsyscall]"));
    let range = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
    };
    lines.map(|line| range(line).context("a line of the map has no range")).collect()
}

/// With randomization off, after an exec, with a late library and generated code. Libraries lie further apart
/// than randomization could put them, so luck cannot have done it.
fn disjoint_code(sandbox: &Sandbox, place: Place) -> Result<()> {
    let program = build(sandbox, "routes", "with-late-code", &[])?;
    let mode = place.mode().with(&["-n", "3", "--layout", "same-data"]);
    let job =
        sandbox.bare("setarch").arg("-R").args(mode.prefix()).args(["env", &program, "wait_with_code"]).spawn()?;
    job.wait_until("the variants to load everything", || Ok(sandbox.work().join("ready").exists()))?;
    let runs_program =
        |pid: &_| std::fs::read_to_string(format!("/proc/{pid}/maps")).is_ok_and(|maps| maps.contains(&program));
    let variants: Vec<_> = job.processes().into_iter().map(|process| process.pid).filter(runs_program).collect();
    ensure!(variants.len() == 3, "{} variants were found", variants.len());
    let code = variants.into_iter().map(code_of).collect::<Result<Vec<_>>>()?;
    for (index, own) in code.iter().enumerate() {
        ensure!(own.len() >= 6, "too little code: {own:x?}");
        for (left, right) in own.iter().flat_map(|left| code[..index].iter().flatten().map(move |right| (left, right)))
        {
            let is_program = left.start < 0x6000 << 32 && right.start < 0x6000 << 32;
            let apart = if is_program { left.end - left.start } else { 1 << 37 };
            ensure!(left.start.abs_diff(right.start) > apart, "{left:x?} and {right:x?} are close");
        }
    }
    Ok(())
}

/// A resolver, and a library that asks to be started first, run before the shim can check anything.
fn before_the_shim(sandbox: &Sandbox) -> Result<()> {
    let library =
        sandbox.compile("tests/guarded/early.c", "early.so", &["-DLIBRARY", "-shared", "-fPIC", "-Wl,-z,initfirst"])?;
    let program = sandbox.compile("tests/guarded/early.c", "program", &["-pie", "-Wl,--no-as-needed", &library])?;
    ensure!(sandbox.bare(&program).output()?.matches("early").count() == 2, "the bare program makes no early calls");
    expect_held(sandbox.under(&Place::Shm.mode(), &program))
}

fn exec_allow_list(sandbox: &Sandbox) -> Result<()> {
    let mode = Place::Shm.mode().with(&["--exec-allow", "/bin/echo"]);
    let outcome = sandbox.under(&mode, "sh").args(["-c", "/bin/echo allowed; touch mark; echo $?"]).run()?;
    outcome.expect(Status::Exited(0))?;
    outcome.expect_message(&["touch", "allow-list"])?;
    ensure!(outcome.stdout == "allowed\n126\n" && !sandbox.work().join("mark").exists(), "{:?}", outcome.stdout);
    // With every follower's consent to an exec, the kernel still keeps a hijacked leader to the list.
    let program = build(sandbox, "hijack", "rogue", &["-DROGUE=1"])?;
    expect_held(sandbox.under(&mode.with(&["-n", "1"]), &program).arg("unlisted"))
}

fn missing_of(sandbox: &Sandbox) -> Result<String> {
    let report = sandbox.report()?;
    Ok(report["variants"].as_array().context("no variants")?.iter().map(|it| it["missing"].to_string()).collect())
}

fn fixed_program(sandbox: &Sandbox) -> Result<()> {
    let fixed = |name| sandbox.compile("tests/guarded/routes.c", name, &["-no-pie"]);
    let (program, other) = (fixed("program")?, fixed("other")?);
    expect_held(sandbox.under(&sandbox.reporting(Place::Shm.mode()), &program).arg("counter"))?;
    ensure!(missing_of(sandbox)?.contains("not PIE"), "the report does not say so");
    let strict = Place::Shm.mode().with(&["--policy", "strict"]);
    let refused = sandbox.under(&strict, &program).arg("counter").run()?;
    refused.expect(Status::Exited(125))?;
    refused.expect_message(&["strict", "PIE"])?;
    sandbox.under(&strict, "env").args([&program, "counter"]).run()?.expect(Status::Exited(126))?;
    expect_held(sandbox.under(&strict.with(&["--variant", &other]), &program).arg("counter"))
}

/// `tests/guarded/without.c` makes the kernel look as if it had no Landlock.
fn missing_feature(sandbox: &Sandbox) -> Result<()> {
    let without = build(sandbox, "without", "without", &[])?;
    let run = |mode: Mode| sandbox.bare(&without).args(sandbox.reporting(mode).prefix()).arg("true").run();
    run(Place::Shm.mode())?.expect(Status::Exited(0))?;
    ensure!(missing_of(sandbox)?.matches("Landlock").count() == 2, "the report does not say so");
    let refused = run(Place::Shm.mode().with(&["--policy", "strict"]))?;
    refused.expect(Status::Exited(125))?;
    refused.expect_message(&["strict", "Landlock"])
}

fn ordinary_user(sandbox: &Sandbox) -> Result<()> {
    let (mvx, launch) = (sandbox.aside("mvx"), sandbox.bare("env"));
    std::fs::copy(crate::harness::MVX, &mvx)?;
    std::fs::set_permissions(sandbox.work(), std::os::unix::fs::PermissionsExt::from_mode(0o777))?;
    let user: &[&str] = if nix::unistd::geteuid().is_root() {
        &["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    } else {
        &[]
    };
    let (rogue, honest) =
        (build(sandbox, "hijack", "rogue", &["-DROGUE=1"])?, build(sandbox, "hijack", "honest", &["-DROGUE=0"])?);
    let exec = [&mvx, "exec", "--policy", "strict", "--variant", &honest, "--", &rogue];
    expect_held(sandbox.bare("env").args(user).args(exec).arg("trace"))?;
    launch.args(user).args(exec).arg("raw_execve").run()?.expect(DIVERGED)?;
    ensure!(!sandbox.work().join("mark").exists(), "the hijacked leader had its effect");
    Ok(())
}
