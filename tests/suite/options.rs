//! Checks what the options of `mvx exec` promise: policies, layouts, variants, the timeout and the report.

use crate::Suite;
use crate::divergence::{BYTE, Case, DIVERGED, PATH, READ_LENGTH};
use crate::harness::{Place, Sandbox, Status};
use crate::programs::same_as_bare;
use anyhow::{Result, ensure};
use std::collections::HashSet;

pub fn register(suite: &mut Suite) {
    register_policies(suite);
    register_layouts(suite);
    for count in [1, 2, 3] {
        suite.add("options", &format!("variants_{count}"), move |sandbox, place| variants(sandbox, place, count));
    }
    suite.add_all(
        "options",
        &[("another_build", another_build), ("blocked_leader_is_no_timeout", blocked_leader_is_no_timeout)],
    );
}

fn register_policies(suite: &mut Suite) {
    for policy in ["strict", "safe", "fast"] {
        let mode = move |place: Place| place.mode().with(&["--policy", policy]);
        let mut add = |name: &str, case: Case, may_take_effect: bool| {
            suite.add("policies", &format!("{policy}_{name}"), move |sandbox, place| {
                if !may_take_effect {
                    return case.check(sandbox, mode(place));
                }
                let mode = mode(place).with(&["--variant", &case.honest(sandbox)?]);
                sandbox.write("data", "input")?;
                sandbox.under(&mode, &case.rogue(sandbox)?).arg(case.function()).run()?.expect(DIVERGED)
            });
        };
        add("critical", PATH, false);
        add("output", BYTE, policy == "fast");
        add("input", READ_LENGTH, policy == "fast");

        suite.add("policies", &format!("{policy}_agrees"), move |sandbox, place| {
            let script = "seq 1000 > numbers; sort -r numbers | head -n 3 > top; cat top";
            let mode = sandbox.reporting(mode(place));
            same_as_bare(sandbox, &mode, 0, |mode| sandbox.under(mode, "dash").args(["-c", script]))?;
            let calls = &sandbox.expect_agreement("exited")?["calls"];
            let counted = |class: &str| calls[class].as_u64().is_some_and(|count| count > 0);
            ensure!(counted("lockstep") && counted("local") && calls["held"].is_u64(), "wrong counts: {calls}");
            ensure!(counted("async") == (policy != "strict"), "wrong count of asynchronous calls: {calls}");
            Ok(())
        });
    }
    suite.add("policies", "strict_refuses_shared_file_mapping", strict_refuses_shared_file_mapping);
}

/// A store into such a mapping would change the file unchecked.
fn strict_refuses_shared_file_mapping(sandbox: &Sandbox, place: Place) -> Result<()> {
    let program = sandbox.fixture("store_through_mapping")?;
    for (policy, expected) in [("safe", "Xriginal"), ("strict", "original")] {
        sandbox.write("data", "original")?;
        let outcome = sandbox.under(&place.mode().with(&["--policy", policy]), &program).run()?;
        ensure!(sandbox.read("data") == expected, "under {policy} the file holds {:?}", sandbox.read("data"));
        ensure!((outcome.status == Status::Exited(0)) == (policy == "safe"), "under {policy}: {:?}", outcome.status);
    }
    Ok(())
}

fn register_layouts(suite: &mut Suite) {
    for layout in ["shifted", "independent", "same-data"] {
        for region in ["code", "library", "heap", "mapping", "stack"] {
            let agrees = layout == "same-data" && !["code", "library"].contains(&region);
            let name = format!("{}_{region}", layout.replace('-', "_"));
            suite.add("layouts", &name, move |sandbox, place| print_address(sandbox, place, layout, region, agrees));
        }
    }
    suite.add("layouts", "shifted_low_bits", |sandbox, place| print_address(sandbox, place, "shifted", "low", true));
}

fn print_address(sandbox: &Sandbox, place: Place, layout: &str, region: &str, agrees: bool) -> Result<()> {
    // Leaving the default unnamed tests that it is the default.
    let options: &[&str] = if layout == "shifted" { &[] } else { &["--layout", layout] };
    let mode = sandbox.reporting(place.mode()).with(options);
    let launch = sandbox.under(&mode, &sandbox.fixture("print_address")?).arg(region);
    if !agrees {
        return Case::argument("print_address", "write", "buf").expect_stopped(sandbox, launch);
    }
    let printed = launch.output()?;
    ensure!(u64::from_str_radix(printed.trim(), 16).is_ok(), "printed {printed:?} instead of an address");
    Ok(())
}

/// Each effect happens once, and the report lists every variant.
fn variants(sandbox: &Sandbox, place: Place, count: usize) -> Result<()> {
    let mode = sandbox.reporting(place.mode()).with(&["-n", &count.to_string()]);
    let pid = sandbox.under(&mode, "/usr/bin/dash").args(["-c", "echo once >> log; echo $$"]).output()?;
    ensure!(sandbox.read("log") == "once\n", "the file holds {:?}", sandbox.read("log"));

    let report = sandbox.expect_agreement("exited")?;
    let variants = report["variants"].as_array().map(Vec::as_slice).unwrap_or_default();
    let pids: HashSet<_> = variants.iter().filter_map(|variant| variant["pid"].as_u64()).collect();
    ensure!(variants.len() == count && pids.len() == count, "expected {count} processes: {report:#}");
    ensure!(variants[0]["pid"] == pid.trim().parse::<u64>()?, "the program's id is {pid}: {report:#}");
    for (index, variant) in variants.iter().enumerate() {
        let named = variant["index"] == index
            && variant["role"] == if index == 0 { "leader" } else { "follower" }
            && variant["host"].is_string()
            && variant["arch"] == std::env::consts::ARCH
            && variant["program"] == "/usr/bin/dash";
        ensure!(named, "wrong description of variant {index}: {variant:#}");
    }
    Ok(())
}

/// Builds that differ in code but not in behaviour agree, across an exec of the program itself too.
fn another_build(sandbox: &Sandbox, place: Place) -> Result<()> {
    let source = "tests/programs/exec_kinds.c";
    let leader = sandbox.compile(source, "leader", &["-O2"])?;
    let follower = sandbox.compile(source, "follower", &["-O0", "-fstack-protector-all"])?;
    same_as_bare(sandbox, &place.mode().with(&["--variant", &follower]), 0, |mode| sandbox.under(mode, &leader))
}

fn blocked_leader_is_no_timeout(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mode = place.mode().with(&["--timeout", "2s"]);
    let printed = sandbox.under(&mode, "dash").args(["-c", "(sleep 3; echo late) | cat"]).output()?;
    ensure!(printed == "late\n", "printed {printed:?}");
    Ok(())
}
