//! The programs that a peer will run for a leader.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::program::{self, Inspected, Package, Program, Sysroot};
use crate::remote::wire::Launch;

#[derive(Clone, Default)]
pub struct Offer {
    /// Programs, and directories of programs. `None` allows any, for a leader that started this peer.
    pub allowed: Option<Rc<[PathBuf]>>,
    /// Where the leader's paths lead, if not to this host's own programs.
    pub sysroot: Option<Rc<Sysroot>>,
}

impl Offer {
    /// Whether the leader is on another host, and so is not trusted to choose libraries.
    pub fn is_public(&self) -> bool {
        self.allowed.is_some()
    }

    /// Also returns the offer that holds for the rest of the run.
    pub fn first_program(self, launch: &Launch) -> Result<(Self, Rc<Program>), String> {
        if let Some(root) = launch.sysroot.as_ref().filter(|_| !self.is_public()) {
            let sysroots = [Sysroot::open(root).map_err(|error| error.to_string())?];
            let (program, _) = Program::resolve(&launch.program, Vec::new(), &sysroots).map_err(|it| it.to_string())?;
            return Ok((Self { sysroot: program.sysroot.clone(), ..self }, program));
        }
        let program = self.find(&launch.program)?;
        if let Some((_, package)) = launch.leader.as_ref().filter(|(arch, _)| arch != program.arch.name()) {
            Package::check(package.as_ref(), &program)?;
        }
        Ok((self, program))
    }

    pub fn find(&self, path: &Path) -> Result<Rc<Program>, String> {
        let forbidden =
            || format!("{} is not allowed on the follower's host; see --allow of `mvx follow`", path.display());
        let program = match self.sysroot.as_ref().ok_or_else(|| program::inspect(path, &[])) {
            Ok(sysroot) => Program::in_sysroot(sysroot, path)?,
            Err(Ok(Inspected::Program(program))) => Rc::new(program),
            Err(Ok(Inspected::Script { .. })) => return Err(forbidden()),
            Err(Err(_)) if !path.exists() => {
                return Err(format!("{} is missing: the follower's host has no such file", path.display()));
            }
            Err(Err(refusal)) => return Err(refusal.into_error(path).to_string()),
        };
        // The allow-list is checked against the file that was opened, whatever links led there.
        let holds = |directory: &PathBuf| program.path.starts_with(directory) || program.name().starts_with(directory);
        if self.allowed.as_ref().is_none_or(|allowed| allowed.iter().any(holds)) {
            Ok(program)
        } else {
            Err(forbidden())
        }
    }
}
