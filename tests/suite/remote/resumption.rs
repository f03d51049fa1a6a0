//! Connections that are cut in the middle of a run, and a daemon that dies and comes back.

use super::hosts::{Daemon, SYSTEM_PROGRAMS, TwoHosts};
use super::{add, add_for_each_transport};
use crate::Suite;
use crate::harness::{MVX, Sandbox, Status};
use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub fn register(suite: &mut Suite) {
    add(suite, "cut_at_random_bytes", cut_at_random_bytes);
    add_for_each_transport(suite, "flow_dropped", flow_dropped);
    add_for_each_transport(suite, "daemon_returns", daemon_returns);
}

/// Passes connections on, and breaks each after a random number of bytes in either direction.
fn cutting_relay(target: String, connections: Arc<AtomicUsize>) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (address, mut random) = (listener.local_addr()?.to_string(), fastrand::Rng::with_seed(20));
    std::thread::spawn(move || -> io::Result<()> {
        loop {
            let (near, far) = (listener.accept()?.0, TcpStream::connect(&target)?);
            connections.fetch_add(1, Relaxed);
            for (from, mut to) in [(near.try_clone()?, far.try_clone()?), (far, near)] {
                let length = 1000 << random.u32(0..8) | random.u64(0..1000);
                to.set_nodelay(true)?;
                std::thread::spawn(move || {
                    let _ = io::copy(&mut (&from).take(length), &mut to);
                    [from, to].map(|end| end.shutdown(Shutdown::Both))
                });
            }
        }
    });
    Ok(address)
}

fn cut_at_random_bytes(sandbox: &Sandbox) -> Result<()> {
    let (daemon, connections) = (Daemon::start(sandbox, "tcp")?, Arc::new(AtomicUsize::new(0)));
    let mode = daemon.mode_through(&cutting_relay(daemon.address.clone(), connections.clone())?);
    let data = String::from_iter((0..250_000).map(|number| format!("{number:07}\n")));
    sandbox.write("data", &data)?;
    let script = r#"open F, "data"; while (sysread F, $b, 4000) { syswrite STDOUT, $b } syswrite STDOUT, []"#;
    let outcome = sandbox.under(&mode, "perl").args(["-e", script]).run()?;
    outcome.expect(Status::Exited(123)).and(outcome.expect_message(&["of write"]))?;
    ensure!(outcome.stdout == data, "the output is not the agreed bytes, once each");
    ensure!(connections.load(Relaxed) > 10, "the connection was hardly cut");
    Ok(())
}

/// As when a firewall forgets a connection: its packets vanish, and those of a new one pass.
fn flow_dropped(sandbox: &Sandbox, transport: &'static str) -> Result<()> {
    let hosts = TwoHosts::new(sandbox, transport)?;
    let mut job = sandbox.under(&hosts.daemon.mode(), "cat").spawn()?;
    let nft = |rule: &str| sandbox.bare("nft").arg(rule).output();
    nft("add table ip faults; add chain ip faults in { type filter hook input priority 0; }")?;
    for round in 0..2 {
        job.send(&format!("round {round}\n"))?;
        job.wait_for_output(&format!("round {round}\n"))?;
        let sockets = sandbox.bare("ss").args(["-Hn", if transport == "tcp" { "-t" } else { "-ua" }]).output()?;
        for line in sockets.lines() {
            let port = line.split_whitespace().nth(3).and_then(|own| own.rsplit(':').next()).context("no port")?;
            nft(&format!("add rule ip faults in meta l4proto {{ tcp, udp }} th dport {port} drop"))?;
        }
    }
    job.send("end\n")?;
    job.close_input();
    let outcome = job.wait()?;
    ensure!(outcome.stdout == "round 0\nround 1\nend\n", "the program printed {:?}", outcome.stdout);
    outcome.expect(Status::Exited(0))
}

fn daemon_returns(sandbox: &Sandbox, transport: &'static str) -> Result<()> {
    let daemon = Daemon::start(sandbox, transport)?;
    let mode = daemon.mode().with(&["--on-divergence", "restart", "--timeout", "3s"]);
    let job = sandbox.under(&mode, "sh").args(["-c", "echo started; exec cat"]).spawn()?;
    job.wait_for_output("started\n")?;
    daemon.job.signal(Signal::SIGKILL)?;
    job.wait_until("a start that fails", || Ok(job.stderr().contains("trying again")))?;
    ensure!(job.stdout() == "started\n", "the program ran without its follower");
    let returned = Daemon::listen(sandbox, sandbox.bare(MVX), (&daemon.address, transport), &SYSTEM_PROGRAMS)?;
    job.wait_for_output("started\nstarted\n")?;
    ensure!(!returned.descendants().is_empty(), "the daemon runs no follower");
    Ok(())
}
