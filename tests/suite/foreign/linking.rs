//! Programs that ignore `LD_PRELOAD`, with every variant on Debian's arm64 kernel.

use super::architecture::Architecture;
use crate::Suite;
use crate::harness::{Sandbox, repository};
use crate::programs::{self, PLUGIN_FLAGS};
use anyhow::{Result, ensure};
use std::fs;
use std::process::Command;
use std::time::Duration;

const COMPILER: &str = "aarch64-linux-gnu-gcc";
const KINDS: [(&str, &[&str]); 6] = [
    ("static", &["-static"]),
    ("static_pie", &["-static-pie"]),
    ("musl", &["-pie"]),
    ("musl_static", &["-static"]),
    ("sanitized", &["-pie", "-fsanitize=address", "-static-libasan"]),
    ("dynamic", &["-pie"]),
];
/// The emulated machine is slow, so the other programs run only with `--include-ignored`.
const USUAL: [(&str, &str); 6] = [
    ("static", "temporary_names"),
    ("static", "signal_frames"),
    ("static_pie", "processes"),
    ("musl", "thread_lifetimes"),
    ("musl", "late_dlopen"),
    ("musl_static", "temporary_names"),
];

/// The guest lacks the memory for these, or its kernel or file system fails them bare.
const NOT_IN_GUEST: [&str; 6] =
    ["directories", "file_views", "huge_buffer", "interface_requests", "loop_device", "visible_calls"];

/// It needs single steps: see "Cases that no layout cures" in `docs/compatibility.md`.
const KNOWN_TO_DIVERGE: &str = "thread_spins";

pub fn register(suite: &mut Suite) {
    suite.add_once("foreign::guest::linking", |sandbox| run(sandbox, |kind, name| USUAL.contains(&(kind, name))));
    for (kind, _) in &KINDS[..4] {
        suite.add_once(&format!("foreign::guest::linking_{kind}"), move |sandbox| run(sandbox, |it, _| it == *kind));
        super::ignore_last(suite, true);
    }
}

/// Unpacks musl, puts its loader in `share`, and returns the flags with which the compiler uses it.
fn prepare_musl(sandbox: &Sandbox, share: &str) -> Result<Vec<String>> {
    let root = repository("").canonicalize()?.join("target/roots/musl-arm64").display().to_string();
    let unpack = Command::new(repository("tests/lab/unpack")).args([&root, "arm64", "musl", "musl-dev"]).status()?;
    ensure!(unpack.success(), "cannot unpack musl");
    fs::copy(format!("{root}/lib/aarch64-linux-musl/libc.so"), format!("{share}/ld-musl-aarch64.so.1"))?;
    let specs = fs::read_to_string(format!("{root}/usr/lib/aarch64-linux-musl/musl-gcc.specs"))?;
    fs::write(sandbox.aside("specs"), specs.replace("/usr/", &format!("{root}/usr/")))?;
    let flags = [
        format!("-specs={}", sandbox.aside("specs")),
        format!("-L{root}/lib/aarch64-linux-musl"),
        "-idirafter/usr/aarch64-linux-gnu/include".into(),
        // They would need a function of glibc's.
        "-mno-outline-atomics".into(),
        "-w".into(),
        format!("-include{}", repository("tests/programs/musl.h").display()),
    ];
    Ok(flags.into())
}

fn run(sandbox: &Sandbox, is_chosen: impl Fn(&str, &str) -> bool) -> Result<()> {
    let (share, mut list) = (sandbox.aside("share"), String::new());
    fs::create_dir(&share)?;
    let musl = prepare_musl(sandbox, &share)?;
    for (kind, flags) in KINDS {
        let compile = |source: &str, name: &str, flags: &[&str]| {
            let musl = musl.iter().map(String::as_str).filter(|_| kind.starts_with("musl"));
            let flags = Vec::from_iter(flags.iter().copied().chain(musl).chain(["-DINJECTED"]));
            sandbox.compile_with(COMPILER, source, &format!("share/{name}"), &flags)
        };
        compile("tests/suite/linking/subject.c", &format!("subject-{kind}"), flags)?;
        for program in
            programs::all()?.into_iter().filter(|it| is_chosen(kind, &it.name) && !it.name.ends_with("_parallel"))
        {
            let traits = ["static", "musl"].into_iter().filter(|it| kind.contains(it));
            let is_left_out = NOT_IN_GUEST.contains(&&*program.name) || program.name == KNOWN_TO_DIVERGE;
            if is_left_out || !traits.chain(["arm64"]).all(|it| program.runs_beside(it)) {
                continue;
            }
            let name = format!("{kind}-{}", program.name);
            let plugin = format!("-DPLUGIN_PATH=\"./{name}.so\"");
            let own = program.flags().iter().chain([&plugin]).map(String::as_str);
            compile(&program.source, &name, &Vec::from_iter(own.chain(flags.iter().copied())))?;
            if program.has_plugin() {
                compile(&program.source, &format!("{name}.so"), &PLUGIN_FLAGS)?;
            }
            let patience = if program.options().iter().any(|it| it == "--timeout") { "" } else { "--timeout 50s" };
            list += &format!("{name} {} {patience}\n", program.options().join(" "));
        }
    }
    fs::write(format!("{share}/list"), list)?;
    fs::copy(repository("tests/suite/foreign/linking.sh"), format!("{share}/linking.sh"))?;

    let go = sandbox.bare("env").args(["GOARCH=arm64", "GOPROXY=off", &format!("GOCACHE={}", sandbox.aside("cache"))]);
    let go = go
        .args(["/usr/bin/go", "build", "-o", &format!("{share}/server")])
        .arg(repository("tests/services/go/server.go"));
    go.lasting(Duration::from_secs(300)).output()?;

    let root = Architecture::ARM64.root_with_mvx()?;
    let guest = Command::new(repository("tests/lab/arm64-guest"))
        .args(["--share", &format!("{share}:/share"), root, "bash", "/share/linking.sh"])
        .env("MVX_LAB_TIMEOUT", "3000")
        .output()?;
    ensure!(guest.status.success(), "{}:\n{}", guest.status, String::from_utf8_lossy(&guest.stderr));
    Ok(())
}
