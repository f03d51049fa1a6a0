//! Followers that cannot be reached or are lost, bad networks, and strangers at the daemon's port.

use super::hosts::{Daemon, TwoHosts};
use super::relay::Relay;
use super::{FAILED, add, add_for_each_transport, expect_service};
use crate::Suite;
use crate::harness::{Job, MVX, Mode, PATIENCE, Sandbox, Status, procfs, wait_until};
use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

/// What a busy machine may add to a promised time.
const SLACK: Duration = Duration::from_secs(8);

pub fn register(suite: &mut Suite) {
    add_for_each_transport(suite, "wrong_key", wrong_key);
    add_for_each_transport(suite, "nobody_listening", nobody_listening);
    add_for_each_transport(suite, "follower_killed", follower_killed);
    add_for_each_transport(suite, "daemon_killed", daemon_killed);
    add_for_each_transport(suite, "partition", partition);
    add_for_each_transport(suite, "leader_killed", leader_killed);
    add_for_each_transport(suite, "loss", loss);
    add(suite, "missing_program", missing_program);
    add(suite, "leader_host_lost", leader_host_lost);
    add(suite, "delay_and_loss", delay_and_loss);
    add(suite, "strangers", strangers);
    add(suite, "slow_follower", slow_follower);
    add(suite, "rdma_unavailable", rdma_unavailable);
}

fn expect_refusal(sandbox: &Sandbox, mode: &Mode, program: &str, words: &[&str]) -> Result<()> {
    let start = Instant::now();
    let outcome = sandbox.under(mode, program).arg("mark").run()?;
    ensure!(start.elapsed() < mvx_link::CONNECT_TIMEOUT + SLACK, "the refusal took {:?}", start.elapsed());
    ensure!(!sandbox.work().join("mark").exists(), "the leader ran");
    outcome.expect(FAILED)?;
    outcome.expect_message(words)
}

fn wrong_key(sandbox: &Sandbox, transport: &'static str) -> Result<()> {
    let daemon = Daemon::start(sandbox, transport)?;
    sandbox.bare(MVX).args(["keygen", "other"]).output()?;
    let options = ["--follower", &daemon.address, "--key", "other", "--transport", transport];
    expect_refusal(sandbox, &Mode::Monitored(Vec::new()).with(&options), "touch", &["different key"])?;
    expect_service(sandbox, &daemon)
}

fn nobody_listening(sandbox: &Sandbox, transport: &'static str) -> Result<()> {
    let hosts = TwoHosts::new(sandbox, transport)?;
    expect_refusal(sandbox, &hosts.daemon.mode_through("192.0.2.2:9"), "touch", &["192.0.2.2:9", "mvx follow"])
}

fn missing_program(sandbox: &Sandbox) -> Result<()> {
    let hosts = TwoHosts::new(sandbox, "tcp")?;
    std::fs::copy("/usr/bin/touch", sandbox.work().join("fresh"))?;
    expect_refusal(sandbox, &hosts.daemon.mode(), "./fresh", &["fresh", "missing"])
}

/// The cable is no RDMA device, so a build with the feature refuses too.
fn rdma_unavailable(sandbox: &Sandbox) -> Result<()> {
    let hosts = TwoHosts::new(sandbox, "tcp")?;
    let options = ["--follower", &hosts.daemon.address, "--key", &sandbox.aside("key"), "--transport", "rdma"];
    let reason = if cfg!(feature = "rdma") { "no RDMA device" } else { "`rdma` feature" };
    expect_refusal(sandbox, &Mode::Monitored(Vec::new()).with(&options), "touch", &[reason])
}

const TIMEOUT: Duration = Duration::from_secs(3);

/// A run that has echoed a line, and waits for the next.
fn echoing(sandbox: &Sandbox, daemon: &Daemon, timeout: Duration) -> Result<Job> {
    let mut job = sandbox.under(&daemon.mode().with(&["--timeout", &format!("{timeout:?}")]), "cat").spawn()?;
    job.send("before\n")?;
    job.wait_for_output("before\n")?;
    Ok(job)
}

