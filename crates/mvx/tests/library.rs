//! `mvx::Command`, as a user of the library would call it.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use std::time::Duration;
use std::{fs, thread};

use futures_lite::StreamExt;
use futures_lite::future::block_on;
use mvx::report::{DivergenceKind, Outcome};
use mvx::{Command, ErrorKind, Event, OnDivergence, Policy, Transport};

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success() && output.divergence.is_none(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Builds a program that prints `text`.
fn printer(directory: &Path, text: &str, flags: &[&str]) -> PathBuf {
    let (source, program) = (directory.join("printer.c"), directory.join(text));
    fs::write(&source, format!("#include <stdio.h>\nint main(void) {{ puts(\"{text}\"); }}\n")).unwrap();
    assert!(process::Command::new("cc").arg(source).args(flags).arg("-o").arg(&program).status().unwrap().success());
    program
}

#[test]
fn output_holds_both_streams_the_status_and_the_report() {
    let output = shell("echo out; echo err >&2; exit 3").variants(3).policy(Policy::Strict).output().unwrap();
    assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"out\n"[..], &b"err\n"[..]));
    assert_eq!((output.status.code(), output.report.outcome), (Some(3), Outcome::Exited));
    assert!(output.divergence.is_none());
    assert_eq!(output.report.variants.len(), 3);
    assert!(output.report.calls.lockstep > 0);
}

#[test]
fn output_larger_than_a_pipe_on_both_streams_arrives() {
    let output = shell("head -c 300000 /dev/zero >&2; head -c 200000 /dev/zero").output().unwrap();
    assert_eq!((output.stdout.len(), output.stderr.len()), (200_000, 300_000));
}

#[test]
fn status_is_the_programs_own() {
    let mut command = shell("exit 42");
    for transport in [Transport::Shm, Transport::Tcp] {
        assert_eq!(command.transport(transport).status().unwrap().code(), Some(42));
    }
    assert_eq!(shell("kill -TERM $$").status().unwrap().signal(), Some(libc::SIGTERM));
}

