//! Chooses a variant's protections from those that the host offers, and lists the ones that it will lack.

use std::io;
use std::path::PathBuf;
use std::rc::Rc;

use mvx_abi::Arch;
use mvx_abi::address_plan::{CALL_PAGE_SIZE, CodePlan, arena_start, injected_shim_start};
use mvx_abi::control::Settings;
use mvx_host::{kernel, randomization};
use nix::sys::resource::{Resource, getrlimit};

use super::filter::{self, Role};
use super::landlock;
use crate::model::VariantId;
use crate::os::random;
use crate::os::seccomp::{self, Confinement};
use crate::program::Program;

/// A protection that a variant lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, thiserror::Error)]
pub enum Missing {
    #[error("backstop: an instruction that was not patched reaches the kernel unchecked")]
    Backstop,
    #[error("gate (seccomp notification): a hijacked leader can exec, fork and change privileges")]
    Gate,
    #[error("sandbox (seccomp): a hijacked follower can act on the world")]
    Sandbox,
    #[error("Landlock: a hijacked variant can reach the memory of the core and of other variants")]
    Landlock,
    #[error("a domain for root: while it stays root, a hijacked leader can reach other processes' memory")]
    LandlockForRoot,
    #[error("protection keys: the program can read and write the shim's memory directly")]
    ProtectionKeys,
    #[error("disjoint code: only randomization keeps the variants' code apart")]
    DisjointCode,
    #[error("disjoint code: the program is not PIE, so its own code has one address in all variants")]
    MovableProgram,
    #[error("randomization: ADDR_NO_RANDOMIZE is inherited, and `personality` is refused")]
    Randomization,
    #[error("the program's own sandbox: a hijacked follower can read more than its leader")]
    ProgramsSandbox,
}

/// The protections of one variant, which last through all its forks and execs.
#[derive(Clone)]
pub struct Sandbox {
    pub may_lead: bool,
    /// The shim's page of calls, or 0 if it has none.
    pub arena: u64,
    /// Where the shim goes in a program that does not preload it.
    pub injected_shim: u64,
    pub code: CodePlan,
    followers: usize,
    pub missing: Vec<Missing>,
}

/// What decides a variant's sandbox.
pub struct SandboxSpec<'a> {
    pub variant: VariantId,
    pub may_lead: bool,
    pub program: &'a Rc<Program>,
    /// Its program is not PIE, and another variant runs the same.
    pub has_fixed_twin: bool,
    /// How many the run has.
    pub followers: usize,
    /// The files and directories that it may exec, if that is limited.
    pub executable: Option<&'a [PathBuf]>,
}

impl Sandbox {
    /// Also returns what the variant's first process must apply to itself.
    pub fn plan(spec: &SandboxSpec<'_>, is_strict: bool) -> io::Result<(Self, Confinement)> {
        let (may_lead, is_native) = (spec.may_lead || spec.variant.0 == 0, spec.program.sysroot.is_none());
        let is_emulated = kernel::is_emulated();
        let can_filter = Arch::NATIVE.word() == 8 && kernel::has_seccomp_filters() && !is_emulated;
        let has_listener = can_filter && is_native && kernel::has_seccomp_notification() && seccomp::can_listen();
        let role = if may_lead { Role::Leader { has_listener } } else { Role::Follower };
        let has_page = can_filter && is_native && (has_listener || !filter::notifies(role));
        let (top, pass) = (randomization::top_of_addresses(), random()?);
        let start = arena_start(top, spec.variant.0, random()?);
        let (arena, injected_shim) = (if has_page { start } else { 0 }, injected_shim_start(start));
        let rule = match role {
            _ if has_page => Some(filter::for_native(role, arena, pass)),
            Role::Follower if can_filter && !is_native => Some(filter::for_emulated_follower()),
            _ => None,
        };
        // Landlock would keep root from mounting, and would not confine a process that can write any file.
        let is_spared = may_lead && !is_strict && spec.executable.is_none() && nix::unistd::geteuid().is_root();
        let ruleset = if may_lead { landlock::for_leader(spec.executable) } else { landlock::for_follower() };

        // Wide randomization would throw libraries out of their range, so a follower then runs without it.
        let (is_wide, is_off) = (randomization::is_wide(), randomization::is_switched_off());
        let can_switch = (is_wide || is_off) && randomization::switched_persona().is_some();
        let can_place = is_native && !is_emulated && getrlimit(Resource::RLIMIT_STACK)?.1 == libc::RLIM_INFINITY;
        let can_place = can_place && (!is_wide || is_off || can_switch);
        let plan = CodePlan::new(top, spec.variant.0, spec.followers).filter(|_| can_place);
        let code = plan.unwrap_or_default();
        let wants_off = is_wide && code.moves_libraries();
        let has_dispatch = is_native && matches!(Arch::NATIVE, Arch::X86_64 | Arch::I386) && !is_emulated;
        let lacks = [
            (Missing::Backstop, !has_dispatch && !has_page),
            (Missing::Gate, may_lead && !has_listener),
            (Missing::Sandbox, !may_lead && rule.is_none()),
            (Missing::Landlock, ruleset.is_none()),
            (Missing::LandlockForRoot, ruleset.is_some() && is_spared),
            (Missing::ProtectionKeys, !has_page || !kernel::has_protection_keys()),
            (Missing::DisjointCode, is_native && plan.is_none()),
            (Missing::Randomization, is_off && !wants_off && !can_switch),
            (Missing::MovableProgram, spec.has_fixed_twin),
        ];
        let confinement = Confinement {
            filter: rule.map(|rule| rule.compile()),
            wants_listener: has_page && filter::notifies(role),
            pass,
            ruleset: ruleset.filter(|_| !is_spared),
            stack_limit: code.stack_limit(random()?),
            stops_randomization: wants_off,
        };
        let missing = lacks.into_iter().filter(|(_, lacks)| *lacks).map(|(missing, _)| missing).collect();
        Ok((Self { may_lead, arena, injected_shim, code, followers: spec.followers, missing }, confinement))
    }

    pub fn is_in_call_page(&self, address: u64) -> bool {
        address.wrapping_sub(self.arena) < CALL_PAGE_SIZE
    }

    pub fn settings(&self, rest: Settings) -> Settings {
        Settings { arena: self.arena, code: self.code, followers: self.followers as u32, ..rest }
    }

    /// The first missing protection that `strict` requires. Not every processor has protection keys, and a follower
    /// in its sandbox is harmless without a backstop.
    pub fn essential_lack(&self) -> Option<Missing> {
        let is_sandboxed = !self.may_lead && !self.missing.contains(&Missing::Sandbox);
        let is_optional =
            |missing: &Missing| *missing == Missing::ProtectionKeys || *missing == Missing::Backstop && is_sandboxed;
        self.missing.iter().find(|missing| !is_optional(missing)).copied()
    }
}