fn expect_stop(mut job: Job, status: Status, words: &[&str]) -> Result<()> {
    let start = Instant::now();
    // The run may be over already.
    let _ = job.send("after\n");
    let outcome = job.wait()?;
    ensure!(start.elapsed() < TIMEOUT + SLACK, "stopping took {:?}", start.elapsed());
    ensure!(outcome.stdout == "before\n", "the leader released {:?}", outcome.stdout);
    outcome.expect(status)?;
    outcome.expect_message(words)
}

fn follower_killed(sandbox: &Sandbox, transport: &'static str) -> Result<()> {
    let daemon = Daemon::start(sandbox, transport)?;
    let job = echoing(sandbox, &daemon, TIMEOUT)?;
    let follower = daemon.descendants().pop().context("no follower")?;
    kill(follower.pid, Signal::SIGKILL)?;
    wait_until("the follower to die", || Ok(!follower.is_alive()))?;
    expect_stop(job, Status::Exited(123), &["SIGKILL"])?;
    expect_service(sandbox, &daemon)
}

fn daemon_killed(sandbox: &Sandbox, transport: &'static str) -> Result<()> {
    let mut daemon = Daemon::start(sandbox, transport)?;
    let job = echoing(sandbox, &daemon, TIMEOUT)?;
    let follower = daemon.descendants().pop().context("no follower")?;
    daemon.job.claim(&[follower]);
    daemon.job.signal(Signal::SIGKILL)?;
    wait_until("the follower to die with its core", || Ok(!follower.is_alive()))?;
    expect_stop(job, FAILED, &["lost follower 1"])
}

/// Drops the packets that match `condition` as they come to the leader's host, and as they leave it.
fn drop_packets(sandbox: &Sandbox, condition: &str) -> Result<()> {
    let rules = format!(
        "table inet faults {{
             chain in {{ type filter hook input priority 0; ip saddr 192.0.2.2 {condition} counter drop; }}
             chain out {{ type filter hook output priority 0; ip daddr 192.0.2.2 {condition} counter drop; }}
         }}\n"
    );
    std::fs::write(sandbox.aside("rules"), rules)?;
    sandbox.bare("nft").args(["-f", &sandbox.aside("rules")]).output().map(drop)
}

fn partition(sandbox: &Sandbox, transport: &'static str) -> Result<()> {
    let hosts = TwoHosts::new(sandbox, transport)?;
    let job = echoing(sandbox, &hosts.daemon, TIMEOUT)?;
    drop_packets(sandbox, "")?;
    expect_stop(job, FAILED, &["lost follower 1"])
}

fn leader_killed(sandbox: &Sandbox, transport: &'static str) -> Result<()> {
    let daemon = Daemon::start(sandbox, transport)?;
    let job = echoing(sandbox, &daemon, TIMEOUT)?;
    job.signal(Signal::SIGKILL)?;
    wait_until("the daemon to reap the run", || Ok(daemon.descendants().is_empty()))?;
    expect_service(sandbox, &daemon)
}

fn leader_host_lost(sandbox: &Sandbox) -> Result<()> {
    let hosts = TwoHosts::new(sandbox, "tcp")?;
    let job = echoing(sandbox, &hosts.daemon, TIMEOUT)?;
    drop_packets(sandbox, "")?;
    drop(job);
    // The one that is left is the daemon, under `unshare`.
    wait_until("the daemon to reap the run", || Ok(hosts.daemon.descendants().len() == 1))?;
    sandbox.bare("nft").args(["delete", "table", "inet", "faults"]).output()?;
    expect_service(sandbox, &hosts.daemon)
}

