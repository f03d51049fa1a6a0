//! Writes to files and pipes that the leader holds: what the program is told was written arrives, in its order.

use super::Test;
use crate::harness::{Job, Place, Sandbox, Status};
use anyhow::{Result, ensure};
use nix::mount::{MsFlags, mount};
use nix::sys::signal::Signal;

pub const TESTS: &[(&str, Test)] = &[
    ("held_appends_are_seen", seen),
    ("held_appends_on_a_full_disk", full_disk),
    ("held_appends_at_a_size_limit", size_limit),
    ("held_appends_at_a_fatal_signal", fatal_signal),
    ("held_writes_to_a_closed_pipe", closed_pipe),
    ("held_writes_beside_reads", beside_reads),
    ("held_appends_never_leak", never_leak),
];

/// `put` appends a line of 100 bytes, and counts those that the kernel took in `$n`.
const START: &str = r#"use IO::Handle; $| = 1; open L, ">>", "disk/log" or die; $n = 0;
    sub put { (syswrite(L, sprintf "%099d\n", $n) // 0) == 100 and ++$n }"#;

fn start(sandbox: &Sandbox, place: Place, script: &str) -> Result<Job> {
    let disk = sandbox.work().join("disk");
    std::fs::create_dir_all(&disk)?;
    mount(Some("none"), &disk, Some("tmpfs"), MsFlags::empty(), Some("size=80m"))?;
    sandbox.under(&sandbox.reporting(place.mode()), "perl").args(["-e", &format!("{START} {script}")]).spawn()
}

fn expect_lines(text: &str, count: usize) -> Result<()> {
    let expected = String::from_iter((0..count).map(|number| format!("{number:099}\n")));
    ensure!(text.starts_with(&expected), "{} bytes are not {count} lines in order", text.len());
    Ok(())
}

fn expect_held(sandbox: &Sandbox) -> Result<()> {
    ensure!(sandbox.report()?["calls"]["held"].as_u64() > Some(20), "little was held");
    Ok(())
}

/// The script prints how many lines it has written.
fn expect_all(sandbox: &Sandbox, job: &Job, status: Status) -> Result<()> {
    job.wait()?.expect(status)?;
    expect_lines(&sandbox.read("disk/log"), job.stdout().lines().last().unwrap_or_default().parse()?)?;
    expect_held(sandbox)
}

/// By the program itself, by its child, after `fsync`, across a rotation, and by a reader while the program computes.
fn seen(sandbox: &Sandbox) -> Result<()> {
    let script = r#"sub more { put() for 1..50 }
        more; -s "disk/log" == 100 * $n or die "stat";
        more; open R, "disk/log"; sysread(R, $_, 1e6) == 100 * $n or die "read";
        more; `wc -l < disk/log` == $n or die "child";
        more; L->sync or die; -s L == 100 * $n or die "fsync";
        more; rename "disk/log", "disk/old"; more; open L, ">>", "disk/log"; more;
        1 while 1"#;
    Place::ALL.into_iter().try_for_each(|place| {
        let job = start(sandbox, place, script)?;
        job.wait_until("the last line", || Ok(sandbox.read("disk/log").ends_with("349\n")))?;
        job.signal(Signal::SIGTERM)?;
        job.wait()?.expect(Status::Signalled(Signal::SIGTERM))?;
        expect_lines(&(sandbox.read("disk/old") + &sandbox.read("disk/log")), 350).and(expect_held(sandbox))
    })
}

/// Another process takes all the room while writes are being held.
fn full_disk(sandbox: &Sandbox) -> Result<()> {
    Place::ALL.into_iter().try_for_each(|place| {
        let mut job = start(sandbox, place, r#"put() for 1..50; print "go\n"; <STDIN>; 1 while put; print $n"#)?;
        job.wait_for_output("go")?;
        ensure!(sandbox.write("disk/filler", vec![0; 80 << 20]).is_err(), "the disk is not full");
        job.close_input();
        expect_all(sandbox, &job, Status::Exited(0))
    })
}

/// The limit is set once writes are being held.
fn size_limit(sandbox: &Sandbox) -> Result<()> {
    let script = r#"$SIG{XFSZ} = "IGNORE"; put() for 1..50; system "prlimit", "--pid=$$", "--fsize=20000";
        1 while put; $n == 200 or die $n; print $n"#;
    Place::ALL.into_iter().try_for_each(|it| expect_all(sandbox, &start(sandbox, it, script)?, Status::Exited(0)))
}

fn fatal_signal(sandbox: &Sandbox) -> Result<()> {
    let (script, status) =
        (r#"print 300; put() for 1..300; unpack "p", pack "Q", 8"#, Status::Signalled(Signal::SIGSEGV));
    Place::ALL.into_iter().try_for_each(|place| expect_all(sandbox, &start(sandbox, place, script)?, status))
}

fn closed_pipe(sandbox: &Sandbox) -> Result<()> {
    let script = r#"$SIG{PIPE} = sub { $signals++ }; pipe R, L; put() for 1..50; sysread(R, $_, 1e4) == 5000 or die;
        put; close R; put and die "no error"; $!{EPIPE} && $signals == 1 or die $!"#;
    Place::ALL
        .into_iter()
        .try_for_each(|it| start(sandbox, it, script)?.wait()?.expect(Status::Exited(0)).and(expect_held(sandbox)))
}

/// A read that goes ahead of the queue is not cut short by its timer, and one that needs the queue gets it.
fn beside_reads(sandbox: &Sandbox) -> Result<()> {
    let script = r#"open Z, "/dev/urandom"; for (1..30) { put; sysread(Z, $bytes, 1 << 20) == 1 << 20 or die "short" }
        require IPC::Open2; IPC::Open2::open2(\*R, \*L, "cat");
        for (1..300) { put; put; for $back (2, 1) { sysread R, $line, 100; $line == $n - $back or die "order" } }"#;
    Place::ALL
        .into_iter()
        .try_for_each(|it| start(sandbox, it, script)?.wait()?.expect(Status::Exited(0)).and(expect_held(sandbox)))
}

fn never_leak(sandbox: &Sandbox) -> Result<()> {
    Place::ALL.into_iter().try_for_each(|place| {
        let job = start(sandbox, place, r#"put() for 1..50; syswrite L, pack "Q", 7 * \$x; put"#)?;
        job.wait()?.expect(Status::Exited(123))?;
        ensure!(sandbox.read("disk/log").len() <= 5000, "bytes that differ have reached the file");
        expect_held(sandbox)
    })
}
