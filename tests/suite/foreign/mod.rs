//! Variants of other architectures: under qemu-user on this host, and under `mvx follow` on an arm64 kernel.

mod architecture;
mod bad_input;
mod guest;
mod linking;
mod pairing;

use crate::Suite;
use crate::divergence::{self, Case};
use crate::harness::{MVX, Mode, Sandbox, repository};
use crate::programs::{self, Program, same_as_bare};
use crate::service::{LIGHTTPD, NGINX, REDIS, Server, Service};
use crate::{servers, tools};
use anyhow::{Context, Result, ensure};
use architecture::Architecture;
pub use pairing::Pairing;

/// The scenarios of `tests/tools` whose programs a root has.
const TOOLS: [&str; 13] =
    ["bash", "cp", "dash", "find", "grep", "gzip", "ls", "mktemp", "sed", "sha256sum", "sort", "tar", "timeout"];

/// A whole emulated machine is slow, so its other tests run only with `--include-ignored`. These cover what a kernel
/// does otherwise than qemu-user: the backstop, the vDSO, signal frames and `vfork`.
const USUAL_IN_GUEST: [&str; 11] = [
    "programs::aarch64_calls",
    "programs::clocks_and_randomness",
    "programs::generated_code",
    "programs::processes",
    "programs::signal_frames",
    "programs::thread_cancel",
    "divergence::raw_instruction",
    "tools::gzip",
    "servers::lighttpd",
    "servers::nginx_workers",
    "servers::redis",
];

type Once = Box<dyn FnOnce(&Sandbox) -> Result<()> + Send>;

pub fn register(suite: &mut Suite) -> Result<()> {
    for pairing in Pairing::ALL {
        let mut add = |name: String, test: Once| {
            suite.add_once(&format!("foreign::{pairing}::{name}"), test);
            let is_extra = matches!(pairing, Pairing::Guest) && !USUAL_IN_GUEST.contains(&name.as_str());
            ignore_last(suite, is_extra);
        };
        let architecture = pairing.architecture();
        let is_wide = architecture.bits == 64;
        let own = is_wide.then(|| Program::new("tests/suite/foreign", "aarch64_calls")).transpose()?;
        for program in programs::all()?.into_iter().chain(own).filter(|it| it.runs_beside(architecture.name)) {
            add(format!("programs::{}", program.name), Box::new(move |sandbox| run(sandbox, pairing, &program)));
        }
        for case in divergence::CASES {
            add(format!("divergence::{}", case.function()), Box::new(move |sandbox| diverge(sandbox, pairing, case)));
        }
        add("divergence::tcp_send".into(), Box::new(move |sandbox| hold_output(sandbox, pairing)));
        for name in TOOLS.into_iter().filter(|name| is_wide || *name == "gzip") {
            add(format!("tools::{name}"), Box::new(move |sandbox| use_tool(sandbox, pairing, name)));
        }
        let mut serve = |name: &str, path: &'static str, test: fn(&Sandbox, &Mode) -> Result<()>| {
            let test = move |sandbox: &Sandbox| {
                test(sandbox, &pairing.following_installed(path)?)?;
                expect_architectures(sandbox, ["x86_64", architecture.reported])
            };
            add(format!("servers::{name}"), Box::new(test));
        };
        serve("lighttpd", "/usr/sbin/lighttpd", |sandbox, mode| servers::web(sandbox, mode, LIGHTTPD));
        if is_wide {
            serve("nginx", "/usr/sbin/nginx", |sandbox, mode| servers::web(sandbox, mode, NGINX));
            serve("nginx_workers", "/usr/sbin/nginx", servers::nginx_workers);
            serve("redis", "/usr/bin/redis-server", redis);
        }
    }
    suite.add_once("foreign::arm64::leader::lighttpd", emulated_leader);
    suite.add_once("foreign::armhf::example", struct_overflow);
    bad_input::register(suite);
    linking::register(suite);
    Ok(())
}

/// Leaves the test that was added last to `--include-ignored`.
fn ignore_last(suite: &mut Suite, is_ignored: bool) {
    let trial = suite.0.pop();
    suite.0.extend(trial.map(|trial| trial.with_ignored_flag(is_ignored)));
}

/// Checks the report's list of variants, lest a pairing pass by running two of a kind.
fn expect_architectures(sandbox: &Sandbox, expected: [&str; 2]) -> Result<()> {
    let variants = &sandbox.report()?["variants"];
    ensure!([0, 1].map(|index| &variants[index]["arch"]) == expected, "expected {expected:?}: {variants:#}");
    Ok(())
}