/// Makes some hundred round trips, and moves a megabyte.
fn expect_right_answer(sandbox: &Sandbox, mode: &Mode) -> Result<()> {
    let program = ["-e", r#"open F, "data"; while (sysread F, $b, 4000) { syswrite STDOUT, $b }"#];
    let data: String = (0..125_000).map(|number| format!("{number:07}\n")).collect();
    sandbox.write("data", &data)?;
    ensure!(sandbox.under(mode, "perl").args(program).output()? == data, "the data arrived changed");
    Ok(())
}

fn lossy_hosts(sandbox: &Sandbox, transport: &'static str) -> Result<TwoHosts> {
    let hosts = TwoHosts::new(sandbox, transport)?;
    // Every fiftieth rather than at random, so that some loss is certain.
    drop_packets(sandbox, "numgen inc mod 50 == 49")?;
    Ok(hosts)
}

fn loss(sandbox: &Sandbox, transport: &'static str) -> Result<()> {
    let hosts = lossy_hosts(sandbox, transport)?;
    expect_right_answer(sandbox, &hosts.daemon.mode())?;
    let counters = sandbox.bare("nft").args(["list", "ruleset"]).output()?;
    ensure!(!counters.contains("packets 0 "), "nothing was dropped:\n{counters}");
    Ok(())
}

fn delay_and_loss(sandbox: &Sandbox) -> Result<()> {
    let hosts = lossy_hosts(sandbox, "tcp")?;
    let relay = Relay::start(&hosts.daemon.address, Duration::from_millis(5))?;
    expect_right_answer(sandbox, &hosts.daemon.mode_through(&relay.address))
}

fn expect_hang_up(mut stream: TcpStream) -> Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    match stream.read_to_end(&mut Vec::new()) {
        Err(error) if error.kind() != std::io::ErrorKind::ConnectionReset => Err(error).context("it stayed open"),
        _ => Ok(()),
    }
}

fn strangers(sandbox: &Sandbox) -> Result<()> {
    let daemon = Daemon::start(sandbox, "tcp")?;
    let relay = Relay::start(&daemon.address, Duration::ZERO)?;
    sandbox.under(&daemon.mode_through(&relay.address), "true").output()?;
    let mut job = echoing(sandbox, &daemon, PATIENCE)?;

    let oversized = [&b"\x16\x03\x03\xff\xff"[..], &[0; 1 << 16]].concat();
    for bytes in [b"GET / HTTP/1.1\r\n\r\n".to_vec(), oversized, relay.recording()?] {
        let mut stream = TcpStream::connect(&daemon.address)?;
        let name = stream.local_addr()?.to_string();
        // The daemon need not read it all.
        let _ = stream.write_all(&bytes);
        expect_hang_up(stream)?;
        daemon.job.wait_until("the refusal in the log", || Ok(daemon.job.stderr().contains(&name)))?;
    }
    ensure!(daemon.descendants().len() == 1, "a stranger started a program");

    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?;
    let silent: Result<Vec<_>, _> = (0..1000).map(|_| TcpStream::connect(&daemon.address)).collect();
    let outcome = expect_service(sandbox, &daemon).and_then(|()| silent?.into_iter().try_for_each(expect_hang_up));
    setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
    outcome?;
    job.send("after\n")?;
    job.wait_for_output("after\n")
}

fn peak_megabytes(pid: Pid) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(peak.context("no peak of memory")?.parse::<u64>()? / 1024)
}

/// Under `fast` nothing but the window holds the leader back. It reads 128 MiB, and prints a dot for each 64 KiB.
fn slow_follower(sandbox: &Sandbox) -> Result<()> {
    let daemon = Daemon::start(sandbox, "tcp")?;
    let program = r#"$| = 1; open Z, "/dev/zero"; print "$$\n"; <STDIN>;
                     for (1..2048) { sysread Z, $b, 65536; print "." } print "done"; <STDIN>"#;
    let mode = daemon.mode().with(&["--policy", "fast", "--timeout", "60s"]);
    let mut job = sandbox.under(&mode, "perl").args(["-e", program]).spawn()?;
    job.wait_for_output("\n")?;
    let leader = procfs::Process::find(Pid::from_raw(job.stdout().trim().parse()?)).context("no leader")?;
    let follower = daemon.descendants().pop().context("no follower")?;
    let is_in = |pid, state: &str| procfs::stat(pid).is_some_and(|fields| fields[0] == state);
    kill(follower.pid, Signal::SIGSTOP)?;
    wait_until("the follower to stop", || Ok(is_in(follower.pid, "T")))?;
    job.send("go\n")?;
    job.wait_until("the leader to wait", || Ok(job.stdout().contains("........") && is_in(leader.pid, "S")))?;
    ensure!(job.stdout().matches('.').count() <= 16, "the leader ran more than a log ahead");
    kill(follower.pid, Signal::SIGCONT)?;
    job.wait_for_output("done")?;
    for core in [leader.parent, daemon.job.pid()] {
        ensure!(peak_megabytes(core)? < 64, "a core took {} MB", peak_megabytes(core)?);
    }
    job.close_input();
    job.wait()?.expect(Status::Exited(0))
}
