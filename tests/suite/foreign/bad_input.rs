//! What is wrong with a foreign variant is named as such, and not reported as an attack.

use super::architecture::Architecture;
use crate::Suite;
use crate::harness::{Launch, MVX, Sandbox, Status};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::Path;

const FAILED: Status = Status::Exited(125);
const SHIM: &str = "usr/lib/mvx/libmvx_preload.so";

pub fn register(suite: &mut Suite) {
    type Test = fn(&Sandbox) -> Result<()>;
    let tests: [(&str, Test); _] = [
        ("no_sysroot", no_sysroot),
        ("missing_sysroot", missing_sysroot),
        ("missing_shim", missing_shim),
        ("wrong_shim", wrong_shim),
        ("missing_emulator", missing_emulator),
        ("static_emulator", static_emulator),
        ("missing_library", missing_library),
        ("other_version", other_version),
    ];
    for (name, test) in tests {
        suite.add_once(&format!("foreign::bad_input::{name}"), test);
    }
}

/// A root with just what `touch` and `grep` need, which the test may damage.
fn small_root(sandbox: &Sandbox) -> Result<String> {
    const KEPT: &str = "lib bin usr/lib/mvx usr/lib/ld-* usr/lib/*/ld-* usr/lib/*/libc.so* usr/lib/*/libpcre2* \
                        usr/lib/*/gconv/gconv-modules* usr/bin/touch usr/bin/grep var/lib/dpkg";
    let (root, copy) = (Architecture::ARM64.root()?, sandbox.aside("root"));
    let script = format!(r#"mkdir "$2"; cd "$1"; cp -a --parents {KEPT} "$2""#);
    sandbox.bare("sh").args(["-ec", &script, "sh", root, &copy]).output()?;
    Ok(copy)
}

fn touch(launch: Launch, root: &str) -> Launch {
    launch.args([
        "exec",
        "--sysroot",
        root,
        "--variant",
        &format!("{root}/usr/bin/touch"),
        "--",
        "/usr/bin/touch",
        "mark",
    ])
}

fn expect_refusal(sandbox: &Sandbox, launch: Launch, words: &[&str]) -> Result<()> {
    let outcome = launch.run()?;
    outcome.expect(FAILED)?;
    outcome.expect_message(words)?;
    ensure!(!outcome.stderr.contains("diverge"), "it is reported as a divergence");
    ensure!(!sandbox.work().join("mark").exists(), "the program ran");
    Ok(())
}

fn no_sysroot(sandbox: &Sandbox) -> Result<()> {
    let variant = format!("{}/usr/bin/touch", Architecture::ARM64.root()?);
    let launch = sandbox.bare(MVX).args(["exec", "--variant", &variant, "--", "touch", "mark"]);
    expect_refusal(sandbox, launch, &["aarch64", "--sysroot"])
}

fn missing_sysroot(sandbox: &Sandbox) -> Result<()> {
    let (variant, root) = (format!("{}/usr/bin/touch", Architecture::ARM64.root()?), sandbox.aside("absent"));
    let launch = sandbox.bare(MVX).args(["exec", "--sysroot", &root, "--variant", &variant, "--", "touch", "mark"]);
    expect_refusal(sandbox, launch, &[&root])
}

fn missing_shim(sandbox: &Sandbox) -> Result<()> {
    let root = small_root(sandbox)?;
    fs::remove_file(Path::new(&root).join(SHIM))?;
    expect_refusal(sandbox, touch(sandbox.bare(MVX), &root), &["shim", SHIM])
}

fn wrong_shim(sandbox: &Sandbox) -> Result<()> {
    let root = small_root(sandbox)?;
    fs::copy("/usr/lib/x86_64-linux-gnu/libm.so.6", Path::new(&root).join(SHIM))?;
    // A root is for the architecture of its shim.
    expect_refusal(sandbox, touch(sandbox.bare(MVX), &root), &["aarch64", "--sysroot"])
}

fn missing_emulator(sandbox: &Sandbox) -> Result<()> {
    let launch = sandbox.bare("env").args([&format!("PATH={}", sandbox.aside("work")), MVX]);
    expect_refusal(sandbox, touch(launch, Architecture::ARM64.root()?), &["qemu-aarch64"])
}

/// Debian's other package of qemu-user names its programs so.
fn static_emulator(sandbox: &Sandbox) -> Result<()> {
    sandbox.bare("sh").args(["-c", r#"ln -s "$(command -v qemu-aarch64)" qemu-aarch64-static"#]).output()?;
    let launch = sandbox.bare("env").args([&format!("PATH={}", sandbox.aside("work")), MVX]);
    touch(launch, Architecture::ARM64.root()?).output()?;
    ensure!(sandbox.work().join("mark").exists(), "the program did not run");
    Ok(())
}

fn missing_library(sandbox: &Sandbox) -> Result<()> {
    let root = small_root(sandbox)?;
    fs::remove_file(Path::new(&root).join("usr/lib/aarch64-linux-gnu/libpcre2-8.so.0"))?;
    let variant = format!("{root}/usr/bin/grep");
    let launch = sandbox.bare(MVX).args(["exec", "--sysroot", &root, "--variant", &variant, "--", "grep", "-V"]);
    expect_refusal(sandbox, launch, &["libpcre2-8.so.0"])
}

fn other_version(sandbox: &Sandbox) -> Result<()> {
    let root = small_root(sandbox)?;
    touch(sandbox.bare(MVX), &root).output().context("the root does not work as it is")?;
    fs::remove_file(sandbox.work().join("mark"))?;
    let edit = "/^Package: coreutils$/,/^$/s/^Version: .*/Version: 99.1-1/";
    sandbox.bare("sed").args(["-i", edit, &format!("{root}/var/lib/dpkg/status")]).output()?;
    expect_refusal(sandbox, touch(sandbox.bare(MVX), &root), &["different version", "coreutils 99.1-1"])
}
