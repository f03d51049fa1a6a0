//! Held output, and its hazards. Each test is the reader for one of the ways in which `held/sender.c` sends.

use crate::Suite;
use crate::harness::{Job, Mode, PATIENCE, Place, Sandbox, Status, wait_until};
use anyhow::{Context, Result, ensure};
use nix::libc;
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::socket::{setsockopt, sockopt};
use nix::unistd::Pid;
use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};

const BURST: usize = 120_000;
const STREAM: usize = 1 << 20;
const PERIOD: usize = 251;
const DIVERGED: i32 = 123;

pub fn register(suite: &mut Suite) -> Result<()> {
    for way in ["edges_choked", "edges_tiny_buffer", "blocking_choked", "two_processes", "shared_memory", "two_threads"]
    {
        suite.add("held", way, move |sandbox, place| whole(sandbox, place.mode(), way, STREAM));
    }
    for way in ["close_at_once", "shut_down_at_once"] {
        suite.add("held", way, move |sandbox, place| ends_before_the_reader_starts(sandbox, place, way));
    }
    suite.add_all(
        "held",
        &[
            ("exit_at_once", exit_at_once),
            ("bounded", bounded),
            ("compute", |sandbox, place| answers_and_never_waits(sandbox, place, "compute")),
            ("always_ready", |sandbox, place| answers_and_never_waits(sandbox, place, "always_ready")),
            ("close_file", |sandbox, place| whole(sandbox, place.mode(), "close_file", 4000)),
            ("reset", reset),
            ("leak", leak),
            ("waits", waits),
        ],
    );
    for signal in [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT, Signal::SIGUSR1, Signal::SIGQUIT] {
        suite.add("held", &format!("until_{signal}"), move |sandbox, place| {
            nothing_is_lost(sandbox, place, "until_signal", signal)
        });
    }
    for (way, signal) in [
        ("until_signal_to_other_thread", Signal::SIGTERM),
        ("until_unblocked", Signal::SIGTERM),
        ("until_fault", Signal::SIGSEGV),
        ("until_overflow", Signal::SIGSEGV),
        ("until_abort", Signal::SIGABRT),
    ] {
        suite.add("held", way, move |sandbox, place| nothing_is_lost(sandbox, place, way, signal));
    }
    let quic = || Place::Shm.mode().with(&["--transport", "quic"]);
    suite.add_once("held::quic::edges_choked", move |sandbox| whole(sandbox, quic(), "edges_choked", STREAM));
    suite.add_once("held::shm::three_variants", |sandbox| {
        whole(sandbox, Place::Shm.mode().with(&["--variants", "3"]), "edges_choked", STREAM)
    });
    suite.add_once("held::shm::huge_write", |sandbox| huge_write(sandbox, &[]));
    suite.add_once("held::shm::huge_write_while_rotating", |sandbox| huge_write(sandbox, &["--rotate-leader", "5ms"]));
    Ok(())
}

struct Sender<'a> {
    job: Job,
    listener: TcpListener,
    sandbox: &'a Sandbox,
}

impl<'a> Sender<'a> {
    /// The reader's buffer is tiny.
    fn start(sandbox: &'a Sandbox, mode: Mode, way: &str) -> Result<Self> {
        Self::with_buffer(sandbox, mode, way, 4096)
    }

    fn with_buffer(sandbox: &'a Sandbox, mode: Mode, way: &str, size: usize) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        setsockopt(&listener, sockopt::RcvBuf, &size)?;
        listener.set_nonblocking(true)?;
        let program = sandbox.compile("tests/suite/held/sender.c", "sender", &["-pie"])?;
        let launch = sandbox.under(&sandbox.reporting(mode.with(&["--timeout", "60s"])), &program);
        let job = launch.args([way, &listener.local_addr()?.port().to_string()]).spawn()?;
        Ok(Self { job, listener, sandbox })
    }

    fn accept(&self) -> Result<TcpStream> {
        let mut stream = None;
        self.job.wait_until("a connection", || {
            stream = self.listener.accept().ok();
            Ok(stream.is_some())
        })?;
        let (stream, _) = stream.context("no connection")?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(stream)
    }

    /// Checks that the sender ends well, and returns how many of its calls were held.
    fn finish(&mut self) -> Result<u64> {
        self.job.close_input();
        self.job.wait()?.expect(Status::Exited(0))?;
        self.sandbox.expect_agreement("exited")?["calls"]["held"].as_u64().context("no count")
    }

    fn finish_having_held(&mut self) -> Result<()> {
        ensure!(self.finish()? > 0, "nothing was held");
        Ok(())
    }
}

/// Reads to the end, and checks every byte.
fn expect_pattern(stream: &mut TcpStream, length: usize) -> Result<()> {
    let mut buffer = vec![0; 1 << 16];
    let pattern: Vec<_> = (0..buffer.len() + PERIOD).map(|offset| (offset % PERIOD) as u8).collect();
    let mut total = 0;
    while let got @ 1.. = stream.read(&mut buffer).with_context(|| format!("reading after {total} bytes"))? {
        ensure!(buffer[..got] == pattern[total % PERIOD..][..got], "wrong bytes after {total}");
        total += got;
    }
    ensure!(total == length, "{total} bytes arrived instead of {length}");
    Ok(())
}

fn expect_text(stream: &mut TcpStream, text: &str) -> Result<()> {
    crate::service::exchange(stream, "", text)
}

