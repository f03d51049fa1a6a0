//! Whole programs that embed the library. This executable is each of them, and the test that runs it.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, ExitCode, Output, Stdio};
use std::{env, fs, thread};

use libtest_mimic::{Arguments, Trial};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

const ROLE: &str = "HOST_ROLE";

fn main() -> Result<ExitCode, mvx::Error> {
    match env::var(ROLE).as_deref() {
        Ok("protected") => protected(),
        Ok("bystander") => bystander(),
        _ => Ok(libtest_mimic::run(&Arguments::from_args(), trials()).exit_code()),
    }
}

/// Obeys a line of input at a time.
fn protected() -> Result<ExitCode, mvx::Error> {
    if !mvx::is_protected() {
        // As a runtime would. This thread has no signal blocked.
        thread::spawn(thread::park);
    }
    mvx::protect()?;
    mvx::protect()?;
    println!("{:?}", env::args().collect::<Vec<_>>());
    for line in std::io::stdin().lines().map_while(Result::ok) {
        match &*line {
            "leak" => println!("{:p}", Box::new(0)),
            "nest" => println!("{}", mvx::Command::new("true").status().unwrap_err()),
            _ => {}
        }
    }
    Ok(ExitCode::from(3))
}

/// Has a child and a signal of its own, and finds both as it left them.
fn bystander() -> Result<ExitCode, mvx::Error> {
    let signals = || {
        let status = fs::read_to_string("/proc/thread-self/status").unwrap();
        let lines = status.lines().filter(|line| ["SigBlk", "SigIgn", "SigCgt"].contains(&line.get(..6).unwrap_or("")));
        lines.map(String::from).collect::<Vec<_>>()
    };
    // glibc sets a handler of its own with the first thread.
    thread::spawn(|| {}).join().unwrap();
    let (before, mut own) = (signals(), process::Command::new("sh").args(["-c", "exit 9"]).spawn().unwrap());
    assert!(mvx::Command::new("true").output()?.status.success());
    assert_eq!(mvx::Command::new("/no/such/program").exec().kind(), mvx::ErrorKind::NotFound);
    let mut running = mvx::Command::new("cat").stdin(Stdio::piped()).spawn()?;
    assert_eq!(signals(), before);

    // This would end the process if one of the library's threads took it.
    let wanted = SigSet::from(Signal::SIGUSR1);
    wanted.thread_block().unwrap();
    kill(Pid::this(), Signal::SIGUSR1).unwrap();
    assert_eq!(wanted.wait(), Ok(Signal::SIGUSR1));

    assert!(running.wait()?.success());
    assert_eq!(own.wait().unwrap().code(), Some(9));
    assert_eq!(waitpid(None, Some(WaitPidFlag::WNOHANG)), Err(nix::Error::ECHILD));
    Ok(ExitCode::SUCCESS)
}

fn host(role: &str) -> process::Command {
    let mut command = process::Command::new(env::current_exe().unwrap());
    command.env(ROLE, role).arg0("host").process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn run(command: &mut process::Command, input: &str) -> (Option<i32>, String, String) {
    let mut child = command.spawn().unwrap();
    let _ = child.stdin.as_mut().unwrap().write_all(input.as_bytes());
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

fn protect_runs_the_program_once_with_the_options_of_the_environment() {
    let report = tempfile::NamedTempFile::new().unwrap();
    let outcome = run(host("protected").arg("a b").env("MVX_VARIANTS", "3").env("MVX_REPORT", report.path()), "");
    assert_eq!(outcome, (Some(3), "[\"host\", \"a b\"]\n".into(), String::new()));
    let report: mvx::Report = serde_json::from_slice(&fs::read(report.path()).unwrap()).unwrap();
    assert_eq!(report.variants.len(), 3);
}

fn protect_stops_a_leak() {
    let (code, stdout, stderr) = run(&mut host("protected"), "leak\n");
    assert!(code == Some(123) && !stdout.contains("0x") && stderr.contains("diverged"), "{stdout}{stderr}");
}

fn protect_fails_closed() {
    for (name, value, word) in [("MVX_POLICY", "quick", "MVX_POLICY"), ("MVX_VARIANTS", "0", "at least 1")] {
        let (code, stdout, stderr) = run(host("protected").env(name, value), "");
        assert!(code == Some(1) && stdout.is_empty() && stderr.contains(word), "{stdout}{stderr}");
    }
}

fn protect_keeps_the_pid_to_signal_and_no_other_thread() {
    let mut child = host("protected").spawn().unwrap();
    let _input = child.stdin.take();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    while fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().count() > 1 {
        assert_eq!(child.try_wait().unwrap(), None);
        thread::sleep(std::time::Duration::from_millis(5));
    }
    kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
}

fn a_protected_program_is_told_not_to_nest() {
    let (code, stdout, stderr) = run(&mut host("protected"), "nest\n");
    assert!(code == Some(3) && stdout.contains("under mvx already"), "{stdout}{stderr}");
}

fn the_hosts_signals_and_children_are_left_alone() {
    assert_eq!(run(&mut host("bystander"), ""), (Some(0), String::new(), String::new()));
}

fn trials() -> Vec<Trial> {
    macro_rules! named {
        ($($test:ident),*) => { vec![$(Trial::test(stringify!($test), || Ok::<_, _>(()).map(|()| $test()))),*] };
    }
    named![
        protect_runs_the_program_once_with_the_options_of_the_environment,
        protect_stops_a_leak,
        protect_fails_closed,
        protect_keeps_the_pid_to_signal_and_no_other_thread,
        a_protected_program_is_told_not_to_nest,
        the_hosts_signals_and_children_are_left_alone
    ]
}
