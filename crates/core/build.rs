//! Builds the shim, which the core embeds so that it needs nothing installed.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    let variable = |name| env::var(name).expect("cargo sets this");
    let workspace = PathBuf::from(variable("CARGO_MANIFEST_DIR")).join("../..");
    for source in ["preload", "crates/abi/src", "crates/ring/src", "crates/state/src"] {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }
    // A directory of its own, since the outer build holds the lock on its; one for all feature sets of a profile.
    let directory = PathBuf::from(variable("OUT_DIR")).join("../../mvx-shim");
    let target = variable("TARGET");
    let mut cargo = Command::new(variable("CARGO"));
    // Lints and flags are the outer build's business.
    cargo
        .args(["build", "--profile", "shim", "--package", "mvx-preload", "--target", &target, "--target-dir"])
        .arg(&directory);
    for name in ["RUSTC_WORKSPACE_WRAPPER", "RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS"] {
        cargo.env_remove(name);
    }
    assert!(cargo.current_dir(&workspace).status().expect("cannot run cargo").success(), "cannot build the shim");
    let shim = PathBuf::from(variable("OUT_DIR")).join("shim.so");
    std::fs::copy(directory.join(target).join("shim/libmvx_preload.so"), shim).expect("cannot copy the shim");
}
