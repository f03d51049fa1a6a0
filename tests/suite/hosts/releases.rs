//! The binary that was built here, run among the programs and libraries of newer releases of Debian.

use super::{add, bind, build};
use crate::Suite;
use crate::harness::{MVX, PATIENCE, Place, Sandbox, Status, repository};
use crate::programs::{self, same_as_bare};
use crate::service::free_port;
use crate::tools::DRIVER;
use anyhow::{Context, Result, ensure};
use std::io::Read;
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::Command;

/// Debian 13, and unstable.
const RELEASES: [&str; 2] = ["trixie", "sid"];

/// Those of `tests/tools` whose programs a root has, and two of this directory.
const SCENARIOS: [&str; 16] = [
    "suite/hosts/pipelines",
    "suite/hosts/ripgrep",
    "tools/bash",
    "tools/bash_random",
    "tools/cp",
    "tools/find",
    "tools/gzip",
    "tools/ls",
    "tools/mktemp",
    "tools/perl",
    "tools/python",
    "tools/python_asyncio",
    "tools/python_subprocess",
    "tools/python_threads",
    "tools/timeout",
    "tools/xz",
];

pub fn register(suite: &mut Suite) -> Result<()> {
    for release in RELEASES {
        // A root has no compiler, which a plugin would need there.
        for program in programs::all()?.into_iter().filter(|program| !program.has_plugin()) {
            add(suite, &format!("{release}::programs::{}", program.name), move |sandbox| {
                let path = program.build(sandbox, &[])?;
                enter(release)?;
                program.check(sandbox, Place::Shm.mode(), &path)
            });
        }
        for scenario in SCENARIOS {
            let scripts = [repository(DRIVER), repository(&format!("tests/{scenario}.sh"))];
            let name = scenario.rsplit('/').next().unwrap_or(scenario);
            add(suite, &format!("{release}::tools::{name}"), move |sandbox| {
                enter(release)?;
                same_as_bare(sandbox, &Place::Shm.mode(), 0, |it| sandbox.bare("bash").args(&scripts).args(it.prefix()))
            });
        }
        add(suite, &format!("{release}::main_thread"), move |sandbox| main_thread(sandbox, release));
        add(suite, &format!("{release}::socket_activation"), move |sandbox| socket_activation(sandbox, release));
    }
    Ok(())
}

/// Makes the release this thread's root. The repository, the binary and temporary files keep their paths.
fn enter(release: &str) -> Result<()> {
    let root = repository("target/roots").join(release);
    let built = Command::new(repository("tests/lab/release")).arg(release).arg(&root).output()?;
    ensure!(built.status.success(), "cannot build the root: {}", String::from_utf8_lossy(&built.stderr));
    let root = root.canonicalize()?;
    // So that it is the root of a mount, as a host's is.
    bind(&root, &root)?;
    let (temporary, project) = (std::env::temp_dir(), repository("").canonicalize()?);
    let binaries = Path::new(MVX).parent().context("the binary has no directory")?;
    for kept in ["/dev", "/proc", "/sys"].map(Path::new).into_iter().chain([&*temporary, &project, binaries]) {
        let inside = root.join(kept.strip_prefix("/")?);
        std::fs::create_dir_all(&inside)?;
        bind(kept, inside)?;
    }
    std::os::unix::fs::chroot(root)?;
    Ok(std::env::set_current_dir("/")?)
}

fn main_thread(sandbox: &Sandbox, release: &str) -> Result<()> {
    let (program, refusing) = (build(sandbox, "main_thread", &[])?, build(sandbox, "refusing", &[])?);
    enter(release)?;
    for rule in ["nothing", "tid_address"] {
        for mode in [Place::Shm.mode(), Place::Tcp.mode(), Place::Shm.mode().with(&["--threads", "parallel"])] {
            same_as_bare(sandbox, &mode, 0, |mode| {
                sandbox.bare(&refusing).arg(rule).args(mode.prefix()).arg(&program)
            })?;
        }
    }
    Ok(())
}

/// With the release's own `sd_listen_fds`, which from systemd 259 on also checks `LISTEN_PIDFDID`.
fn socket_activation(sandbox: &Sandbox, release: &str) -> Result<()> {
    let server = "import ctypes, socket
count = ctypes.CDLL('libsystemd.so.0').sd_listen_fds(0)
socket.socket(fileno=3).accept()[0].send(b'%d' % count)";
    enter(release)?;
    let port = free_port()?;
    let activator = sandbox.bare("systemd-socket-activate").arg(format!("--listen=127.0.0.1:{port}"));
    let job = activator.args(Place::Shm.mode().prefix()).args(["python3", "-c", server]).spawn()?;
    job.wait_until("the socket", || Ok(job.stderr().contains("Listening")))?;
    let (mut stream, mut count) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port))?, String::new());
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.read_to_string(&mut count)?;
    ensure!(count == "1", "sd_listen_fds found {count:?} sockets");
    job.wait()?.expect(Status::Exited(0))
}