#[test]
fn input_is_piped_and_is_empty_by_default() {
    let mut child =
        Command::new("tr").args(["a-z", "A-Z"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(b"quiet").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"QUIET");
    assert_eq!(stdout(&mut Command::new("cat")), "");
}

#[test]
fn streams_hold_for_every_run() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut command = shell("cat; echo err >&2");
    command.stdin(Stdio::piped()).stdout(file.reopen().unwrap()).stderr(Stdio::null());
    for text in ["one", "two"] {
        let mut child = command.spawn().unwrap();
        write!(child.stdin.as_mut().unwrap(), "{text}").unwrap();
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(command.output().unwrap().stderr, b"");
    assert_eq!(fs::read_to_string(&file).unwrap(), "onetwo");
}

#[test]
fn a_command_does_not_keep_a_pipe_open() {
    let ((reader, writer), mut command) = (std::io::pipe().unwrap(), Command::new("echo"));
    assert!(command.stdout(writer).status().unwrap().success());
    assert_eq!(std::io::read_to_string(reader).unwrap(), "\n");
}

#[test]
fn the_environment_is_just_what_was_asked_for() {
    let mut command = Command::new("/usr/bin/env");
    command.env("LOST", "1").env_clear().envs([("B", "1"), ("GONE", "1"), ("A", "2")]).env_remove("GONE");
    assert_eq!(stdout(&mut command), "B=1\nA=2\n");
    assert_eq!(stdout(Command::new("printenv").arg("PATH")).trim_end(), std::env::var("PATH").unwrap());
}

#[test]
fn the_program_works_in_its_directory_and_acts_once() {
    let directory = tempfile::tempdir().unwrap();
    stdout(shell("echo line >>file").current_dir(&directory));
    assert_eq!(fs::read_to_string(directory.path().join("file")).unwrap(), "line\n");
}

#[test]
fn kill_ends_a_blocked_program() {
    let mut child = shell("echo $$; read line").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    // Kept open, so that only the kill can end the read.
    let _input = child.stdin.take();
    let (mut output, mut line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    output.read_line(&mut line).unwrap();
    assert_eq!(line.trim_end(), child.id().to_string());
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
    assert_eq!(output.read_to_end(&mut Vec::new()).unwrap(), 0);
    assert!(child.report().unwrap().divergences.is_empty());
    child.kill().unwrap();
}

#[test]
fn a_variant_that_differs_stops_the_output() {
    let directory = tempfile::tempdir().unwrap();
    let [leader, follower] = ["same-a", "same-b"].map(|text| printer(directory.path(), text, &[]));
    assert_eq!(stdout(Command::new(&leader).variant(&leader)), "same-a\n");

    let output = Command::new(&leader).variant(&follower).output().unwrap();
    assert_eq!((output.status.code(), output.report.outcome), (Some(123), Outcome::Diverged));
    assert_eq!(output.stdout, b"");
    let divergence = output.divergence.unwrap();
    assert_eq!((divergence.kind, divergence.offset), (DivergenceKind::Argument, Some(5)));
    assert_eq!((divergence.syscall.as_deref(), divergence.argument.as_deref()), (Some("write"), Some("buf")));
}

#[test]
fn errors_have_a_kind_and_name_their_cause() {
    let directory = tempfile::tempdir().unwrap();
    let [missing, plain] = ["missing", "plain"].map(|name| directory.path().join(name));
    fs::write(&plain, "").unwrap();
    // Its header says RISC-V.
    let foreign = printer(directory.path(), "foreign", &[]);
    let patch = ["-c", r#"printf '\363' | dd of="$0" bs=1 seek=18 conv=notrunc status=none"#];
    assert!(std::process::Command::new("sh").args(patch).arg(&foreign).status().unwrap().success());
    for (program, kind, code) in [
        (missing.clone(), ErrorKind::NotFound, 127),
        (plain, ErrorKind::NotExecutable, 126),
        (foreign, ErrorKind::Unmonitorable, 125),
    ] {
        let error = Command::new(&program).spawn().unwrap_err();
        assert_eq!((error.kind(), error.exit_code()), (kind, code), "{error}");
        assert!(error.to_string().contains(program.to_str().unwrap()), "{error}");
    }
    assert_eq!(Command::new("true").variants(0).status().unwrap_err().kind(), ErrorKind::Options);
    let error = std::io::Error::from(Command::new("true").arg("a\0b").status().unwrap_err());
    assert!(error.kind() == std::io::ErrorKind::InvalidInput && error.to_string().contains("NUL"), "{error}");
    let error = Command::new("true").current_dir(&missing).status().unwrap_err();
    assert!(error.to_string().contains(missing.to_str().unwrap()), "{error}");
}

#[test]
fn threads_run_commands_at_once() {
    // Each waits for its input, so all are running before any ends.
    let start = || Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let children = [(); 6].map(|()| thread::spawn(start)).map(|thread| thread.join().unwrap());
    thread::scope(|scope| {
        for (number, mut child) in children.into_iter().enumerate() {
            scope.spawn(move || {
                write!(child.stdin.as_mut().unwrap(), "{number}").unwrap();
                let output = child.wait_with_output().unwrap();
                assert!(output.status.success(), "{output:?}");
                assert_eq!(output.stdout, number.to_string().as_bytes());
            });
        }
    });
}

#[test]
fn the_page_of_system_calls_is_current() {
    let output = process::Command::new(env!("CARGO_BIN_EXE_mvx")).args(["syscalls", "--markdown"]).output().unwrap();
    let page = fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/syscalls.md")).unwrap();
    assert!(output.stdout == page, "stale: run `cargo run -p mvx -- syscalls --markdown >docs/syscalls.md`");
}

#[test]
fn try_wait_does_not_wait_and_leaves_the_input_open() {
    let mut child = shell("read line; exit $line").stdin(Stdio::piped()).spawn().unwrap();
    assert_eq!(child.try_wait().unwrap(), None);
    writeln!(child.stdin.as_mut().unwrap(), "7").unwrap();
    assert_eq!(child.events().count(), 0);
    assert_eq!(child.try_wait().unwrap().unwrap().code(), Some(7));
}

#[test]
fn arg0_and_ids_are_set() {
    assert_eq!(stdout(shell("echo $0").arg0("other")), "other\n");
    let user = if nix::unistd::getuid().is_root() { 65534 } else { nix::unistd::getuid().as_raw() };
    assert_eq!(stdout(Command::new("/usr/bin/id").arg("-u").uid(user).current_dir("/")), format!("{user}\n"));
}

#[tokio::test]
async fn one_thread_of_a_runtime_waits_for_many() {
    // The first can end only after the second has run, so neither may block the thread.
    let (reader, writer) = std::io::pipe().unwrap();
    let first = Command::new("cat").stdin(reader).output_async();
    let second = Command::new("echo").arg("through").stdout(writer).status_async();
    let (first, second) = tokio::try_join!(tokio::spawn(first), tokio::spawn(second)).unwrap();
    assert!(second.unwrap().success());
    assert_eq!(first.unwrap().stdout, b"through\n");
    assert_eq!(stdout(Command::new("echo").arg("blocking")), "blocking\n");
}

#[tokio::test]
async fn a_wait_may_be_given_up_and_a_drop_kills() {
    let mut command = Command::new("cat");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn_async().await.unwrap();
    let (_input, mut output) = (child.stdin.take(), child.stdout.take().unwrap());
    assert!(tokio::time::timeout(Duration::from_millis(10), child.wait_async()).await.is_err());
    drop(child);
    assert_eq!(output.read_to_end(&mut Vec::new()).unwrap(), 0);
}

#[test]
fn events_tell_of_a_divergence_while_the_program_runs() {
    let script = r#"$| = 1; print [], "\n"; <STDIN>; exit 4"#;
    let mut command = Command::new("perl");
    command.args(["-e", script]).on_divergence(OnDivergence::Log).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut child = command.spawn().unwrap();
    let mut divergences = child.event_stream().filter_map(|event| match event {
        Event::Diverged(divergence) => Some(divergence),
        _ => None,
    });
    assert_eq!(block_on(divergences.next()).unwrap().syscall.as_deref(), Some("write"));
    assert_eq!(child.try_wait().unwrap(), None);
    assert_eq!(child.wait().unwrap().code(), Some(4));
    assert!(block_on(divergences.next()).is_none());

    let text = serde_json::to_string(child.report().unwrap()).unwrap();
    assert_eq!(serde_json::from_str::<mvx::Report>(&text).unwrap().divergences.len(), 1);
}

#[test]
fn a_warning_is_an_event_and_not_the_programs_output() {
    let child = Command::new("perl").args(["-e", "syscall 999"]).stderr(Stdio::piped()).spawn().unwrap();
    assert!(child.events().any(|event| matches!(event, Event::Warning(text) if text.contains("999"))));
    assert_eq!(child.wait_with_output().unwrap().stderr, b"");
}

#[test]
fn later_calls_win_over_a_configuration() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("mvx.toml");
    fs::write(&file, "variants = 4\n[program.true]\npolicy = 'fast'\n").unwrap();
    let report = Command::new("true").config(&file).unwrap().variants(3).output().unwrap().report;
    assert_eq!(report.variants.len(), 3);
    assert!(report.relaxations.iter().any(|relaxation| relaxation.contains("fast")), "{report:?}");
    assert_eq!(Command::new("true").config(directory.path()).unwrap_err().kind(), ErrorKind::Options);
}
