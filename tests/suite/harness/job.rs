//! Starts one command, waits for it, and ends whatever it leaves behind.

use super::procfs::{self, Process};
use super::{PATIENCE, wait_until, wait_within};
use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// The whole environment of a job. The path names only the distribution's own programs.
const ENVIRONMENT: [(&str, &str); 4] =
    [("PATH", "/usr/sbin:/usr/bin:/sbin:/bin"), ("LANG", "C.UTF-8"), ("TZ", "UTC"), ("TERM", "dumb")];

/// A command that is yet to start.
pub struct Launch {
    argv: Vec<OsString>,
    directory: PathBuf,
    /// Output goes to files named after this one: a pipe would fill up, or be held open by a daemon.
    log: PathBuf,
    terminal: Option<File>,
    limit: Duration,
}

impl Launch {
    pub(super) fn new(directory: PathBuf, log: PathBuf) -> Self {
        Self { argv: Vec::new(), directory, log, terminal: None, limit: PATIENCE }
    }

    pub fn arg(self, word: impl AsRef<OsStr>) -> Self {
        self.args([word])
    }

    pub fn args(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.argv.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// Makes `terminal` the controlling terminal and all three standard streams.
    pub fn terminal(self, terminal: File) -> Self {
        Self { terminal: Some(terminal), ..self }
    }

    /// Allows for a command that is meant to take `duration`.
    pub fn lasting(self, duration: Duration) -> Self {
        Self { limit: self.limit + duration, ..self }
    }

    pub fn spawn(self) -> Result<Job> {
        fs::write(self.log.with_extension("command"), self.argv.join(" ".as_ref()).as_encoded_bytes())?;
        // Both wrappers exec, so the child's id is the command's, and that of its session.
        let mut command = Command::new("setsid");
        command.stdin(Stdio::piped());
        command.stdout(File::create(self.log.with_extension("stdout"))?);
        command.stderr(File::create(self.log.with_extension("stderr"))?);
        if let Some(terminal) = self.terminal {
            command.arg("--ctty").stdin(terminal.try_clone()?).stdout(terminal.try_clone()?).stderr(terminal);
        }
        command.args(["env", "--default-signal"]).args(&self.argv);
        command.env_clear().envs(ENVIRONMENT).env("HOME", &self.directory).current_dir(&self.directory);
        let child = command.spawn().context("cannot start setsid")?;
        Ok(Job { child, log: self.log, limit: self.limit, adopted: Vec::new() })
    }

    /// Runs the command to its end, with empty input.
    pub fn run(self) -> Result<Outcome> {
        let mut job = self.spawn()?;
        job.close_input();
        job.wait()
    }

    /// Runs a command that has to succeed, and returns what it printed.
    pub fn output(self) -> Result<String> {
        let line = self.argv.join(" ".as_ref());
        let outcome = self.run()?;
        outcome.expect(Status::Exited(0)).with_context(|| line.display().to_string())?;
        Ok(outcome.stdout)
    }
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Exited(i32),
    Signalled(Signal),
}

/// What a finished command left.
pub struct Outcome {
    pub status: Status,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn expect(&self, status: Status) -> Result<()> {
        ensure!(self.status == status, "expected {status:?}, got {:?}", self.status);
        Ok(())
    }

    /// Checks that stderr holds each of `words`.
    pub fn expect_message(&self, words: &[&str]) -> Result<()> {
        match words.iter().find(|word| !self.stderr.contains(**word)) {
            Some(word) => bail!("the message does not mention {word:?}"),
            None => Ok(()),
        }
    }
}

/// A started command. Dropping it kills its processes, and no others.
pub struct Job {
    child: Child,
    log: PathBuf,
    limit: Duration,
    adopted: Vec<Process>,
}

impl Job {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(self.pid(), signal)?)
    }

    pub fn send(&mut self, input: &str) -> Result<()> {
        Ok(self.child.stdin.as_mut().context("the input is closed")?.write_all(input.as_bytes())?)
    }

    pub fn close_input(&mut self) {
        self.child.stdin = None;
    }

    /// Waits for a daemon of this job to write its id to `pid_file`, and takes on the duty to kill it.
    pub fn adopt(&mut self, pid_file: &Path) -> Result<Process> {
        let read = || Process::find(Pid::from_raw(read_text(pid_file).strip_suffix('\n')?.parse().ok()?));
        wait_until("a daemon to write its id", || Ok(read().is_some()))?;
        let daemon = read().context("the daemon has died")?;
        self.claim(&[daemon]);
        Ok(daemon)
    }

    /// Remembers processes of this job that may lose the parent or session through which they are found.
    pub fn claim(&mut self, processes: &[Process]) {
        self.adopted.extend(processes);
    }

    /// Every process of this job.
    pub fn processes(&self) -> Vec<Process> {
        let daemons = self.adopted.iter().filter(|daemon| daemon.is_alive()).map(|daemon| daemon.pid);
        procfs::family(&daemons.chain([self.pid()]).collect::<Vec<_>>())
    }

    /// Polls until `condition` holds, and fails at once if the command ends without that.
    pub fn wait_until(&self, what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
        wait_within(self.limit, what, || {
            let status = self.status()?.filter(|_| !self.adopted.iter().any(Process::is_alive));
            match (condition()?, status) {
                (false, Some(status)) => bail!("the command ended first: {status:?}"),
                (holds, _) => Ok(holds),
            }
        })
    }

    pub fn wait_for_output(&self, text: &str) -> Result<()> {
        self.wait_until(&format!("the output {text:?}"), || Ok(self.stdout().contains(text)))
    }

    pub fn wait(&self) -> Result<Outcome> {
        wait_within(self.limit, "the command to end", || Ok(self.status()?.is_some()))?;
        let status = self.status()?.context("the status is gone")?;
        Ok(Outcome { status, stdout: self.stdout(), stderr: self.stderr() })
    }

    /// Leaves the child unreaped, so that no stranger can get its id while we may still kill by it.
    fn status(&self) -> Result<Option<Status>> {
        Ok(match waitid(Id::Pid(self.pid()), WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT)? {
            WaitStatus::Exited(_, code) => Some(Status::Exited(code)),
            WaitStatus::Signaled(_, signal, _) => Some(Status::Signalled(signal)),
            _ => None,
        })
    }

    /// What the command has printed so far.
    pub fn stdout(&self) -> String {
        read_text(&self.log.with_extension("stdout"))
    }

    pub fn stdout_bytes(&self) -> Result<Vec<u8>> {
        Ok(fs::read(self.log.with_extension("stdout"))?)
    }

    pub fn stderr(&self) -> String {
        read_text(&self.log.with_extension("stderr"))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // A process may fork between the listing and the kill, hence the repetition.
        let _ = wait_until("the job's processes to die", || {
            let living: Vec<_> = self.processes().into_iter().filter(Process::is_alive).collect();
            for process in &living {
                let _ = kill(process.pid, Signal::SIGKILL);
            }
            Ok(living.is_empty())
        });
        let _ = self.child.try_wait();
    }
}

/// The text of a file, which is empty if the file is missing.
pub(super) fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
