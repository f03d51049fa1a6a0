//! Runs that go well.

use super::hosts::{Daemon, SYSTEM_PROGRAMS, TwoHosts};
use super::{add, add_for_each_transport, expect_service};
use crate::Suite;
use crate::harness::{MVX, Mode, Sandbox, Status, wait_until};
use crate::service::{LIGHTTPD, NGINX, REDIS, Server, Service, exchange};
use anyhow::{Result, ensure};

pub fn register(suite: &mut Suite) {
    add_for_each_transport(suite, "pipeline", pipeline);
    add_for_each_transport(suite, "many_at_once", many_at_once);
    add_for_each_transport(suite, "names_and_ipv6", names_and_ipv6);
    add(suite, "local_and_remote", local_and_remote);
    add(suite, "exec_of_a_missing_file", exec_of_a_missing_file);
    add(suite, "digest_divergence", digest_divergence);
    for (name, server) in [("lighttpd", LIGHTTPD), ("nginx", NGINX), ("redis", REDIS)] {
        for transport in super::TRANSPORTS {
            add(suite, &format!("{name}_{transport}"), move |sandbox| serve(sandbox, transport, server));
        }
    }
}

fn pipeline(sandbox: &Sandbox, transport: &'static str) -> Result<()> {
    let daemon = Daemon::start(sandbox, transport)?;
    let script = ["-c", "seq 100000 | gzip | gzip -d | sha256sum; exit 7"];
    let outcome = sandbox.under(&sandbox.reporting(daemon.mode()), "sh").args(script).run()?;
    outcome.expect(Status::Exited(7))?;
    ensure!(outcome.stdout == sandbox.bare("sh").args(script).run()?.stdout, "printed {:?}", outcome.stdout);
    let report = sandbox.expect_agreement("exited")?;
    ensure!(report["variants"][1]["host"] == *daemon.address, "wrong host: {report:#}");
    wait_until("the daemon to reap the run", || Ok(daemon.descendants().is_empty()))?;
    ensure!(daemon.job.stderr().lines().count() == 1, "the daemon complained of a good run");
    Ok(())
}

fn many_at_once(sandbox: &Sandbox, transport: &'static str) -> Result<()> {
    let daemon = Daemon::start(sandbox, transport)?;
    let mut jobs = (0..12).map(|_| sandbox.under(&daemon.mode(), "cat").spawn()).collect::<Result<Vec<_>>>()?;
    for (number, job) in jobs.iter_mut().enumerate() {
        job.send(&format!("run {number}\n"))?;
        job.wait_for_output(&format!("run {number}\n"))?;
    }
    ensure!(daemon.descendants().len() == jobs.len(), "not every run has a follower");
    jobs.iter_mut().for_each(|job| job.close_input());
    jobs.iter().try_for_each(|job| job.wait()?.expect(Status::Exited(0)))
}

fn names_and_ipv6(sandbox: &Sandbox, transport: &'static str) -> Result<()> {
    for host in ["[::1]", "localhost"] {
        let mut daemon = Daemon::launch(sandbox, sandbox.bare(MVX), (host, transport), &SYSTEM_PROGRAMS)?;
        daemon.address = format!("{host}:{}", daemon.address.rsplit(':').next().unwrap_or_default());
        expect_service(sandbox, &daemon)?;
    }
    Ok(())
}

fn local_and_remote(sandbox: &Sandbox) -> Result<()> {
    let daemons = [Daemon::start(sandbox, "tcp")?, Daemon::start(sandbox, "tcp")?];
    let mode = sandbox.reporting(daemons[0].mode().with(&["--follower", &daemons[1].address, "-n", "2"]));
    let output = sandbox.under(&mode, "sh").args(["-c", "seq 50000 | tail -n 1"]).output()?;
    ensure!(output == "50000\n", "printed {output:?}");
    let report = sandbox.expect_agreement("exited")?;
    let hosts: Vec<_> = (0..4).map(|index| report["variants"][index]["host"].clone()).collect();
    ensure!(hosts == ["local", "local", &daemons[0].address, &daemons[1].address], "wrong hosts: {hosts:?}");
    Ok(())
}

fn exec_of_a_missing_file(sandbox: &Sandbox) -> Result<()> {
    let hosts = TwoHosts::new(sandbox, "tcp")?;
    std::fs::copy("/usr/bin/touch", sandbox.work().join("fresh"))?;
    let outcome = sandbox.under(&hosts.daemon.mode(), "sh").args(["-c", "./fresh mark || echo refused"]).run()?;
    outcome.expect_message(&["fresh", "no such file"])?;
    ensure!(outcome.stdout == "refused\n" && !sandbox.work().join("mark").exists(), "the program ran");
    Ok(())
}

/// Only the hash of the differing frame crosses the link, and the report is as exact as for a local follower.
fn digest_divergence(sandbox: &Sandbox) -> Result<()> {
    let program = ["-e", r#"my $x; syswrite STDOUT, "a" x 40000 . sprintf("%016x", \$x) . "b" x 9000"#];
    let mode = sandbox.reporting(Mode::Monitored(Vec::new()).with(&["--transport", "tcp"]));
    let outcome = sandbox.under(&mode, "perl").args(program).run()?;
    outcome.expect(Status::Exited(123))?;
    ensure!(outcome.stdout.is_empty(), "the output was released");
    let divergence = &sandbox.report()?["divergences"][0];
    // The variants' addresses differ by a multiple of 4 GiB, so first in the fifth to eighth digit.
    let is_exact = divergence["offset"].as_u64().is_some_and(|offset| (40_004..40_008).contains(&offset));
    let shows = |side: usize| divergence["variants"][side]["value"].as_str().is_some_and(|text| text.contains("a0000"));
    ensure!(divergence["argument"] == "buf" && is_exact && shows(0) && shows(1), "wrong report: {divergence:#}");
    Ok(())
}

fn serve(sandbox: &Sandbox, transport: &'static str, server: Server) -> Result<()> {
    let hosts = TwoHosts::new(sandbox, transport)?;
    let service = Service::start(sandbox, &hosts.daemon.mode(), server)?;
    if server.config == REDIS.config {
        service.redis_benchmark(1000)?;
        exchange(&mut service.connect()?, "SAVE\r\n", "+OK")?;
        ensure!(sandbox.work().join("dump.rdb").exists(), "the leader saved nothing");
    } else {
        service.wrk(1)?;
        sandbox.write("site/0.html", super::hosts::numbered_page(0))?;
        hosts.traffic_per_request(&service, 10, 1)?;
    }
    service.stop()?;
    ensure!(hosts.far_work.read_dir()?.next().is_none(), "something was written on the follower's host");
    Ok(())
}
