//! Chooses between preloading the shim and injecting it.

use mvx_host::exec::Privilege;

use super::Program;
use crate::model::Start;

/// The process that is about to exec a program.
#[derive(Clone, Copy)]
pub struct Starter {
    /// Its ids or its environment keep a loader from starting the shim.
    pub ignores_preload: bool,
    /// Its real user is root, to whom file capabilities give nothing.
    pub is_root: bool,
}

/// For the leader's program, and so for every variant's. The error is the cause of a refusal.
pub fn choose(program: &Program, starter: Starter) -> Result<Start, String> {
    let gain = match program.privilege {
        Some(Privilege::User | Privilege::Group) => Some("it is setuid or setgid"),
        Some(Privilege::Capabilities) if !starter.is_root => Some("it has file capabilities"),
        _ => None,
    };
    if let Some(gain) = gain.filter(|_| !nix::unistd::geteuid().is_root()) {
        return Err(format!("{gain}, and only an mvx that root has started can run it with its privileges"));
    }
    let ignored = starter.ignores_preload.then_some("its loader would not start a preloaded library");
    match gain.or(program.preload_obstacle).or(ignored) {
        None => Ok(Start::Preloaded),
        Some(cause) => {
            check_host(cause).map(|()| if program.privilege.is_some() { Start::Privileged } else { Start::Injected })
        }
    }
}

/// Whether a follower's `program` can start as its leader's does. A loader that is checked makes calls that a
/// preloaded shim never sees, so the two ways cannot be mixed.
pub fn check_follower(program: &Program, start: Start) -> Result<(), String> {
    match (start, program.preload_obstacle) {
        (Start::Preloaded, None) => Ok(()),
        (Start::Preloaded, Some(cause)) => Err(format!("{cause}, unlike the leader's program")),
        _ if program.sysroot.is_some() => {
            Err("the leader's program ignores LD_PRELOAD, and an emulated follower needs that".into())
        }
        _ => check_host("the leader's program ignores LD_PRELOAD"),
    }
}

fn check_host(cause: &str) -> Result<(), String> {
    mvx_host::kernel::injection_obstacle().map_or(Ok(()), |obstacle| Err(format!("{cause}, and {obstacle}")))
}
