//! The entry point of a core: a constructor that takes a new copy of the calling program over before its `main`.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use nix::sys::signal::SigSet;

use super::{peer, supervisor};
use crate::os::channel::Channel;
use crate::os::reexec;
use crate::os::spawn::Inheritance;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = become_core_if_asked;

/// Starts a supervisor, after `configure` has set its standard streams, and returns the socket to it.
pub fn spawn_core(configure: impl FnOnce(&mut Command)) -> io::Result<(Child, UnixStream)> {
    // Keeps the linker from dropping the constructor.
    std::hint::black_box(&CONSTRUCTOR);
    reexec::spawn(reexec::SUPERVISOR, configure)
}

extern "C" fn become_core_if_asked() {
    let Ok(variable) = std::env::var(reexec::MODE_VARIABLE) else { return };
    let Some((mode, Ok(socket))) = variable.split_once(':').map(|(mode, socket)| (mode, socket.parse())) else {
        return;
    };
    // SAFETY: reading the auxiliary vector has no conditions. In a setuid program the variable is an attacker's.
    if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        return;
    }
    // SAFETY: `reexec::spawn` passed this descriptor for the core alone.
    let socket = unsafe { OwnedFd::from_raw_fd(socket) };
    let run = || {
        SigSet::all().thread_block()?;
        rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
        rustix::thread::set_name(&std::ffi::CString::new(mode)?)?;
        // SAFETY: `main` has not begun, so nothing owns a descriptor but `socket`, which has `FD_CLOEXEC` now.
        serve(mode, socket, unsafe { Inheritance::take() }?)
    };
    let status = run().unwrap_or(125);
    // SAFETY: ends the process without the destructors of a program that never started.
    unsafe { libc::_exit(status) }
}

fn serve(mode: &str, socket: OwnedFd, inheritance: Inheritance) -> io::Result<i32> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, async {
        let channel = Channel::new(socket.into())?;
        if mode == reexec::PEER {
            drop(inheritance);
            peer::serve_starter(channel).await.map(|()| 0)
        } else {
            supervisor::serve(channel, inheritance).await
        }
    });
    runtime.shutdown_background();
    outcome
}
