//! Sections, classes and mistakes in the configuration file.

use super::{FAILED, Test};
use crate::harness::{MVX, Mode, Sandbox};
use anyhow::{Result, ensure};
use serde_json::Value;

pub const TESTS: &[(&str, Test)] = &[
    ("sections", sections),
    ("spelling", spelling),
    ("classes", classes),
    ("mistakes", mistakes),
    ("variables", variables),
    ("variables_as_typed", variables_as_typed),
    ("nesting", nesting),
];

fn configured() -> Mode {
    Mode::Monitored(Vec::new()).with(&["--config", "mvx.toml"])
}

fn report(sandbox: &Sandbox, flags: &[&str], command: &[&str]) -> Result<Value> {
    sandbox.under(&sandbox.reporting(configured().with(flags)), command[0]).args(&command[1..]).output()?;
    sandbox.expect_agreement("exited")
}

fn variants(report: &Value) -> usize {
    report["variants"].as_array().map_or(0, Vec::len)
}

fn sections(sandbox: &Sandbox) -> Result<()> {
    let text = "variants = 1\nvariant = ['/usr/bin/true']\n[program.dash]\nvariants = 3\nvariant = []\n\
                [program.'/usr/bin/../bin/echo']\nvariants = 4\nvariant = []\n[program.absent]\nvariants = 9\n";
    sandbox.write("mvx.toml", text)?;
    for (flags, command, expected) in
        [(&[][..], &["true"][..], 2), (&[], &["sh", "-c", ":"], 3), (&[], &["echo"], 4), (&["-n", "2"], &["echo"], 2)]
    {
        let found = variants(&report(sandbox, flags, command)?);
        ensure!(found == expected, "{command:?} had {found} variants, not {expected}");
    }
    Ok(())
}

fn spelling(sandbox: &Sandbox) -> Result<()> {
    let text = "\u{feff}Variants = \"3\"\r\nON_DIVERGENCE = \"Log\"\r\n[Program.true]\r\nlayout = \" Same_Data\"\r\n";
    let wide = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    for bytes in [Vec::from(text), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
        sandbox.write("mvx.toml", bytes)?;
        let report = report(sandbox, &[], &["true"])?;
        let relaxations = report["relaxations"].to_string();
        ensure!(
            variants(&report) == 3 && relaxations.contains("log") && relaxations.contains("same-data"),
            "{report:#}"
        );
    }
    Ok(())
}

fn classes(sandbox: &Sandbox) -> Result<()> {
    let lockstep = |report: Value| report["calls"]["lockstep"].as_u64().unwrap_or(0);
    let writes = ["sh", "-c", "for n in 1 2 3 4 5 6 7 8 9; do echo; done"];
    sandbox.write("mvx.toml", "policy = 'fast'\n[program.sh.class]\nwrite = 'Critical'\n")?;
    let raised = lockstep(report(sandbox, &[], &writes)?);
    let lowered = report(sandbox, &["--class", "write=input"], &writes)?;
    ensure!(lowered["relaxations"].to_string().contains("write"), "the relaxation is not listed: {lowered:#}");
    ensure!(raised >= lockstep(lowered) + 9, "the writes did not wait");
    Ok(())
}

fn mistakes(sandbox: &Sandbox) -> Result<()> {
    for (text, advice) in [
        ("\npolcy = 'fast'", "did you mean `policy`"),
        ("\npolicy = 'stirct'", "did you mean `strict`"),
        ("policy = 'fast'\nPolicy = 'safe'", "twice"),
        ("\nshare-pages = 'maybe'", "true or false"),
        ("\nvariants = 0", "at least 1"),
        ("\nvariants = 99", "at most 16"),
        ("\ntimeout = '0s'", "longer than zero"),
        ("\nmetrics = 9090", "HOST:PORT"),
        ("\nfollower = ['standby']", "HOST:PORT"),
        ("\nreport = 7", "path"),
        ("\nconfig = 'other.toml'", "unknown key"),
        ("\n[nginx]", "[program."),
        ("[program.other]\nthreads = 'many'", "serial, parallel"),
        ("[program]\nthreads = 'serial'", "[program.nginx]"),
        ("[class]\nwirte = 'critical'", "did you mean `write`"),
        ("[class]\nopen = 'critical'", "openat"),
        ("[class]\nwrite = 'local'", "input, output, critical"),
        ("[class]\npolicy = 'fast'", "move it above"),
    ] {
        sandbox.write("mvx.toml", text)?;
        let outcome = sandbox.under(&configured(), "true").run()?;
        outcome.expect(FAILED)?;
        outcome.expect_message(&["line 2", advice])?;
    }
    Ok(())
}

fn variables(sandbox: &Sandbox) -> Result<()> {
    sandbox.write("mvx.toml", "variants = 5")?;
    let run = |variable: &str, flags: &[&str]| {
        let mode = sandbox.reporting(configured().with(flags));
        sandbox.bare("env").arg(variable).args(mode.prefix()).arg("true").run()
    };
    for (variable, flags, expected) in
        [("MVX_VARIANTS=", &[][..], 5), ("MVX_VARIANTS=3", &[], 3), ("MVX_VARIANTS=3", &["-n4", "-n1"], 1)]
    {
        run(variable, flags)?;
        ensure!(variants(&sandbox.report()?) == expected, "{variable} {flags:?} did not give {expected} variants");
    }
    let outcome = run("MVX_TIMEOUT=10", &[])?;
    outcome.expect(FAILED)?;
    outcome.expect_message(&["MVX_TIMEOUT", "10s"])
}

fn variables_as_typed(sandbox: &Sandbox) -> Result<()> {
    let run = |variables: &[&str], script: &str| {
        let mode = sandbox.reporting(Mode::Monitored(Vec::new()));
        sandbox.bare("env").args(variables).args(mode.prefix()).args(["sh", "-c", script]).run()
    };
    let typed = ["MVX_VARIANTS= 3\r", "MVX_LAYOUT=Same_Data ", "MVX_EXEC_ALLOW=/bin/echo:/bin/ls", "MVX_LAB=other"];
    let outcome = run(&typed, "/bin/echo one; ls -d /; cat --version 2>/dev/null")?;
    let report = sandbox.report()?;
    ensure!(outcome.stdout == "one\n/\n" && !outcome.stderr.contains("MVX_"), "{}{}", outcome.stdout, outcome.stderr);
    ensure!(variants(&report) == 3 && report["relaxations"].to_string().contains("same-data"), "{report:#}");
    for (variable, advice) in [
        ("MVX_POLCY=strict", "did you mean MVX_POLICY"),
        ("mvx_variants=3", "did you mean MVX_VARIANTS"),
        ("MVX_LOG_FORMAT=json", "add --log-file"),
    ] {
        run(&[variable], ":")?.expect_message(&[advice])?;
    }
    Ok(())
}

/// The inner options could not be obeyed.
fn nesting(sandbox: &Sandbox) -> Result<()> {
    let outcome = sandbox.bare(MVX).args(["exec", "--", MVX, "exec", "--", "touch", "mark"]).run()?;
    outcome.expect(FAILED)?;
    ensure!(!sandbox.work().join("mark").exists(), "the program ran");
    outcome.expect_message(&["under mvx already"])?;
    sandbox.bare(MVX).args(["exec", "--", MVX, "doctor"]).run()?.expect_message(&["under mvx already"])
}
