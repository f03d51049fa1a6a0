//! What the guards cost an input call, and how long a leader outlives its follower's crash.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};

fn build(directory: &Path, source: &str, name: &str, flags: &[&str]) -> PathBuf {
    let (source, output) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../benches/guards").join(source), directory.join(name));
    assert!(Command::new("cc").args(["-O2", "-o"]).args([&output, &source]).args(flags).status().unwrap().success());
    output
}

fn mvx(options: &[&str]) -> Command {
    let mut command = Command::new("setsid");
    command.args(["-w", "timeout", "60", env!("CARGO_BIN_EXE_mvx"), "exec"]).args(options);
    command
}

/// What the guards add to a call: each guarded run less the mean of the unguarded ones before and after it. The leader
/// alone, since a follower's pace would hide a difference this small.
fn input_calls(criterion: &mut Criterion, directory: &Path) {
    let program = build(directory, "calls.c", "calls", &[]);
    let hider = build(directory, "hide_seccomp.c", "hide.so", &["-shared", "-fPIC"]);
    let mut group = criterion.benchmark_group("added");
    group.sampling_mode(SamplingMode::Flat);
    for call in ["read", "lseek", "fstat", "recv"] {
        let nanoseconds = |preload: &Path| -> f64 {
            let output = mvx(&["-n", "1"]).arg(&program).arg(call).env("LD_PRELOAD", preload).output();
            String::from_utf8(output.unwrap().stdout).unwrap().trim().parse().unwrap()
        };
        let added = || {
            let [before, guarded, after] = [&hider, Path::new(""), &hider].map(nanoseconds);
            // Criterion takes no time of zero or less.
            Duration::from_secs_f64((guarded - f64::midpoint(before, after)).max(1.0) / 1e9)
        };
        group.bench_function(call, |bencher| bencher.iter_custom(|count| (0..count).map(|_| added()).sum()));
    }
}

/// From the byte that makes the follower crash to the closing of the leader's descriptors.
fn crash(criterion: &mut Criterion, directory: &Path) {
    let [leader, follower] =
        ["0", "1"].map(|crashes| build(directory, "crash.c", crashes, &[&format!("-DCRASHES={crashes}")]));
    let fifo = directory.join("fifo");
    nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut group = criterion.benchmark_group("crash");
    group.sampling_mode(SamplingMode::Flat);
    for state in ["blocked", "spinning"] {
        let once = || {
            let mut command = mvx(&["--variant", follower.to_str().unwrap()]);
            let mut run =
                command.args([&leader, &fifo]).arg(state).stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
            let mut alive = File::open(&fifo).unwrap();
            alive.read_exact(&mut [0]).unwrap();
            let start = Instant::now();
            run.stdin.take().unwrap().write_all(b"!").unwrap();
            assert_eq!(alive.read(&mut [0]).unwrap(), 0);
            let taken = start.elapsed();
            assert_eq!(run.wait().unwrap().code(), Some(123));
            taken
        };
        group.bench_function(state, |bencher| bencher.iter_custom(|count| (0..count).map(|_| once()).sum()));
    }
}

fn main() {
    let directory = tempfile::tempdir().unwrap();
    let brief = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_secs(1))
        .measurement_time(Duration::from_secs(3));
    let mut criterion = brief.configure_from_args();
    input_calls(&mut criterion, directory.path());
    crash(&mut criterion, directory.path());
}
