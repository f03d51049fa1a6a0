//! Hosts that refuse a call or ask for another size, as seccomp filters and newer kernels do.

use super::{Test, bind, build};
use crate::harness::{MVX, Place, Sandbox, Status, repository};
use crate::programs::same_as_bare;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::process::Command;

pub const TESTS: &[(&str, Test)] = &[
    ("personality_is_not_needed", |sandbox| personality(sandbox, 28, &[], None)),
    ("personality_with_wide_randomization", |sandbox| personality(sandbox, 32, &[], Some("disjoint code"))),
    ("personality_without_randomization", |it| personality(it, 28, &["setarch", "-R"], Some("ADDR_NO_RANDOMIZE"))),
    ("sysroot_without_openat2", sysroot_without_openat2),
    ("rseq_size", rseq_size),
];

/// `vm.mmap_rnd_bits` reads as `bits`, and mvx is started behind `prefix`. It `lacks` this if the call is refused.
fn personality(sandbox: &Sandbox, bits: u32, prefix: &[&str], lacks: Option<&str>) -> Result<()> {
    sandbox.write("bits", bits.to_string())?;
    bind(sandbox.work().join("bits"), "/proc/sys/vm/mmap_rnd_bits")?;
    let refusing = build(sandbox, "refusing", &[])?;
    // Docker lets randomization be switched on, but not off.
    let in_docker = lacks.filter(|_| prefix.is_empty());
    for (rule, lacks) in [("nothing", None), ("locked_personality", lacks), ("docker_personality", in_docker)] {
        let host = || sandbox.bare("env").args(prefix).args([&refusing, rule]);
        for place in Place::ALL {
            let output =
                host().args(sandbox.reporting(place.mode()).prefix()).args(["sh", "-c", "echo a | cat"]).output()?;
            ensure!(output == "a\n", "{rule}: the program printed {output:?}");
            for variant in sandbox.expect_agreement("exited")?["variants"].as_array().context("no variants")? {
                let missing = variant["missing"].to_string();
                let named = ["disjoint code", "ADDR_NO_RANDOMIZE"].into_iter().filter(|lack| missing.contains(lack));
                ensure!(named.eq(lacks), "{rule}, {place}: {missing}");
            }
        }
        let strict = host().args([MVX, "exec", "--policy", "strict", "--", "true"]).run()?;
        strict.expect(Status::Exited(if lacks.is_some() { 125 } else { 0 }))?;
        strict.expect_message(lacks.as_slice())?;

        let doctor: Value = serde_json::from_str(&host().args([MVX, "doctor", "--json"]).output()?)?;
        let finding = doctor["host"].as_array().into_iter().flatten().find(|finding| finding["name"] == "personality");
        let finding = finding.context("mvx doctor says nothing of personality")?;
        ensure!(finding["level"] == if lacks.is_some() { "warning" } else { "ok" }, "{rule}: {finding}");
    }
    Ok(())
}

fn sysroot_without_openat2(sandbox: &Sandbox) -> Result<()> {
    let root = repository("").canonicalize()?.join("target/roots/arm64");
    let built = Command::new(repository("tests/lab/sysroot")).arg("arm64").arg(&root).output()?;
    ensure!(built.status.success(), "cannot build the root: {}", String::from_utf8_lossy(&built.stderr));
    let launch = sandbox.bare(&build(sandbox, "refusing", &[])?).args(["openat2", MVX, "exec", "--sysroot"]).arg(&root);
    let output = launch.arg("--variant").arg(root.join("usr/bin/echo")).args(["--", "/usr/bin/echo", "a"]).output()?;
    ensure!(output == "a\n", "the program printed {output:?}");
    Ok(())
}

fn rseq_size(sandbox: &Sandbox) -> Result<()> {
    // The resolver must reach the loader's own variable, and `syscall` before the PLT is filled.
    let program = build(sandbox, "rseq_size", &["-fPIC", "-fno-plt"])?;
    same_as_bare(sandbox, &Place::Shm.mode(), 0, |mode| sandbox.under(mode, &program))
}