fn run(sandbox: &Sandbox, pairing: Pairing, program: &Program) -> Result<()> {
    let architecture = pairing.architecture();
    let leader = program.build(sandbox, &[&architecture.definition()])?;
    let mut flags = program.flags().to_vec();
    if program.has_plugin() {
        let plugin = architecture.compile(sandbox, &program.source, "plugin", &programs::PLUGIN_FLAGS)?;
        pairing.give(&plugin, &plugin)?;
        flags.push(format!("-DPLUGIN_PATH=\"./plugin-{}\"", architecture.name));
    }
    let follower = architecture.compile(sandbox, &program.source, "program", &flags)?;
    let mode = pairing.following(&leader, &follower)?;
    program.check(sandbox, if program.changes_user() { with_public_root(sandbox, mode)? } else { mode }, &leader)
}

/// A follower changes its user with its leader, and that user may not be able to enter the repository.
fn with_public_root(sandbox: &Sandbox, mut mode: Mode) -> Result<Mode> {
    if let Mode::Monitored(options) = &mut mode
        && let Some(root) = options.iter_mut().skip_while(|option| *option != "--sysroot").nth(1)
    {
        sandbox.bare("cp").args(["-a", root, &sandbox.aside("root")]).output()?;
        *root = sandbox.aside("root");
    }
    Ok(mode)
}

/// Builds a rogue leader, and returns it with the mode that adds its honest follower.
fn rogue_and_follower(sandbox: &Sandbox, pairing: Pairing, case: &Case) -> Result<(String, Mode)> {
    let architecture = pairing.architecture();
    let rogue = sandbox.compile(&case.source(), "rogue", &["-DROGUE=1", "-pie", &architecture.definition()])?;
    let honest = architecture.compile(sandbox, &case.source(), "honest", &["-DROGUE=0", "-pie"])?;
    let mode = pairing.following(&rogue, &honest)?;
    Ok((rogue, mode))
}

fn diverge(sandbox: &Sandbox, pairing: Pairing, case: &Case) -> Result<()> {
    let (rogue, mode) = rogue_and_follower(sandbox, pairing, case)?;
    case.check_leader(sandbox, mode, &rogue)?;
    expect_architectures(sandbox, ["x86_64", pairing.architecture().reported])
}

fn hold_output(sandbox: &Sandbox, pairing: Pairing) -> Result<()> {
    let (rogue, mode) = rogue_and_follower(sandbox, pairing, &divergence::TCP_SEND)?;
    divergence::expect_nothing_sent(sandbox, mode, &rogue)
}

fn use_tool(sandbox: &Sandbox, pairing: Pairing, name: &str) -> Result<()> {
    // Each command of a scenario has a variant of its own.
    const FILL_IN: &str = r#"for ((at = 1; at < $#; at++)); do [[ ${!at} == -- ]] && break; done
        command=("${@:at+1}") options=("${@:1:at}")
        exec "${options[@]//@PROGRAM@/$(type -P "${command[0]}")}" "${command[@]}""#;
    let scripts = [repository(tools::DRIVER), repository(&format!("tests/tools/{name}.sh"))];
    same_as_bare(sandbox, &pairing.following_installed("@PROGRAM@")?, 0, |mode| {
        let filler: &[&str] = if matches!(mode, Mode::Bare) { &[] } else { &["bash", "-c", FILL_IN, "bash"] };
        sandbox.bare("bash").args(&scripts).args(filler).args(mode.prefix())
    })
}

/// With no `INFO` and no snapshot: both hold the memory in use, which truly differs between architectures.
fn redis(sandbox: &Sandbox, mode: &Mode) -> Result<()> {
    let service = Service::start(sandbox, mode, REDIS)?;
    service.redis_benchmark(2000)?;
    let counts = servers::redis_cli(sandbox, &service, "-r 100 INCR counter")?;
    ensure!(counts.ends_with("\n100\n"), "the counter went:\n{counts}");
    service.stop()
}

fn emulated_leader(sandbox: &Sandbox) -> Result<()> {
    let root = Architecture::ARM64.root()?;
    let mode = Mode::Monitored(Vec::new()).with(&["--sysroot", root, "--variant", "/usr/sbin/lighttpd"]);
    let program: &str = format!("{root}/usr/sbin/lighttpd").leak();
    let command = [&[program], &LIGHTTPD.command[1..]].concat().leak();
    servers::web(sandbox, &mode, Server { command, ..LIGHTTPD })?;
    expect_architectures(sandbox, [Architecture::ARM64.reported, "x86_64"])
}

/// Keeps `examples/struct-overflow` true to its word.
fn struct_overflow(sandbox: &Sandbox) -> Result<()> {
    let demo = sandbox.bare("env").arg(format!("MVX={MVX}")).arg(repository("examples/struct-overflow/demo"));
    let text = demo.args(["armhf", Architecture::ARMHF.root()?]).output()?;
    let (alike, mixed) =
        text.split_once("== x86-64 and armhf").with_context(|| format!("the demo printed:\n{text}"))?;
    ensure!(alike.contains("please take a seat") && alike.contains("the safe's code is 4711"), "alike:\n{alike}");
    let caught = mixed.contains("please take a seat") && mixed.contains("exit status: 123") && !mixed.contains("4711");
    ensure!(caught, "mixed:\n{mixed}");
    Ok(())
}
