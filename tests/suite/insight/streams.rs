//! mvx's own messages, on a standard error that is stalled, a socket or a client's connection.

use crate::Suite;
use crate::harness::{MVX, Sandbox};
use anyhow::{Result, ensure};

pub fn register(suite: &mut Suite) {
    suite.add_once("insight::streams::stalled", stalled);
    suite.add_once("insight::streams::daemons_socket", daemons_socket);
    suite.add_once("insight::streams::connection", connection);
}

/// `setup` makes `E`, which becomes mvx's standard error, and `R`, from which all is printed afterwards.
fn run(sandbox: &Sandbox, setup: &str, words: &[&str]) -> Result<String> {
    let script = format!("{setup}; fork or open STDERR, '>&E' and exec @ARGV; close E; wait; print <R>");
    sandbox.bare("perl").args(["-MIO::Socket", "-e", &script, MVX, "exec"]).args(words).output()
}

fn stalled(sandbox: &Sandbox) -> Result<()> {
    let files = ["--log-file", "/dev/stderr", "--report", "/dev/stderr", "--on-divergence", "log", "--"];
    let program = ["perl", "-e", "$| = 1; print []; system 'echo went on'"];
    let output = run(sandbox, "pipe R, E; syswrite E, '.' x fcntl E, 1032, 0", &[&files[..], &program].concat())?;
    ensure!(output.contains("went on"), "the program was held up");
    Ok(())
}

fn daemons_socket(sandbox: &Sandbox) -> Result<()> {
    let daemon = "$first = $$; fork and exit; close STDERR; select $a, $b, $c, .01 while kill 0, $first; print []";
    let output = run(sandbox, "socketpair R, E, AF_UNIX, SOCK_STREAM, 0", &["perl", "-e", daemon])?;
    ensure!(output.matches("variants diverged").count() == 1, "standard error got {output:?}");
    Ok(())
}

/// As under inetd.
fn connection(sandbox: &Sandbox) -> Result<()> {
    let setup = "$l = IO::Socket::INET->new(Listen => 1, LocalAddr => '127.0.0.1');
        *E = IO::Socket::INET->new('127.0.0.1:' . $l->sockport); accept R, $l";
    let output = run(sandbox, setup, &["perl", "-e", "syswrite STDERR, 'hello'; mkdir 'sent'; syswrite STDERR, []"])?;
    ensure!(output == "hello", "the client got {output:?}");
    Ok(())
}
