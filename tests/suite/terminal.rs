//! Checks job control and the keys that raise signals, at a pseudo-terminal.

use crate::Suite;
use crate::harness::{Job, Launch, Mode, Place, Sandbox, Status};
use anyhow::{Context, Result, ensure};
use nix::fcntl::OFlag;
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::signal::{Signal, kill};
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;

const CTRL_C: &str = "\x03";
const CTRL_Z: &str = "\x1a";
const PROMPT: &str = "prompt> ";

pub fn register(suite: &mut Suite) {
    suite.add_all(
        "terminal",
        &[
            ("ctrl_c_arrives_once", ctrl_c_arrives_once),
            ("ctrl_c_kills", ctrl_c_kills),
            ("ctrl_z_and_fg", ctrl_z_and_fg),
            ("interactive_bash", interactive_bash),
        ],
    );
    suite.add_once("terminal::ctrl_c_while_the_core_is_late", ctrl_c_while_the_core_is_late);
}

/// A command at a terminal, and the user's side of that terminal.
struct Terminal {
    job: Job,
    master: PtyMaster,
    screen: String,
    /// How much of the screen earlier expectations have used up.
    seen: usize,
}

impl Terminal {
    fn start(launch: Launch) -> Result<Self> {
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        grantpt(&master)?;
        unlockpt(&master)?;
        let slave =
            File::options().read(true).write(true).custom_flags(OFlag::O_NOCTTY.bits()).open(ptsname_r(&master)?)?;
        Ok(Self { job: launch.terminal(slave).spawn()?, master, screen: String::new(), seen: 0 })
    }

    fn bash(sandbox: &Sandbox, mode: &Mode) -> Result<Self> {
        sandbox.write("bashrc", format!("PS1='{PROMPT}'\nunset HISTFILE\n"))?;
        let mut terminal = Self::start(sandbox.under(mode, "bash").args(["--rcfile", "bashrc", "-i"]))?;
        terminal.press("", &[PROMPT])?;
        Ok(terminal)
    }

    /// Waits until the shell sleeps in `pselect6`. Even bare, readline misses a Ctrl-C that comes before that.
    fn await_reading(&mut self) -> Result<()> {
        let call = format!("/proc/{}/syscall", nix::unistd::tcgetpgrp(&self.master)?);
        let waiting = format!("{} ", nix::libc::SYS_pselect6);
        self.job.wait_until("the shell to read", || Ok(std::fs::read_to_string(&call)?.starts_with(&waiting)))
    }

    /// Types `keys`, and waits for each of `answers` in turn.
    fn press(&mut self, keys: &str, answers: &[&str]) -> Result<()> {
        self.master.write_all(keys.as_bytes())?;
        for answer in answers {
            self.job
                .wait_until(&format!("{answer:?} on the screen"), || {
                    // The read ends in an error either way: nothing more yet, or a closed terminal.
                    let mut bytes = Vec::new();
                    let _ = self.master.read_to_end(&mut bytes);
                    self.screen += &String::from_utf8_lossy(&bytes);
                    let found = self.screen[self.seen..].find(answer);
                    self.seen += found.map_or(0, |at| at + answer.len());
                    Ok(found.is_some())
                })
                .with_context(|| format!("the screen shows:\n{}\n", self.screen))?;
        }
        Ok(())
    }
}

fn ctrl_c_arrives_once(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mut terminal = Terminal::start(sandbox.under(&place.mode(), &sandbox.fixture("list_signals")?))?;
    terminal.press("", &["ready"])?;
    for _ in 0..5 {
        terminal.press(CTRL_C, &["got SIGINT"])?;
    }
    terminal.job.signal(Signal::SIGTERM)?;
    terminal.press("", &["got SIGTERM"])?;
    ensure!(terminal.screen.matches("got SIGINT").count() == 5, "the screen shows:\n{}", terminal.screen);
    terminal.job.wait()?.expect(Status::Exited(0))
}

/// The core's pending copies of the signal merge into one, while mvx passes on each.
fn ctrl_c_while_the_core_is_late(sandbox: &Sandbox) -> Result<()> {
    let mut terminal = Terminal::start(sandbox.under(&Place::Shm.mode(), &sandbox.fixture("list_signals")?))?;
    terminal.press("", &["ready"])?;
    let core = crate::cli::core(&terminal.job)?;
    kill(core, Signal::SIGSTOP)?;
    let pressed = (0..20).try_for_each(|_| terminal.press(CTRL_C, &["got SIGINT"]));
    kill(core, Signal::SIGCONT)?;
    pressed?;
    terminal.job.signal(Signal::SIGTERM)?;
    terminal.press("", &["got SIGTERM"])?;
    ensure!(terminal.screen.matches("got SIGINT").count() == 20, "the screen shows:\n{}", terminal.screen);
    terminal.job.wait()?.expect(Status::Exited(0))
}

fn ctrl_c_kills(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mut terminal = Terminal::start(sandbox.under(&place.mode(), "sed").args(["-u", "s/ping/pong/"]))?;
    terminal.press("ping\n", &["pong"])?;
    terminal.press(CTRL_C, &[])?;
    terminal.job.wait()?.expect(Status::Signalled(Signal::SIGINT))
}

/// A bare shell sees mvx stop and continue with its program, and a stop longer than the timeout is no divergence.
fn ctrl_z_and_fg(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mode = place.mode().with(&["--timeout", "2s"]);
    let mut terminal = Terminal::bash(sandbox, &Mode::Bare)?;
    terminal.press(&format!("'{}' sed -u s/i/o/\n", mode.prefix().join("' '")), &["\n"])?;
    terminal.press("ping\n", &["pong"])?;
    terminal.press(CTRL_Z, &["Stopped", PROMPT])?;
    terminal.press("sleep 3; fg\n", &["s/i/o/"])?;
    terminal.press("ding\n", &["dong"])?;
    terminal.press("\x04", &[PROMPT])?;
    terminal.press("exit $?\n", &[])?;
    terminal.job.wait()?.expect(Status::Exited(0))
}

fn interactive_bash(sandbox: &Sandbox, place: Place) -> Result<()> {
    let mut terminal = Terminal::bash(sandbox, &place.mode())?;
    terminal.press("echo $((6 * 7)) | tr 4 x\n", &["x2", PROMPT])?;
    terminal.await_reading()?;
    terminal.press(CTRL_C, &[PROMPT])?;
    terminal.press("sed -u s/i/o/\n", &["\n"])?;
    terminal.press("ping\n", &["pong"])?;
    terminal.press(CTRL_Z, &["Stopped", PROMPT])?;
    terminal.press("fg\n", &["s/i/o/"])?;
    terminal.press("ding\n", &["dong"])?;
    terminal.press(CTRL_C, &[PROMPT])?;
    terminal.press("echo status $?\n", &["status 130", PROMPT])?;
    terminal.press("(exit 5) & wait $!; exit $?\n", &[])?;
    terminal.job.wait()?.expect(Status::Exited(5))
}
