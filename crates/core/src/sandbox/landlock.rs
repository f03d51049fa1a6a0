//! Builds a variant's Landlock ruleset.
//!
//! Any ruleset keeps a process from tracing those outside it, and from opening their memory and descriptors in `/proc`.

use std::os::fd::OwnedFd;
use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    Scope, path_beneath_rules,
};

/// The first with which a ruleset can still let files move between directories.
const OLDEST: ABI = ABI::V2;
const NEWEST: ABI = ABI::V6;

fn ruleset() -> Result<Ruleset, RulesetError> {
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::Refer)?;
    Ok(required.set_compatibility(CompatLevel::BestEffort))
}

/// With `executable`, only those files and directories may be executed. `None` if the kernel has no Landlock.
pub fn for_leader(executable: Option<&[PathBuf]>) -> Option<OwnedFd> {
    let handled = if executable.is_some() { ruleset().ok()?.handle_access(AccessFs::Execute) } else { ruleset() };
    let movable = handled.ok()?.create().ok()?.add_rules(path_beneath_rules(["/"], AccessFs::Refer)).ok()?;
    movable.add_rules(path_beneath_rules(executable.unwrap_or_default(), AccessFs::Execute)).ok()?.into()
}

/// No writes, no TCP, and no signals or abstract sockets beyond the variant's own processes.
pub fn for_follower() -> Option<OwnedFd> {
    let files = ruleset().ok()?.handle_access(AccessFs::from_write(OLDEST) | AccessFs::Truncate).ok()?;
    files.handle_access(AccessNet::from_all(NEWEST)).ok()?.scope(Scope::from_all(NEWEST)).ok()?.create().ok()?.into()
}
