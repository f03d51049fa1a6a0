//! Static files that match, differ and change. The programs print what they read, so a wrong byte would diverge.

use super::add;
use super::hosts::TwoHosts;
use crate::Suite;
use crate::harness::{Mode, Sandbox, Status};
use crate::service::{LIGHTTPD, Service};
use anyhow::{Result, ensure};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

const SIZE: u64 = 2_000_200;

pub fn register(suite: &mut Suite) {
    add(suite, "static_matches", matches);
    add(suite, "static_differs", differs);
    add(suite, "static_changes", changes);
    add(suite, "static_is_no_oracle", is_no_oracle);
    add(suite, "static_page", page_costs_a_fifth);
}

fn edition(name: char) -> String {
    (0..SIZE / 200).map(|number| format!("{name}{number:06}{}\n", " ".repeat(192))).collect()
}

/// Both hosts have the same `site/data`.
fn set_up(sandbox: &Sandbox) -> Result<(TwoHosts, Mode)> {
    let hosts = TwoHosts::new(sandbox, "tcp")?;
    fs::create_dir(sandbox.work().join("site"))?;
    sandbox.write("site/data", edition('a'))?;
    hosts.give("site/data", edition('a'))?;
    let mode = hosts.daemon.mode().with(&["--static", "site"]);
    Ok((hosts, mode))
}

/// Runs a script that prints the file, and returns the traffic.
fn print(sandbox: &Sandbox, (hosts, mode): &(TwoHosts, Mode), script: &str) -> Result<u64> {
    let before = hosts.traffic()?;
    let output = sandbox.under(mode, "sh").args(["-c", script]).output()?;
    ensure!(output == edition('a'), "{script} printed something else");
    Ok(hosts.traffic()? - before)
}

const READ: &str = "dd if=site/data bs=64k";
const MAP: &str = r#"perl -e 'open F, "<:mmap", "site/data"; local $/; syswrite STDOUT, <F>'"#;

fn matches(sandbox: &Sandbox) -> Result<()> {
    let setting = set_up(sandbox)?;
    for script in [READ, "cd site; (dd bs=64k count=1; dd bs=64k if=../site/./data skip=1) <data", MAP] {
        let traffic = print(sandbox, &setting, script)?;
        ensure!(traffic < SIZE / 5, "{script} sent {traffic} bytes");
    }
    Ok(())
}

fn differs(sandbox: &Sandbox) -> Result<()> {
    let setting = set_up(sandbox)?;
    let (hosts, same) = (&setting.0, edition('a'));
    for copy in [edition('b'), same.replace("a007000", "b007000"), same[..100_000].into()] {
        hosts.give("site/data", copy)?;
        print(sandbox, &setting, READ)?;
        print(sandbox, &setting, MAP)?;
    }
    let copy = hosts.far_work.join("site/data");
    fs::remove_file(&copy)?;
    print(sandbox, &setting, READ)?;
    nix::unistd::mkfifo(&copy, nix::sys::stat::Mode::all())?;
    print(sandbox, &setting, READ).map(drop)
}

fn changes(sandbox: &Sandbox) -> Result<()> {
    let (hosts, mode) = set_up(sandbox)?;
    let mut job = sandbox.under(&mode, "sh").args(["-c", &format!("while read _; do {READ}; done")]).spawn()?;
    let mut expected = String::new();
    for (near, far) in [('a', 'a'), ('b', 'a'), ('b', 'c'), ('c', 'c')] {
        sandbox.write("site/data", edition(near))?;
        hosts.give("site/data", edition(far))?;
        expected += &edition(near);
        job.send("\n")?;
        job.wait_until("the file to be printed", || Ok(job.stdout().len() >= expected.len()))?;
    }
    job.close_input();
    let outcome = job.wait()?;
    ensure!(outcome.stdout == expected, "an edition arrived changed");
    outcome.expect(Status::Exited(0))
}

/// The leader's host must not learn that a private file of the follower's has the contents that it guessed.
fn is_no_oracle(sandbox: &Sandbox) -> Result<()> {
    let setting = set_up(sandbox)?;
    fs::set_permissions(setting.0.far_work.join("site/data"), Permissions::from_mode(0o640))?;
    let traffic = print(sandbox, &setting, READ)?;
    ensure!(traffic > SIZE, "only {traffic} bytes were sent");
    Ok(())
}

fn page_costs_a_fifth(sandbox: &Sandbox) -> Result<()> {
    let (hosts, _) = set_up(sandbox)?;
    hosts.publish_pages(sandbox, 300)?;
    let measure = |config: &str, pages| {
        sandbox.write("mvx.toml", config)?;
        let service = Service::start(sandbox, &hosts.daemon.mode().with(&["--config", "mvx.toml"]), LIGHTTPD)?;
        let traffic = hosts.traffic_per_request(&service, 300, pages)?;
        service.stop().map(|()| traffic)
    };
    let (without, with) = (measure("", 300)?, measure(&format!("static = [{:?}]", sandbox.aside("work/site")), 300)?);
    let repeated = measure("", 3)?;
    ensure!(5 * repeated <= without, "a page that recurs takes {repeated} bytes, and a new one {without}");
    ensure!(5 * with <= without, "a request takes {with} bytes with static files, and {without} without");
    Ok(())
}
