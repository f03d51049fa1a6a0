//! The units, socket activation and notifications.

use super::{Test, preload};
use crate::harness::{MVX, PATIENCE, Sandbox, Status, discover, repository};
use crate::service::free_port;
use anyhow::{Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{self, ControlMessageOwned, MsgFlags, UnixCredentials, sockopt};
use std::fs;
use std::io::{IoSliceMut, Read};
use std::net::{Ipv4Addr, TcpStream};
use std::os::fd::{AsRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

pub const TESTS: &[(&str, Test)] = &[
    ("units_verify", units_verify),
    ("socket_activation", socket_activation),
    ("notifications", notifications),
    ("claim_by_pidfd", claim_by_pidfd),
    ("stop_of_the_whole_group", stop_of_the_whole_group),
];

fn units_verify(sandbox: &Sandbox) -> Result<()> {
    let read = |name: &str| fs::read_to_string(repository("packaging").join(name));
    fs::create_dir(sandbox.work().join("plain.service.d"))?;
    sandbox.write("plain.service", "[Service]\nExecStart=/usr/bin/true\n")?;
    sandbox.write("plain.service.d/mvx.conf", read("examples/service.conf")?.replace("/usr/bin/mvx", MVX))?;
    let mut units = vec!["./plain.service".to_owned()];
    for name in discover("packaging/systemd", ".service")? {
        let unit = format!("./{}.service", name.replace('@', "@site"));
        sandbox.write(&unit, read(&format!("systemd/{name}.service"))?.replace("/usr/bin/mvx", MVX))?;
        units.push(unit);
    }
    let outcome =
        sandbox.bare("systemd-analyze").args(["verify", "--man=no", "--recursive-errors=no"]).args(units).run()?;
    ensure!(outcome.stderr.is_empty(), "the units have faults");
    outcome.expect(Status::Exited(0))
}

fn socket_activation(sandbox: &Sandbox) -> Result<()> {
    let server = r#"die "not ours" if $ENV{LISTEN_PID} ne $$; open L, "<&=3"; accept C, L; print C $ENV{LISTEN_FDS}"#;
    let preload = format!("--setenv={}", preload::install(sandbox)?);
    for way in [&[MVX, "exec", "--"][..], &[MVX, "exec", "--transport", "tcp", "--"], &[&preload]] {
        let (port, report) = (free_port()?, format!("--setenv=MVX_REPORT={}", sandbox.aside("report.json")));
        let activator = sandbox.bare("systemd-socket-activate").args([&format!("--listen=127.0.0.1:{port}"), &report]);
        let job = activator.args(way).args(["perl", "-e", server]).spawn()?;
        job.wait_until("the socket", || Ok(job.stderr().contains("Listening")))?;
        let (mut stream, mut answer) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port))?, String::new());
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.read_to_string(&mut answer)?;
        ensure!(answer == "1", "{way:?} answered {answer:?}");
        job.wait()?.expect(Status::Exited(0))?;
        sandbox.expect_agreement("exited")?;
        fs::remove_file(sandbox.aside("report.json"))?;
    }
    Ok(())
}

/// A message, its sender, and how many descriptors came with it.
fn receive(manager: &UnixDatagram) -> Result<(String, i32, usize)> {
    let (mut text, mut space) = ([0; 256], nix::cmsg_space!([RawFd; 4], UnixCredentials));
    let (mut parts, mut sender, mut descriptors) = ([IoSliceMut::new(&mut text)], 0, Vec::new());
    let message = socket::recvmsg::<()>(manager.as_raw_fd(), &mut parts, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC)?;
    for control in message.cmsgs()? {
        match control {
            ControlMessageOwned::ScmCredentials(credentials) => sender = credentials.pid(),
            ControlMessageOwned::ScmRights(rights) => descriptors = rights,
            _ => {}
        }
    }
    let length = message.bytes;
    descriptors.iter().copied().try_for_each(nix::unistd::close)?;
    Ok((String::from_utf8_lossy(&text[..length]).into(), sender, descriptors.len()))
}

/// With `NotifyAccess=main`, the default, systemd hears only the process that it started.
fn notifications(sandbox: &Sandbox) -> Result<()> {
    let (path, script) =
        (sandbox.aside("notify"), "echo $NOTIFY_SOCKET; read go; exec systemd-notify --ready --pid=$$");
    let manager = UnixDatagram::bind(&path)?;
    manager.set_read_timeout(Some(PATIENCE))?;
    socket::setsockopt(&manager, sockopt::PassCred, &true)?;
    let launch = sandbox.bare("env").args([&format!("NOTIFY_SOCKET={path}"), MVX, "exec", "--", "sh", "-c", script]);
    let mut job = launch.spawn()?;
    job.wait_for_output("\n")?;
    // This process is no part of the service.
    let relay = SocketAddr::from_abstract_name(job.stdout().trim().trim_start_matches('@'))?;
    UnixDatagram::unbound()?.send_to_addr(b"STOPPING=1", &relay)?;
    job.send("go\n")?;
    for (text, descriptors) in [("READY=1", 0), ("BARRIER=1", 1)] {
        let heard = receive(&manager)?;
        ensure!((heard.0.trim(), heard.1, heard.2) == (text, job.pid().as_raw(), descriptors), "heard {heard:?}");
    }
    job.wait()?.expect(Status::Exited(0))
}

/// The manager must go on watching mvx, however the program names itself as the main process.
fn claim_by_pidfd(sandbox: &Sandbox) -> Result<()> {
    let script = r"import os, socket
link = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
link.connect(os.environ['NOTIFY_SOCKET'].replace('@', '\0'))
for text in b'MAINPIDFD=1\nREADY=1', b'FDSTORE=1':
    socket.send_fds(link, [text], [os.pidfd_open(os.getpid())])
input()";
    let manager = UnixDatagram::bind(sandbox.aside("notify"))?;
    manager.set_read_timeout(Some(PATIENCE))?;
    let launch = sandbox.bare("env").arg(format!("NOTIFY_SOCKET={}", sandbox.aside("notify")));
    let mut job = launch.args([MVX, "exec", "--", "python3", "-c", script]).spawn()?;
    for expected in [("READY=1", 0), ("FDSTORE=1", 1)] {
        let heard = receive(&manager)?;
        ensure!((heard.0.as_str(), heard.2) == expected, "heard {heard:?}");
    }
    job.send("\n")?;
    job.wait()?.expect(Status::Exited(0))
}

/// By default systemd stops a service with SIGTERM to every process of it, followers and core included.
fn stop_of_the_whole_group(sandbox: &Sandbox) -> Result<()> {
    let script =
        r#"$| = 1; $SIG{TERM} = sub { $stop = 1 }; print "ready\n"; sleep 1 until $stop; <STDIN>; POSIX::_exit(5)"#;
    let mut job = sandbox.bare(MVX).args(["exec", "--", "perl", "-MPOSIX", "-e", script]).spawn()?;
    job.wait_for_output("ready")?;
    job.processes().iter().try_for_each(|process| kill(process.pid, Signal::SIGTERM))?;
    job.close_input();
    job.wait()?.expect(Status::Exited(5))
}
