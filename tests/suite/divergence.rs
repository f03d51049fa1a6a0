//! Checks that a variant that misbehaves is stopped before it has any effect, and that the report says why.

use crate::Suite;
use crate::harness::{Launch, Mode, PATIENCE, Place, Sandbox, Status};
use anyhow::{Context, Result, ensure};
use std::io::{ErrorKind, Read};
use std::net::TcpListener;

pub const DIVERGED: Status = Status::Exited(123);

/// One way to misbehave, and what mvx must say about it.
#[derive(Clone, Copy)]
pub struct Case {
    /// `file::function`, in `tests/divergent`.
    name: &'static str,
    kind: &'static str,
    syscall: Option<&'static str>,
    argument: Option<&'static str>,
    offset: Option<u64>,
    /// Words of the message, beyond the call and the argument.
    mentions: &'static [&'static str],
}

impl Case {
    const fn new(name: &'static str, kind: &'static str) -> Self {
        Self { name, kind, syscall: None, argument: None, offset: None, mentions: &[] }
    }

    const fn call(name: &'static str, syscall: &'static str) -> Self {
        Self { syscall: Some(syscall), ..Self::new(name, "call") }
    }

    pub const fn argument(name: &'static str, syscall: &'static str, argument: &'static str) -> Self {
        Self { syscall: Some(syscall), argument: Some(argument), ..Self::new(name, "argument") }
    }

    const fn at(self, offset: u64) -> Self {
        Self { offset: Some(offset), ..self }
    }

    const fn mentions(self, mentions: &'static [&'static str]) -> Self {
        Self { mentions, ..self }
    }

    /// The argument that makes the program run this case.
    pub fn function(&self) -> &'static str {
        self.name.rsplit("::").next().unwrap_or_default()
    }

    /// Builds the program that misbehaves.
    pub fn rogue(&self, sandbox: &Sandbox) -> Result<String> {
        self.build(sandbox, "rogue", "-DROGUE=1")
    }

    pub fn honest(&self, sandbox: &Sandbox) -> Result<String> {
        self.build(sandbox, "honest", "-DROGUE=0")
    }

    fn build(&self, sandbox: &Sandbox, name: &str, define: &str) -> Result<String> {
        sandbox.compile(&self.source(), name, &[define, "-pie"])
    }

    pub fn source(&self) -> String {
        format!("tests/divergent/{}.c", self.name.split("::").next().unwrap_or_default())
    }

    /// Runs the rogue build as the leader and the honest one as its follower.
    pub fn check(&self, sandbox: &Sandbox, mode: Mode) -> Result<()> {
        self.check_leader(sandbox, mode.with(&["--variant", &self.honest(sandbox)?]), &self.rogue(sandbox)?)
    }

    /// The same, for a `mode` that has its honest follower.
    pub fn check_leader(&self, sandbox: &Sandbox, mode: Mode, rogue: &str) -> Result<()> {
        let patience: &[&str] = if self.kind == "timeout" { &["--timeout", "1s"] } else { &[] };
        let mode = sandbox.reporting(mode).with(patience);
        self.expect_stopped(sandbox, sandbox.under(&mode, rogue).arg(self.function()))
    }

    /// Checks that `launch`, which writes a report, ends in this divergence and has no effect.
    pub fn expect_stopped(&self, sandbox: &Sandbox, launch: Launch) -> Result<()> {
        prepare(sandbox)?;
        let before = sandbox.snapshot()?;
        let outcome = launch.run()?;
        outcome.expect(DIVERGED)?;
        ensure!(outcome.stdout.is_empty(), "the program printed {:.200}", outcome.stdout);
        sandbox.snapshot()?.expect(&before).context("the program had an effect")?;

        outcome.expect_message(&["mvx", "diverge"])?;
        outcome.expect_message(self.syscall.as_slice())?;
        outcome.expect_message(self.argument.as_slice())?;
        outcome.expect_message(self.mentions)?;

        let report = sandbox.report()?;
        ensure!(report["outcome"] == "diverged", "wrong outcome: {report:#}");
        let found = &report["divergences"][0];
        for (field, expected) in [("kind", Some(self.kind)), ("syscall", self.syscall), ("argument", self.argument)] {
            // A field of a struct may follow the argument's name, as in `times[1].tv_sec`.
            let name = found[field].as_str().and_then(|text| text.split(['.', '[']).next());
            ensure!(expected.is_none() || name == expected, "expected {field} {expected:?}: {found:#}");
        }
        if self.syscall.is_some() {
            let text = found.to_string();
            ensure!(self.mentions.iter().all(|word| text.contains(word)), "expected {:?}: {found:#}", self.mentions);
        }
        if let Some(offset) = self.offset {
            ensure!(found["offset"] == offset, "expected offset {offset}: {found:#}");
            outcome.expect_message(&[&offset.to_string()])?;
        }
        Ok(())
    }
}

