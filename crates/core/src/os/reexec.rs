//! Starts a core by running the calling program again. A constructor turns that copy into the core before its
//! `main`, so the library needs nothing installed.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::sys::signal::SigSet;

use super::pipe::Pipe;
use super::spawn::Inheritance;

const ROLE_VARIABLE: &str = "MVX_CORE_ROLE";
/// Without "mvx", so that `pkill mvx` reaches the program once, through `mvx exec`.
const CORE: &str = "monitor-core";
const PEER: &str = "monitor-peer";

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = become_core_if_asked;

/// Starts a core, after `configure` has set its standard streams, and returns the socket to it.
pub fn spawn_core(configure: impl FnOnce(&mut Command)) -> io::Result<(Child, UnixStream)> {
    spawn(CORE, configure)
}

pub(crate) fn spawn_peer(configure: impl FnOnce(&mut Command)) -> io::Result<(Child, UnixStream)> {
    spawn(PEER, configure)
}

fn spawn(role: &str, configure: impl FnOnce(&mut Command)) -> io::Result<(Child, UnixStream)> {
    // Keeps the linker from dropping the constructor.
    std::hint::black_box(&CONSTRUCTOR);
    // A closed standard stream must stay closed for the program.
    let above_streams = |end: UnixStream| rustix::io::fcntl_dupfd_cloexec(end, 3);
    let (near, far) = UnixStream::pair()?;
    let (near, far) = (above_streams(near)?, above_streams(far)?);
    let mut command = Command::new("/proc/self/exe");
    command.arg0(role).env(ROLE_VARIABLE, format!("{role}:{}", far.as_raw_fd()));
    configure(&mut command);
    // SAFETY: the closure makes only calls that are safe after a fork.
    unsafe {
        command.pre_exec(move || Ok(rustix::io::fcntl_setfd(&far, rustix::io::FdFlags::empty())?));
    }
    Ok((command.spawn()?, near.into()))
}

extern "C" fn become_core_if_asked() {
    let Ok(variable) = std::env::var(ROLE_VARIABLE) else { return };
    let Some((role, Ok(socket))) = variable.split_once(':').map(|(role, socket)| (role, socket.parse())) else {
        return;
    };
    // SAFETY: reading the auxiliary vector has no conditions. In a setuid program the variable is an attacker's.
    if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        return;
    }
    // SAFETY: `spawn` passed this descriptor for the core alone.
    let outcome = run(role, unsafe { OwnedFd::from_raw_fd(socket) });
    // SAFETY: ends the process without the destructors of a program that never started.
    unsafe { libc::_exit(if outcome.is_ok() { 0 } else { 125 }) }
}

fn run(role: &str, socket: OwnedFd) -> io::Result<()> {
    SigSet::all().thread_block()?;
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
    rustix::thread::set_name(&std::ffi::CString::new(role)?)?;
    let inheritance = Inheritance::take()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, async {
        let pipe = Pipe::new(socket.into())?;
        if role == PEER {
            drop(inheritance);
            crate::peer::serve_starter(pipe).await
        } else {
            crate::supervisor::serve(pipe, inheritance).await
        }
    });
    runtime.shutdown_background();
    outcome
}
