//! An address in a log leaves as a pseudonym, and nothing else changes.

use super::{build, is_listed, modes};
use crate::Suite;
use crate::harness::{Mode, Place, Sandbox, Status};
use crate::remote::hosts::Daemon;
use anyhow::{Context, Result, ensure};
use std::collections::HashMap;

const CASES: [&str; 9] =
    ["kinds", "lookalike", "split", "byte_by_byte", "gathered", "huge", "appended", "terminal", "logger"];

pub fn register(suite: &mut Suite) {
    for case in CASES {
        suite.add("addresses", &format!("masked_{case}"), move |sandbox, place| {
            let program = build(sandbox, "logs")?;
            let fast = place.mode().with(&["--policy", "fast"]);
            modes(place).into_iter().chain([fast]).try_for_each(|mode| expect_masked(sandbox, mode, &program, case))
        });
    }
    suite.add_all("addresses", &[("masked_touching", touching), ("masked_by_option", by_option)]);
    suite.add_once("addresses::masked_behind_a_daemon", |sandbox| {
        let program = build(sandbox, "logs")?;
        let daemon = Daemon::launch(sandbox, sandbox.bare(crate::harness::MVX), ("127.0.0.1", "tcp"), &[&program])?;
        ["kinds", "split", "huge"].iter().try_for_each(|case| expect_masked(sandbox, daemon.mode(), &program, case))
    });
}

/// What the program has printed, and what has arrived.
fn run(sandbox: &Sandbox, mode: Mode, program: &str, case: &str) -> Result<[String; 2]> {
    sandbox.reset()?;
    let mode = sandbox.reporting(mode).with(&["--unchecked-writes", "truth"]);
    let outcome = sandbox.under(&mode, program).arg(case).run()?;
    outcome.expect(Status::Exited(0))?;
    Ok([sandbox.read("truth"), outcome.stderr + outcome.stdout.trim_end_matches("held\n")])
}

fn expect_masked(sandbox: &Sandbox, mode: Mode, program: &str, case: &str) -> Result<()> {
    let [truth, log] = run(sandbox, mode, program, case)?;
    ensure!(truth.len() == log.len(), "{} bytes have become {}", truth.len(), log.len());
    let (mut pseudonyms, mut count) = (HashMap::new(), 0);
    for (index, (real, shown)) in truth.split(['<', '>']).zip(log.split(['<', '>'])).enumerate() {
        if index % 2 == 0 {
            ensure!(real == shown, "{real:?} is no address, and has become {shown:?}");
            continue;
        }
        // Digits that all variants had written before the first that differs have left as they are.
        let (real, shown) = (real.to_lowercase(), shown.to_lowercase());
        let kept = real.bytes().zip(shown.bytes()).skip(6).filter(|(left, right)| left == right).count();
        ensure!(real.len() == shown.len() && kept < real.len() - 6, "{real} has become {shown}");
        let first = pseudonyms.entry(real.clone()).or_insert(shown.clone());
        ensure!(first[6..] == shown[6..], "{real} has become both {first} and {shown}");
        count += 1;
    }
    let distinct: std::collections::HashSet<_> = pseudonyms.values().collect();
    ensure!(distinct.len() == pseudonyms.len(), "two addresses have one pseudonym");
    let masked = sandbox.expect_agreement("exited")?["masked"].as_u64().context("no count")?;
    ensure!(masked == count && count > 0, "the report counts {masked} addresses instead of {count}");
    ensure!(is_listed(sandbox, &["addresses were masked in"])?, "the report does not say where");
    Ok(())
}

fn touching(sandbox: &Sandbox, place: Place) -> Result<()> {
    let [truth, log] = run(sandbox, place.mode(), &build(sandbox, "logs")?, "touching")?;
    let (address, pseudonym) = (&truth[4..16], log.get(4..16).context("the log is short")?);
    let decimal = u64::from_str_radix(address, 16)?.to_string();
    ensure!(!log.contains(address) && !log.contains(&decimal), "an address has left: {log}");
    ensure!(log.starts_with(&format!("0000{pseudonym} face{pseudonym}bad 7")) && log.ends_with("7\n"), "{log}");
    Ok(())
}

fn by_option(sandbox: &Sandbox, place: Place) -> Result<()> {
    let (program, absolute) = (build(sandbox, "logs")?, format!("{}/d*/*.txt", sandbox.work().display()));
    let with = |options: &[&str]| place.mode().with(options);
    expect_masked(sandbox, with(&["--mask-addresses", "STDOUT"]), &program, "standard_output")?;
    expect_masked(sandbox, with(&["--policy", "strict", "--mask-addresses", "logs"]), &program, "kinds")?;
    for pattern in ["heap.*", "dumps/heap.txt", "./dumps", "*/dumps/*", &absolute] {
        expect_masked(sandbox, with(&["--mask-addresses", pattern]), &program, "named_file")?;
        ensure!(is_listed(sandbox, &["mask-addresses = "])?, "the report does not list the option");
    }
    let refused: [(&[&str], _); 5] = [
        (&[], "standard_output"),
        (&["--mask-addresses", "*.log"], "named_file"),
        (&["--mask-addresses", "none"], "kinds"),
        (&["--mask-addresses", "stdout", "--mask-addresses", "none"], "standard_output"),
        (&["--policy", "strict"], "kinds"),
    ];
    for (options, case) in refused {
        sandbox.reset()?;
        let outcome = sandbox.under(&with(options).with(&["--unchecked-writes", "truth"]), &program).arg(case).run()?;
        outcome.expect(Status::Exited(123)).with_context(|| format!("{case} under {options:?}"))?;
    }
    let outcome = sandbox.under(&with(&["--unchecked-writes", "[a"]), "true").run()?;
    outcome.expect(Status::Exited(125))?;
    outcome.expect_message(&["--unchecked-writes", "[a"])
}