/// Leaves only the file that the cases work on.
fn prepare(sandbox: &Sandbox) -> Result<()> {
    sandbox.reset()?;
    sandbox.write("data", "the original contents\n")
}

pub const PATH: Case = Case::argument("arguments::path", "openat", "path").mentions(&["stolen", "wanted"]);
pub const BYTE: Case = Case::argument("arguments::byte", "write", "buf").at(17);
pub const READ_LENGTH: Case = Case::argument("arguments::read_length", "read", "count");
pub const TCP_SEND: Case = Case::argument("arguments::tcp_send", "sendto", "buf").at(4);

pub const CASES: &[Case] = &[
    PATH,
    BYTE,
    READ_LENGTH,
    Case::argument("arguments::flag", "openat", "flags"),
    Case::argument("arguments::mode", "openat", "mode"),
    Case::argument("arguments::directory", "openat", "dir"),
    Case::argument("arguments::length", "write", "count").mentions(&["1234", "1200"]),
    Case::argument("arguments::descriptor", "write", "fd"),
    Case::argument("arguments::offset", "pwrite64", "offset"),
    Case::argument("arguments::deep_byte", "write", "buf").at(40_000_003),
    Case::argument("arguments::vector_byte", "writev", "iov"),
    Case::argument("arguments::struct_field", "utimensat", "times"),
    Case::argument("arguments::socket_address", "bind", "addr"),
    Case::argument("arguments::passed_descriptor", "sendmsg", "msg"),
    Case::argument("arguments::exec_path", "execve", "path"),
    Case::argument("arguments::exec_argument", "execve", "argv").mentions(&["stolen", "wanted"]),
    Case::argument("arguments::exec_environment", "execve", "envp"),
    Case::argument("arguments::raw_instruction", "write", "buf"),
    Case::argument("arguments::exit_status", "exit_group", "status"),
    Case::argument("fields::lock_owner", "fcntl", "lock"),
    Case::argument("fields::long_setting", "prctl", "arg"),
    Case::argument("fields::long_request", "ioctl", "arg"),
    Case::argument("fields::huge_page_size", "shmget", "flags"),
    Case::argument("fields::binary_mount_option", "fsconfig", "value"),
    Case::argument("fields::restart_command", "reboot", "argument"),
    Case::argument("fields::clock_field", "clock_adjtime", "buf"),
    Case::argument("fields::mount_namespace", "listmount", "request"),
    Case::argument("fields::module_id", "lsm_get_self_attr", "context"),
    Case::argument("fields::utilization_limit", "sched_setattr", "attr"),
    Case::argument("fields::unknown_advice", "madvise", "advice"),
    Case::argument("fields::end_of_record", "sendmmsg", "msgs"),
    Case::argument("fields::data_after_bad_control", "sendmsg", "msg"),
    Case::argument("fields::unknown_getter", "getsockopt", "optval"),
    Case::argument("fields::filter_request", "getsockopt", "optval"),
    Case::argument("fields::group_address", "setsockopt", "optval"),
    Case::argument("fields::filter_source", "setsockopt", "optval"),
    Case::argument("fields::signature_key", "setsockopt", "optval"),
    Case::argument("fields::fanout_program", "setsockopt", "optval"),
    Case::argument("requests::asynchronous_write", "pwritev2", "iov"),
    Case::argument("requests::asynchronous_offset", "pwritev2", "offset"),
    Case::argument("requests::label", "ioctl", "label"),
    Case::argument("requests::list_entry", "ioctl", "range"),
    Case::argument("requests::ethtool_command", "ioctl", "command"),
    Case::argument("requests::ethtool_value", "ioctl", "data"),
    Case::argument("requests::route_device", "ioctl", "device"),
    Case::argument("requests::ipv6_prefix", "ioctl", "ifreq"),
    // `umask` is the call before: the message has to show what led up to a divergence.
    Case::call("calls::extra_call", "unlinkat").mentions(&["write", "umask"]),
    Case::new("calls::extra_input", "call"),
    Case::new("calls::missing_call", "call"),
    Case::new("calls::extra_fork", "call"),
    Case::new("calls::executable_memory", "call"),
    Case::new("calls::early_exit", "call"),
    Case::new("calls::leader_crashes", "crash").mentions(&["SIGSEGV"]),
    Case::new("calls::follower_crashes", "crash").mentions(&["SIGSEGV"]),
    Case::new("calls::leader_stays_away", "timeout"),
    Case::new("calls::follower_stays_away", "timeout"),
    Case::argument("descendants::in_constructor", "write", "buf"),
    Case::argument("descendants::in_handler", "write", "buf"),
    Case::argument("descendants::in_child", "write", "buf"),
    Case::argument("descendants::in_grandchild", "write", "buf"),
    Case::argument("descendants::in_thread", "write", "buf"),
    Case::argument("descendants::after_exec", "write", "buf"),
    Case::new("descendants::spinning_thread", "timeout"),
];

