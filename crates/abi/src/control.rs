//! What the core gives a shim at its start, and what a follower leaves for the core to read.

use crate::request::ShimDescriptors;
use bytemuck::{Contiguous, Pod, Zeroable};

use crate::Class;
use crate::address_plan::CodePlan;
pub use crate::address_plan::{Layout, MAX_VARIANTS};
use crate::handover::PidAlias;
use crate::record::{Brief, MAX_PAYLOAD};
use crate::request::Request;
use crate::table::TABLE;

/// The variable that gives a new program's shim its descriptors. The shim takes it out of the environment.
pub const SHIM_VARIABLE: &str = "MVX_SHIM_DESCRIPTORS";
/// The extra dot keeps the loader from taking a program's own `dlopen` of that descriptor number for the shim.
pub const SHIM_DIRECTORY: &str = "/proc/self/fd/./";

/// qemu-user reorders the environment, drops its duplicates and obeys some of it. So under an emulator entry number N
/// travels as the value of this prefix and N, and the shim puts the environment together again.
pub const WRAPPED_PREFIX: &str = "MVX_ENTRY_";
/// Stands for `SHIM_VARIABLE` in such an environment.
pub const WRAPPED_SHIM_VARIABLE: &str = "MVX_WRAPPED_DESCRIPTORS";
/// Sets a variable for the emulated program, and not for the emulator.
pub const EMULATED_PRELOAD: &str = "QEMU_SET_ENV=LD_PRELOAD=";

/// Stands for the program's path among the words that start it, if only its descriptor leads to it.
pub const OWN_DESCRIPTOR: &str = "-";

/// The libraries in a value of `LD_PRELOAD`, without any second copy of the shim.
pub fn other_preloads(value: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    value.split(|byte| b": ".contains(byte)).filter(|path| !path.is_empty() && !path.ends_with(b"libmvx_preload.so"))
}

/// Whether the loader reads this entry of the environment, before the shim could unwrap it.
pub fn is_for_loader(entry: &[u8]) -> bool {
    ["LD_LIBRARY_PATH=", "GLIBC_TUNABLES=", "MALLOC_"].iter().any(|start| entry.starts_with(start.as_bytes()))
}

/// Tells a shim from another build of mvx, which a sysroot may hold.
pub const BUILD: u64 = {
    let (mut hash, mut line) = ((size_of::<Settings>() + size_of::<CallHistory>()) as u64, 0);
    while line < TABLE.len() {
        let (name, mut at) = (TABLE[line].name.as_bytes(), 0);
        while at < name.len() {
            hash = (hash ^ name[at] as u64 ^ (TABLE[line].arguments.len() as u64) << 8).wrapping_mul(0x100_0000_01b3);
            at += 1;
        }
        line += 1;
    }
    hash ^ Request::COUNT as u64
};

/// With these a service manager names the process that something is meant for.
pub const PID_VARIABLES: [&str; 3] = ["LISTEN_PID=", "WATCHDOG_PID=", "SYSTEMD_EXEC_PID="];
/// Stands in them for the leader's pid until the shim knows it. No pid is longer.
pub const PID_MARK: &str = "mvx-leader";

/// `SIGFPE`. mvx sends a variant's threads no other signal for its own purposes. The kernel drops a signal while one
/// of the same number is pending. A fault then happens again, but the `SIGSYS` of a trapped call would not.
pub const OWN_SIGNAL: u32 = 8;

/// The requests that a follower may make of its userfaultfd. They have one value on every architecture.
pub const UFFDIO_API: u32 = 0xc018_aa3f;
pub const UFFDIO_REGISTER: u32 = 0xc020_aa00;

/// Stands for the first letter of an `LD_*` variable until the loader has done its work.
pub const HIDDEN_MARK: u8 = 1;

/// The `si_code` of a signal that was sent to `mvx exec` by `kill`: `SI_DETHREAD`, which no program sends.
pub const RELAYED_CODE: i32 = -7;

/// What the core leaves on the stack of a program into which it injects the shim.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Injection {
    /// The instruction and stack pointers with which the kernel has started the program.
    pub entry: u64,
    pub stack: u64,
    /// What the core has overwritten at the start of the entry's page.
    pub overwritten: [u8; 16],
    /// See `Settings::arena`.
    pub arena: u64,
    pub descriptors: ShimDescriptors,
    pub page_size: u32,
    pub unused: [u32; 2],
}

