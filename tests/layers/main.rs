//! Fails if the top-level modules of a crate, or the modules of one directory, import each other in a circle.
//!
//! It reads the source, so code for every architecture and feature counts. Only `#[cfg(test)]` modules do not.

mod graph;
mod self_test;
mod source;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use libtest_mimic::{Arguments, Trial};
use serde_json::Value;

fn main() -> Result<ExitCode> {
    let trial = |name: String, test: Box<dyn FnOnce() -> Result<()> + Send>| {
        Trial::test(name, || test().map_err(|error| format!("{error:#}").into()))
    };
    let crates = roots()?.into_iter().map(|(name, root)| trial(name, Box::new(move || check(&root))));
    let cases = self_test::CASES.iter().map(|case| trial(format!("self_test::{}", case.name), Box::new(|| case.run())));
    Ok(libtest_mimic::run(&Arguments::from_args(), crates.chain(cases).collect()).exit_code())
}

fn check(root: &Path) -> Result<()> {
    let circles: Vec<_> = graph::circles(&source::read_crate(root)?).iter().map(ToString::to_string).collect();
    ensure!(circles.is_empty(), "{}", circles.join("\n"));
    Ok(())
}

/// A name for each library and binary of the workspace, and its root file.
fn roots() -> Result<Vec<(String, PathBuf)>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    let output = cargo.output()?;
    ensure!(output.status.success(), "cargo metadata failed: {}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout)?;
    let packages = metadata["packages"].as_array().context("cargo lists no packages")?;
    let root = |target: &Value| {
        let kind = target["kind"][0].as_str().filter(|kind| *kind == "bin" || kind.ends_with("lib"))?;
        Some((format!("{kind}::{}", target["name"].as_str()?), target["src_path"].as_str()?.into()))
    };
    let roots: Vec<_> = packages.iter().filter_map(|it| it["targets"].as_array()).flatten().filter_map(root).collect();
    ensure!(roots.iter().any(|(name, _)| name.ends_with("mvx_preload")), "the shim is not among {roots:?}");
    Ok(roots)
}