fn whole(sandbox: &Sandbox, mode: Mode, way: &str, length: usize) -> Result<()> {
    let mut sender = Sender::start(sandbox, mode, way)?;
    expect_pattern(&mut sender.accept()?, length)?;
    sender.finish_having_held()
}

fn ends_before_the_reader_starts(sandbox: &Sandbox, place: Place, way: &str) -> Result<()> {
    let mut sender = Sender::start(sandbox, place.mode(), way)?;
    let mut stream = sender.accept()?;
    sender.job.wait_for_output("done")?;
    expect_pattern(&mut stream, BURST)?;
    sender.finish_having_held()
}

/// mvx returns, as the bare program would, and its core stays until the reader has everything.
fn exit_at_once(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mut sender = Sender::start(sandbox, place.mode(), "exit_at_once")?;
    let mut stream = sender.accept()?;
    sender.finish_having_held()?;
    let processes = sender.job.processes();
    expect_pattern(&mut stream, BURST)?;
    wait_until("the core to end", || Ok(!processes.iter().any(|process| process.is_alive())))
}

fn bounded(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mut sender = Sender::start(sandbox, place.mode(), "fill")?;
    let mut stream = sender.accept()?;
    sender.finish_having_held()?;
    let sent = sender.job.stdout().trim().parse()?;
    ensure!(sent <= 400_000, "{sent} bytes were taken for a socket with room for 400,000");
    expect_pattern(&mut stream, sent)
}

fn answers_and_never_waits(sandbox: &Sandbox, place: Place, way: &str) -> Result<()> {
    let sender = Sender::start(sandbox, place.mode(), way)?;
    expect_text(&mut sender.accept()?, "answer")
}

fn reset(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mut sender = Sender::start(sandbox, place.mode(), "reset")?;
    let proc = |pid: Pid, file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    for round in 0..3 {
        let mut stream = sender.accept()?;
        sender.job.wait_for_output(&format!("round {round} of"))?;
        let leader = Pid::from_raw(sender.job.stdout().split_whitespace().last().context("no pid")?.parse()?);
        let mut pids = sender.job.processes().into_iter().map(|process| process.pid);
        let follower =
            pids.find(|pid| *pid != leader && proc(*pid, "comm") == "mvx1:sender\n").context("no follower")?;
        kill(follower, Signal::SIGSTOP)?;
        wait_until("the follower to stop", || Ok(proc(follower, "status").contains("(stopped)")))?;
        stream.write_all(b"x")?;
        let in_futex = format!("{} ", libc::SYS_futex);
        sender.job.wait_until("the leader to wait for it", || Ok(proc(leader, "syscall").starts_with(&in_futex)))?;

        stream.set_nonblocking(true)?;
        let early = stream.read(&mut [0]);
        ensure!(early.is_err_and(|error| error.kind() == ErrorKind::WouldBlock), "bytes left without agreement");
        setsockopt(&stream, sockopt::Linger, &libc::linger { l_onoff: 1, l_linger: 0 })?;
        drop(stream);
        kill(follower, Signal::SIGCONT)?;
    }
    ensure!(sender.finish()? == 6, "not each round's `TCP_NODELAY` and send were held");
    Ok(())
}

fn leak(sandbox: &Sandbox, place: Place) -> Result<()> {
    let sender = Sender::start(sandbox, place.mode(), "leak")?;
    let streams = [sender.accept()?, sender.accept()?];
    sender.job.wait()?.expect(Status::Exited(DIVERGED))?;
    let [first, second] = streams.map(std::io::read_to_string);
    let (first, second) = (first?, second?);
    ensure!(["sent ", "sent agreed "].contains(&first.as_str()) && second.is_empty(), "got {first:?} and {second:?}");
    ensure!(sandbox.report()?["calls"]["held"].as_u64() >= Some(3), "the leak was not held");
    Ok(())
}

fn waits(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mut sender = Sender::start(sandbox, place.mode(), "waits")?;
    let mut stream = sender.accept()?;
    expect_text(&mut stream, "abcdefg")?;
    stream.write_all(b"reply")?;
    sender.finish_having_held()
}

fn huge_write(sandbox: &Sandbox, options: &[&str]) -> Result<()> {
    let mut sender = Sender::with_buffer(sandbox, Place::Shm.mode().with(options), "huge", 200_000)?;
    expect_pattern(&mut sender.accept()?, 96 << 20)?;
    sender.finish().map(drop)
}

/// The sender dies of `signal`, which the test sends to its whole group unless the sender sees to it.
fn nothing_is_lost(sandbox: &Sandbox, place: Place, way: &str, signal: Signal) -> Result<()> {
    let sender = Sender::with_buffer(sandbox, place.mode(), way, 200_000)?;
    let (mut stream, mut received) = (sender.accept()?, vec![0; 1000]);
    stream.read_exact(&mut received)?;
    if way.starts_with("until_signal") {
        killpg(sender.job.pid(), signal)?;
    }
    stream.read_to_end(&mut received)?;
    sender.job.wait()?.expect(Status::Signalled(signal))?;
    let written = usize::from_ne_bytes(*fs::read(sandbox.work().join("count"))?.first_chunk().context("no count")?);
    ensure!(received.len() >= written, "{} of {written} bytes arrived", received.len());
    ensure!(sandbox.expect_agreement("signalled")?["calls"]["held"].as_u64() >= Some(100), "little was held");
    Ok(())
}
