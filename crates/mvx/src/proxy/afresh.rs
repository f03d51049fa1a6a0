//! Stands in from a new image of this executable. That ends the caller's other threads, which would take signals and
//! go on unchecked.

use std::convert::Infallible;
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;

use nix::fcntl::{F_SETFD, FdFlag, fcntl};
use nix::sys::signal::SigSet;
use nix::unistd::Pid;

use super::{Notifications, StandIn};
use crate::Error;
use crate::connection::{Connection, failure};
use mvx_core::model::ToCore;

/// The ids of this process, the core and the leader, and then the descriptors.
const STATE_VARIABLE: &str = "MVX_STAND_IN";

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = resume_if_asked;

impl StandIn {
    pub fn serve_afresh(self) -> Result<Infallible, Error> {
        // Keeps the linker from dropping the constructor.
        std::hint::black_box(&CONSTRUCTOR);
        let ids = [Pid::this().as_raw(), self.connection.core.as_raw(), self.pid as i32];
        let numbers = ids.into_iter().chain(self.descriptors().map(|descriptor| descriptor.as_raw_fd()));
        let state = numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(",");
        let (mut command, mut arguments) = (std::process::Command::new("/proc/self/exe"), std::env::args_os());
        command.arg0(arguments.next().unwrap_or_default()).args(arguments).env(STATE_VARIABLE, state);
        // SAFETY: there is no fork, so the closure may do anything.
        unsafe { command.pre_exec(|| Ok(SigSet::all().thread_block()?)) };
        let passed =
            self.descriptors().try_for_each(|descriptor| fcntl(descriptor, F_SETFD(FdFlag::empty())).map(drop));
        let error = passed.map_or_else(Into::into, |()| command.exec());
        let _ = self.connection.send(&ToCore::Kill);
        Err(failure("run this executable again", error))
    }
}

fn inherited() -> Option<StandIn> {
    let state = std::env::var(STATE_VARIABLE).ok()?;
    let mut numbers = state.split(',').map_while(|number| number.parse::<i32>().ok().filter(|number| *number >= 0));
    // SAFETY: reading the auxiliary vector has no conditions. In a setuid program the variable is an attacker's.
    if numbers.next()? != Pid::this().as_raw() || unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        return None;
    }
    let (core, pid) = (Pid::from_raw(numbers.next()?), numbers.next()? as u32);
    // SAFETY: the last image of this process left these for the stand-in alone.
    let mut descriptors = numbers.map(|number| unsafe { OwnedFd::from_raw_fd(number) });
    let connection = Connection { core, socket: descriptors.next()?.into() };
    Some(StandIn { connection, notifications: descriptors.next().and_then(Notifications::with_socket), pid })
}

extern "C" fn resume_if_asked() {
    if let Some(Err(error)) = inherited().map(StandIn::serve) {
        let _ = writeln!(std::io::stderr(), "mvx: {error}");
        std::process::exit(error.exit_code().into());
    }
}
