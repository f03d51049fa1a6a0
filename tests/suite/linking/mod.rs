//! Programs that ignore `LD_PRELOAD`: static ones, musl's, sanitized ones and those that gain privileges.

mod privileged;

use crate::Suite;
use crate::divergence::DIVERGED;
use crate::harness::{MVX, Mode, Place, Sandbox, Status, repository};
use crate::programs::{self, PLUGIN_FLAGS, same_as_bare};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::os::unix::fs::symlink;

const SUBJECT: &str = "tests/suite/linking/subject.c";

#[derive(Clone, Copy)]
struct Kind {
    name: &'static str,
    is_musl: bool,
    flags: &'static [&'static str],
}

const STATIC: Kind = Kind { name: "static", is_musl: false, flags: &["-static"] };
const STATIC_PIE: Kind = Kind { name: "static_pie", is_musl: false, flags: &["-static-pie"] };
const MUSL: Kind = Kind { name: "musl", is_musl: true, flags: &["-pie"] };
const MUSL_STATIC: Kind = Kind { name: "musl_static", is_musl: true, flags: &["-static"] };
const SANITIZED: Kind = Kind { name: "sanitized", is_musl: false, flags: &["-pie", "-fsanitize=address"] };
const DYNAMIC: Kind = Kind { name: "dynamic", is_musl: false, flags: &["-pie"] };
const KINDS: [Kind; 6] = [STATIC, STATIC_PIE, MUSL, MUSL_STATIC, SANITIZED, DYNAMIC];

impl Kind {
    fn is_static(self) -> bool {
        self.flags[0].starts_with("-static")
    }

    fn compile(self, sandbox: &Sandbox, source: &str, name: &str, flags: &[&str]) -> Result<String> {
        if !self.is_musl {
            return sandbox.compile(source, name, flags);
        }
        // musl's compiler does not look among glibc's headers, where the kernel's are too.
        let (headers, missing) = (sandbox.aside("include"), repository("tests/programs/musl.h").display().to_string());
        if fs::create_dir(&headers).is_ok() {
            for (from, to) in [("linux", "linux"), ("asm-generic", "asm-generic"), ("x86_64-linux-gnu/asm", "asm")] {
                symlink(format!("/usr/include/{from}"), format!("{headers}/{to}"))?;
            }
        }
        sandbox.compile_with("musl-gcc", source, name, &[flags, &["-isystem", &headers, "-include", &missing]].concat())
    }

    fn subject(self, sandbox: &Sandbox) -> Result<String> {
        self.compile(sandbox, SUBJECT, self.name, self.flags)
    }
}

pub fn register(suite: &mut Suite) -> Result<()> {
    for (kind, place) in [(STATIC, Place::Shm), (STATIC_PIE, Place::Tcp), (MUSL, Place::Tcp), (MUSL_STATIC, Place::Shm)]
    {
        let fits = |program: &programs::Program| {
            !program.name.ends_with("_parallel")
                && (!kind.is_musl || program.runs_beside("musl"))
                && (!kind.is_static() || program.runs_beside("static"))
        };
        for program in programs::all()?.into_iter().filter(fits) {
            suite.add_once(&format!("linking::{}::{}", kind.name, program.name), move |sandbox| {
                let flags =
                    Vec::from_iter(program.flags().iter().map(String::as_str).chain([kind.flags[0], "-DINJECTED"]));
                let path = kind.compile(sandbox, &program.source, "program", &flags)?;
                let plugin =
                    program.has_plugin().then(|| kind.compile(sandbox, &program.source, "plugin.so", &PLUGIN_FLAGS));
                program.check_with(sandbox, place.mode(), &path, plugin.transpose()?)
            });
        }
    }
    for kind in KINDS {
        suite.add("linking", &format!("attacks_on_{}", kind.name), move |sandbox, place| {
            attacks(sandbox, place, &[&kind.subject(sandbox)?], kind.flags[0] != "-static")
        });
    }
    suite.add_all(
        "linking",
        &[
            ("attacks_through_the_loader", through_the_loader),
            ("every_exec", every_exec),
            ("failed_exec", failed_exec),
            ("ldd", ldd),
            ("memory_error", memory_error),
            ("patched_calls", patched_calls),
            ("without_ptrace", without_ptrace),
            ("follower_names", follower_names),
        ],
    );
    privileged::register(suite);
    Ok(())
}

/// A leaked address never leaves, and the leader's address is of no use in a follower.
fn attacks(sandbox: &Sandbox, place: Place, command: &[&str], is_movable: bool) -> Result<()> {
    let mode = sandbox.reporting(place.mode());
    let launch = |case| sandbox.under(&mode, command[0]).args(&command[1..]).arg(case);
    launch("exec").run()?.expect(Status::Exited(0))?;
    let lacks = sandbox.expect_agreement("exited")?["variants"].to_string().contains("disjoint code");
    ensure!(lacks != is_movable, "the report is wrong about disjoint code");
    for case in ["leak_data", "leak_stack", "leak_canary"].into_iter().chain(is_movable.then_some("leak_code")) {
        // musl's loader takes the canary after its first call.
        if case == "leak_canary" && command[0].ends_with("musl") {
            continue;
        }
        let outcome = launch(case).run()?;
        outcome.expect(DIVERGED).context(case)?;
        ensure!(outcome.stdout.is_empty(), "{case}: {} has left", outcome.stdout);
    }
    let mut job = launch("follow_pointer").spawn()?;
    job.wait_for_output("ready")?;
    let leader = sandbox.read("pid");
    let maps = fs::read_to_string(format!("/proc/{leader}/maps"))?;
    let address = maps.lines().find(|line| line.ends_with("/target")).and_then(|line| line.split('-').next());
    job.send(&format!("{}\n", address.context("the leader has not mapped its file")?))?;
    let outcome = job.wait()?;
    ensure!(!outcome.stdout.contains("secret"), "the forged pointer was followed");
    outcome.expect(DIVERGED)
}

