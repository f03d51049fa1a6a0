//! What no masking, channel or profile lets out.

use super::build;
use crate::Suite;
use crate::harness::{MVX, Mode, Place, Sandbox, Status};
use anyhow::{Context, Result, ensure};
use std::io::{ErrorKind, Read};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};

/// With the destination that the report names.
const CASES: [(&str, &str); 21] = [
    ("text_to_peer", "network"),
    ("binary_to_peer", "network"),
    ("datagram", "network"),
    ("text_through_pipe", "network"),
    ("binary_through_pipe", "network"),
    ("socket_as_stderr", "network"),
    ("spliced", "run"),
    ("teed", "run"),
    ("sent_as_file", "run"),
    ("spliced_first", "other"),
    ("passed", "run"),
    ("passed_first", "other"),
    ("inherited_pipe", "other"),
    ("binary_in_log", "log"),
    ("binary_in_file", "file"),
    ("text_in_file", "file"),
    ("number_in_log", "log"),
    ("number_in_pipe", "run"),
    ("unfinished", "log"),
    ("finished_wrongly", "log"),
    ("unchecked_length", "file"),
];

pub fn register(suite: &mut Suite) {
    for case in CASES {
        suite.add("addresses", &format!("stopped_{}", case.0), move |sandbox, place| {
            let program = build(sandbox, "leaks")?;
            let modes = [place.mode(), place.mode().with(&["--variants", "3"])];
            modes.into_iter().try_for_each(|mode| expect_stopped(sandbox, mode, &program, case))
        });
    }
    suite.add_once("addresses::stopped_with_every_profile", with_every_profile);
    suite.add_all("addresses", &[("stopped_example_of_the_readme", example), ("vote_in_a_dispute", vote)]);
}

fn expect_stopped(sandbox: &Sandbox, mode: Mode, program: &str, (case, destination): (&str, &str)) -> Result<()> {
    sandbox.reset()?;
    let datagrams = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    let streams = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = if case == "datagram" { datagrams.local_addr() } else { streams.local_addr() }?.port();
    let mode = sandbox.reporting(mode).with(&["--unchecked-writes", "unchecked"]);
    // The job is not `run`, which would close the pipe that is its input.
    let job = sandbox.bare("env").arg(format!("PORT={port}")).args(mode.prefix()).args([program, case]).spawn()?;
    let outcome = job.wait()?;
    outcome.expect(Status::Exited(123))?;
    let found = &sandbox.report()?["divergences"][0]["destination"];
    ensure!(found == destination, "the destination is {found}");
    streams.set_nonblocking(true).and(datagrams.set_nonblocking(true))?;
    let mut sent = Vec::new();
    while let Ok((mut stream, _)) = streams.accept() {
        stream.read_to_end(&mut sent)?;
    }
    ensure!(sent.is_empty() && sandbox.read("out").is_empty(), "bytes have left");
    ensure!(
        datagrams.recv(&mut [0; 64]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock),
        "a datagram has left"
    );
    let logged = outcome.stderr.split("mvx:").next().unwrap_or_default();
    ensure!(!logged.contains("secret"), "the line has left: {logged}");
    Ok(())
}

fn with_every_profile(sandbox: &Sandbox) -> Result<()> {
    let (program, profiles) = (build(sandbox, "leaks")?, sandbox.bare(MVX).arg("profiles").output()?);
    let names: Vec<_> = profiles.lines().filter_map(|line| line.strip_prefix("[program.")?.strip_suffix(']')).collect();
    ensure!(names.len() > 5, "`mvx profiles` lists only {names:?}");
    for name in names {
        let copy = sandbox.aside(name);
        std::fs::hard_link(&program, &copy)?;
        for case in CASES.into_iter().filter(|(case, _)| case.contains("binary") || case.starts_with("text")) {
            expect_stopped(sandbox, Place::Shm.mode(), &copy, case).with_context(|| format!("{} as {name}", case.0))?;
            ensure!(super::is_listed(sandbox, &[&format!("profile {name} ")])?, "the profile {name} was not applied");
        }
    }
    Ok(())
}

fn example(sandbox: &Sandbox, place: Place) -> Result<()> {
    let script = r#""$@" perl -e 'print [], "\n"' | cat; exit "${PIPESTATUS[0]}""#;
    let outcome = sandbox.bare("bash").args(["-c", script, "bash"]).args(place.mode().prefix()).run()?;
    outcome.expect(Status::Exited(123))?;
    ensure!(outcome.stdout.is_empty(), "the address has left");
    Ok(())
}

/// One follower differs in more than an address, in the same write or in another call, and the other only in that.
fn vote(sandbox: &Sandbox, place: Place) -> Result<()> {
    let build =
        |name, flags: &[&str]| sandbox.compile("tests/suite/addresses/voter.c", name, &[&["-pie"], flags].concat());
    let honest = build("honest", &["-DLINE=\"good %p\\n\""])?;
    for line in ["-DLINE=\"evil %p\\n\"", "-DLINE=\"longer %p\\n\""] {
        let rogue = build("rogue", &[line])?;
        let options = ["--on-divergence", "vote", "--variant", &rogue, "--variant", &honest];
        let outcome = sandbox.under(&sandbox.reporting(place.mode()).with(&options), &honest).run()?;
        outcome.expect(Status::Exited(0))?;
        let report = sandbox.report()?;
        let is_outvoted = report["divergences"][0]["response"]["dropped"] == serde_json::json!([1]);
        ensure!(is_outvoted && report["masked"] == 2 && report["unprotected"] == false, "{report:#}");
    }
    Ok(())
}
