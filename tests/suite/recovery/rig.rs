//! Runs `server.c` under mvx with one rogue variant, and talks to it as a client that notices any lost or doubled byte.

use crate::harness::{Job, Mode, Sandbox, Status};
use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use serde_json::Value;
use std::io::{self, Read, Write};
use std::net::TcpStream;

/// What the rogue does, in the order of `server.c`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    WrongAnswer,
    Crash,
    StealInput,
    Exit,
    LeaveMark,
    Spin,
    /// The honest build spins meanwhile.
    CrashBesideSpin,
}

pub struct Builds {
    pub honest: String,
    pub rogue: String,
}

impl Builds {
    pub fn new(sandbox: &Sandbox) -> Result<Self> {
        let build = |name, rogue| sandbox.compile("tests/suite/recovery/server.c", name, &["-pie", rogue]);
        Ok(Self { honest: build("honest", "-DROGUE=0")?, rogue: build("rogue", "-DROGUE=1")? })
    }

    /// `cast` has a letter for each variant, the leader first: `h` for the honest build, and `r` for the rogue.
    pub fn start(&self, sandbox: &Sandbox, mode: Mode, cast: &str, style: &str) -> Result<Server> {
        let mut programs = cast.chars().map(|letter| if letter == 'r' { &self.rogue } else { &self.honest });
        let leader = programs.next().context("no leader")?;
        let mode = programs.fold(sandbox.reporting(mode), |mode, program| mode.with(&["--variant", program]));
        let job = sandbox.bare(&self.honest).arg("activate").args(mode.prefix()).args([leader, style]).spawn()?;
        job.wait_for_output("\n")?;
        Ok(Server { port: job.stdout().trim().parse()?, job })
    }
}

pub struct Server {
    pub job: Job,
    pub port: u16,
}

impl Server {
    pub fn connect(&self) -> io::Result<Client> {
        Client::new(self.port)
    }

    /// Ends a server that is still at work, and returns the report.
    pub fn stop(self, sandbox: &Sandbox) -> Result<Value> {
        self.job.signal(Signal::SIGTERM)?;
        self.job.wait()?.expect(Status::Exited(0))?;
        let report = sandbox.report()?;
        ensure!(report["outcome"] == "exited", "{report:#}");
        Ok(report)
    }

    /// Waits for the abort at a divergence, and returns that from the report.
    pub fn expect_abort(self, sandbox: &Sandbox, words: &[&str]) -> Result<Value> {
        let outcome = self.job.wait()?;
        outcome.expect(Status::Exited(123))?;
        outcome.expect_message(words)?;
        let report = sandbox.report()?;
        let last = report["divergences"].as_array().and_then(|all| all.last()).cloned().unwrap_or_default();
        ensure!(report["outcome"] == "diverged" && last["response"]["action"] == "aborted", "{report:#}");
        Ok(last)
    }
}

pub struct Client {
    stream: TcpStream,
    asked: u32,
    answered: u32,
    /// What the server gave as its process id.
    pub pid: Option<u32>,
}

impl Client {
    pub fn new(port: u16) -> io::Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(crate::harness::PATIENCE))?;
        Ok(Self { stream, asked: 0, answered: 0, pid: None })
    }

    /// Sends the request and another behind it, for a rogue to steal. Returns false if the connection has broken.
    pub fn ask(&mut self, fault: Fault) -> Result<bool> {
        let words = [self.asked, fault as u32, self.asked + 1, Fault::None as u32];
        self.asked += 2;
        let is_sent = self.stream.write_all(words.map(u32::to_ne_bytes).as_flattened()).is_ok();
        Ok(is_sent && self.receive()? && self.receive()?)
    }

    fn receive(&mut self) -> Result<bool> {
        let mut words = [[0; 4]; 3];
        match self.stream.read_exact(words.as_flattened_mut()) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Ok(false),
            read => read.context("no answer")?,
        }
        let answer = words.map(u32::from_ne_bytes);
        let expected = [self.answered, self.answered, *self.pid.get_or_insert(answer[2])];
        ensure!(answer == expected, "expected the answer {expected:?}, got {answer:?}");
        self.answered += 1;
        Ok(true)
    }

    pub fn expect_answer(&mut self, fault: Fault) -> Result<()> {
        ensure!(self.ask(fault)?, "the connection was lost at request {}", self.answered);
        Ok(())
    }
}