fn through_the_loader(sandbox: &Sandbox, place: Place) -> Result<()> {
    attacks(sandbox, place, &["/lib64/ld-linux-x86-64.so.2", &DYNAMIC.subject(sandbox)?], true)
}

/// Each kind execs each kind, from a second thread.
fn every_exec(sandbox: &Sandbox, place: Place) -> Result<()> {
    let programs = KINDS.into_iter().map(|kind| kind.subject(sandbox)).collect::<Result<Vec<_>>>()?;
    let pairs = programs.iter().flat_map(|one| programs.iter().flat_map(move |other| [one, "exec", other, "exec"]));
    let chain = Vec::from_iter(pairs);
    for mode in [place.mode(), place.mode().with(&["--variants", "3", "--layout", "same-data"])] {
        same_as_bare(sandbox, &mode, 0, |mode| sandbox.under(mode, "env").args(&chain))?;
    }
    Ok(())
}

fn failed_exec(sandbox: &Sandbox, place: Place) -> Result<()> {
    let program = STATIC.subject(sandbox)?;
    same_as_bare(sandbox, &place.mode(), 0, |mode| sandbox.under(mode, &program).arg("fail_to_exec"))
}

fn ldd(sandbox: &Sandbox, place: Place) -> Result<()> {
    let (glibcs, musls) = (DYNAMIC.subject(sandbox)?, MUSL.subject(sandbox)?);
    let commands: [&[&str]; 3] = [
        &["ldd", &glibcs],
        &["env", "LD_TRACE_LOADED_OBJECTS=1", &glibcs],
        &["/lib/ld-musl-x86_64.so.1", "--list", &musls],
    ];
    for command in commands {
        let names = |mode: &Mode| {
            let text = sandbox.under(mode, command[0]).args(&command[1..]).output()?;
            anyhow::Ok(Vec::from_iter(text.lines().filter_map(|line| Some(line.split_once(" (0x")?.0.to_owned()))))
        };
        let (bare, monitored) = (names(&Mode::Bare)?, names(&place.mode())?);
        ensure!(bare.len() > 1 && bare == monitored, "{command:?} lists {monitored:?}");
    }
    Ok(())
}

fn memory_error(sandbox: &Sandbox, place: Place) -> Result<()> {
    let built_in = Kind { name: "built_in", flags: &["-pie", "-fsanitize=address", "-static-libasan"], ..SANITIZED };
    for kind in [SANITIZED, built_in] {
        let program = kind.subject(sandbox)?;
        same_as_bare(sandbox, &place.mode(), 0, |mode| sandbox.under(mode, &program).arg("exec"))?;
        let outcome = sandbox.under(&place.mode(), &program).arg("overflow").run()?;
        ensure!(outcome.stderr.contains("AddressSanitizer: heap-buffer-overflow"), "the sanitizer said nothing");
        ensure!(outcome.status != Status::Exited(0), "the program went on");
    }
    Ok(())
}

fn patched_calls(sandbox: &Sandbox, place: Place) -> Result<()> {
    let output = sandbox.under(&place.mode(), &STATIC.subject(sandbox)?).arg("hot_calls").output()?;
    ensure!(output == "patched\n", "the program printed {output:?}");
    Ok(())
}

fn without_ptrace(sandbox: &Sandbox, place: Place) -> Result<()> {
    let (refusing, program) =
        (sandbox.compile("tests/suite/hosts/refusing.c", "refusing", &["-pie"])?, STATIC.subject(sandbox)?);
    let host = || sandbox.bare(&refusing).arg("ptrace");
    let outcome = host().args(place.mode().prefix()).args([&program, "exec"]).run()?;
    outcome.expect(Status::Exited(125))?;
    outcome.expect_message(&["statically linked", "ptrace"])?;
    let outcome =
        host().args(place.mode().prefix()).args(["dash", "-c", r#""$0" exec || echo refused"#, &program]).run()?;
    ensure!(outcome.stdout == "refused\n", "the exec did not fail");
    outcome.expect_message(&[&program, "ptrace"])?;
    ensure!(host().args([MVX, "doctor", &program]).run()?.stdout.contains("ptrace"), "mvx doctor does not say why");
    Ok(())
}

fn follower_names(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mut job = sandbox
        .under(&place.mode(), "dash")
        .args(["-c", "read name < /proc/self/comm; echo $name; read go"])
        .spawn()?;
    job.wait_for_output("dash\n")?;
    let names = Vec::from_iter(
        job.processes().iter().filter_map(|it| fs::read_to_string(format!("/proc/{}/comm", it.pid)).ok()),
    );
    ensure!(
        ["dash\n", "mvx1:dash\n"].iter().all(|name| names.iter().filter(|it| it == name).count() == 1),
        "the names are {names:?}"
    );
    job.send("\n")?;
    job.wait()?.expect(Status::Exited(0))
}