pub fn register(suite: &mut Suite) {
    for case in CASES {
        suite.add("divergence", case.function(), |sandbox, place| case.check(sandbox, place.mode()));
    }
    suite.add("divergence", "in_thread_parallel", |sandbox, place| {
        let case = Case::argument("descendants::in_thread", "write", "buf");
        case.check(sandbox, place.mode().with(&["--threads", "parallel"]))
    });
    suite.add("divergence", "tcp_send", tcp_send);
    suite.add("divergence", "third_variant", third_variant);
}

/// Output to a TCP socket may be held instead of run in lock-step, and must not get out either.
fn tcp_send(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mode = place.mode().with(&["--variant", &TCP_SEND.honest(sandbox)?]);
    expect_nothing_sent(sandbox, mode, &TCP_SEND.rogue(sandbox)?)
}

pub fn expect_nothing_sent(sandbox: &Sandbox, mode: Mode, rogue: &str) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let port = listener.local_addr()?.port().to_string();
    TCP_SEND.expect_stopped(sandbox, sandbox.under(&sandbox.reporting(mode), rogue).args(["tcp_send", &port]))?;

    let (mut connection, _) = listener.accept().context("the program never connected")?;
    connection.set_read_timeout(Some(PATIENCE))?;
    let mut received = Vec::new();
    if let Err(error) = connection.read_to_end(&mut received) {
        ensure!(error.kind() == ErrorKind::ConnectionReset, error);
    }
    ensure!(received.is_empty(), "the peer received {:?}", String::from_utf8_lossy(&received));
    Ok(())
}

/// The leader has to wait for every follower, not only the first.
fn third_variant(sandbox: &Sandbox, place: Place) -> Result<()> {
    let rogue = PATH.rogue(sandbox)?;
    let mode = sandbox.reporting(place.mode()).with(&["--variant", &rogue, "--variant", &PATH.honest(sandbox)?]);
    PATH.expect_stopped(sandbox, sandbox.under(&mode, &rogue).arg(PATH.function()))
}