/// With this variable glibc's loader lists the libraries, and runs no constructor.
pub const LISTING_VARIABLE: &[u8] = b"LD_TRACE_LOADED_OBJECTS=";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u32)]
pub enum Policy {
    Strict,
    Safe,
    Fast,
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Settings {
    /// Where the shim's page of calls is, and its memory after that; or 0.
    pub arena: u64,
    pub code: CodePlan,
    /// 0 for the leader.
    pub variant: u32,
    pub policy: u32,
    pub layout: u32,
    pub parallel_threads: u32,
    /// The program makes names from a stack address, so its stack has one address in all variants.
    pub same_stack: u32,
    /// The loader must not obey the `LD_*` variables that the leader chose: see `HIDDEN_MARK`.
    pub hides_loader_variables: u32,
    pub core_pid: u32,
    /// The parent that this process would have without mvx, while the core is its parent.
    pub bare_parent: u32,
    /// The run's variants are of different architectures. Only the leader is told.
    pub is_mixed: u32,
    pub is_emulated: u32,
    /// All variants are one build, as far as the leader's host knows. Only the leader is told.
    pub is_one_build: u32,
    /// Every follower is on the leader's host. Only the leader is told.
    pub is_one_host: u32,
    /// A follower may become the leader, and so has its gate in the place of a sandbox.
    pub may_lead: u32,
    /// How many followers the run has.
    pub followers: u32,
    /// The key of `Digest` frames. Zero, except in a follower behind a link.
    pub digest_key: [u8; 32],
    /// Writes may differ in addresses, if their destination allows it.
    pub has_disputes: u32,
    /// The program has files whose bytes are not compared.
    pub has_unchecked_writes: u32,
    /// A secret of the run, for pseudonyms and for the marks of own bytes. Zero behind a link.
    pub address_key: [u8; 32],
    /// The core has put the shim in, and no loader has.
    pub is_injected: u16,
    /// The program gains privileges, so it must leave the log to which the last one had access.
    pub is_privileged: u16,
    /// The program has Go's runtime.
    pub is_go: u16,
    /// In a trial, the follower that has the leader's data addresses whatever the layout. Otherwise 0.
    pub control: u8,
    pub may_outvote: u8,
    /// Zero until the first hand-over.
    pub pid_alias: PidAlias,
    /// Two bits for each line of the table: the class that the options give it, or 0.
    pub classes: [[u8; 32]; 8],
}

impl Settings {
    const CLASSES: [Option<Class>; 4] = [None, Some(Class::Input), Some(Class::Output), Some(Class::Critical)];

    /// The class that the options put in the place of the table's.
    #[inline]
    pub fn class_of(&self, line: usize) -> Option<Class> {
        Self::CLASSES[usize::from(self.classes.as_flattened().get(line / 4)? >> (line % 4 * 2) & 3)]
    }

    /// For a line that has none yet.
    pub fn set_class(&mut self, line: usize, class: Class) {
        let code = Self::CLASSES.iter().position(|known| *known == Some(class)).unwrap_or(0) as u8;
        self.classes.as_flattened_mut().get_mut(line / 4).into_iter().for_each(|bits| *bits |= code << (line % 4 * 2));
    }
}

/// How many calls before a divergence are shown.
pub const HISTORY: usize = 16;
/// How much of each side's data is kept around the first difference.
pub const WINDOW: usize = 64;

/// What a follower keeps for the core to read when the run goes wrong.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct CallHistory {
    /// Call `n`, counted from 0, is at `n % HISTORY`.
    pub calls: [PastCall; HISTORY],
    /// The follower's own last call that faulted or waits for the leader: its line + 1, and first argument.
    pub arrived: [u64; 2],
    pub mismatch: Mismatch,
    /// Last, so that a peer can leave it out.
    pub disputed: Disputed,
}

/// A `Digest` frame's hash, and the follower's payload that did not match it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Disputed {
    pub hash: [u8; 32],
    pub payload: [u8; MAX_PAYLOAD],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct PastCall {
    pub record: Brief<46>,
    pub returned: u64,
    pub result: i64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Mismatch {
    pub leader: MismatchSide,
    pub follower: MismatchSide,
    /// Where in the two frames' payloads the windows start, and where they first differ.
    pub window_start: u64,
    pub difference: u64,
}

/// The call of the leader, or of the follower, that differed.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct MismatchSide {
    pub record: Brief<512>,
    /// The head of the first frame that differs.
    pub head: u64,
    pub window: [u8; WINDOW],
}
