//! What the threads of one process share.

use bytemuck::Contiguous;
use linux_raw_sys::general::{CLONE_FILES, CLONE_SIGHAND, CLONE_VFORK, CLONE_VM};
use mvx_abi::control::{Layout, Policy, Settings};
use mvx_ring::pages::VariantPage;

use super::descriptors::Descriptors;
use super::handover::RoleState;
use super::signals::SignalActions;
use super::values::Values;
use crate::log::Log;
use crate::prelude::*;
use crate::sys::Lock;

pub struct Process {
    pub settings: Settings,
    pub policy: Policy,
    pub variant: &'static VariantPage,
    /// The number of the socket to the core.
    pub monitor_socket: AtomicI32,
    /// The process's id in the leader.
    pub pid: AtomicU32,
    pub log: Lock<Arc<Log>>,
    pub role: RoleState,
    pub live_threads: AtomicU32,
    /// A futex.
    pub first_thread_has_exited: AtomicU32,
    /// Has had parallel threads. Never cleared, since threads do not end at the same moment in every variant.
    pub orders_locks: AtomicBool,
    /// The run's variants are of different architectures.
    pub is_mixed: AtomicBool,
    pub signals: SignalActions,
    pub descriptors: Descriptors,
    pub values: Lock<Values>,
    /// A follower's descriptor for the leader's root directory after a `chroot` that it could not repeat, or -1.
    pub root: AtomicI32,
    /// Has writable memory that a fork would share.
    pub has_shared_memory: AtomicBool,
    /// Shares writable memory with other processes, and so takes turns with them.
    pub takes_turns: AtomicBool,
    /// Has the turn among those processes now.
    pub has_turn: AtomicBool,
    /// A `clone` has given it all its parent's memory for good.
    pub shares_address_space: bool,
    /// A `clone` has given another process the same descriptor table.
    pub shares_descriptors: AtomicBool,
    pub descriptor_limit: Lock<DescriptorLimit>,
    /// What all variants have in common, as the leader has said.
    pub is_one_build: AtomicBool,
    pub is_one_host: AtomicBool,
    /// It has a limit on its memory, so that the leader decides which allocations fail.
    pub checks_allocations: AtomicBool,
}

/// The leader's `RLIMIT_NOFILE`, soft and hard, as the program has set it and as the kernel has it.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct DescriptorLimit {
    pub shown: [u64; 2],
    pub real: [u64; 2],
}

impl Process {
    pub fn new(settings: Settings, variant: &'static VariantPage, monitor_socket: i32, log: Arc<Log>) -> Self {
        Self {
            settings,
            policy: Policy::from_integer(settings.policy).unwrap_or(Policy::Strict),
            variant,
            monitor_socket: monitor_socket.into(),
            pid: 0.into(),
            log: Lock::new(log),
            role: RoleState::new(&settings),
            live_threads: 1.into(),
            first_thread_has_exited: 0.into(),
            orders_locks: false.into(),
            is_mixed: false.into(),
            signals: SignalActions::default(),
            descriptors: Descriptors::default(),
            values: Lock::default(),
            root: (-1).into(),
            has_shared_memory: false.into(),
            takes_turns: false.into(),
            has_turn: false.into(),
            shares_address_space: false,
            shares_descriptors: false.into(),
            descriptor_limit: Lock::default(),
            is_one_build: false.into(),
            is_one_host: false.into(),
            checks_allocations: false.into(),
        }
    }

    /// A child with what it inherits by the `flags` of its `clone`. That of a `vfork` runs within its parent's turn.
    pub fn fork(&self, log: Arc<Log>, flags: u32) -> Self {
        let borrows_memory = flags & (CLONE_VM | CLONE_VFORK) == CLONE_VM | CLONE_VFORK;
        let (variant, pid_alias) = (self.role.variant(), self.role.alias());
        let settings = Settings { bare_parent: 1, variant, pid_alias, ..self.settings };
        log.patch_sites().inherit(self.log.lock().patch_sites());
        let shares = !borrows_memory && self.has_shared_memory.load(Relaxed);
        Self {
            is_mixed: self.is_mixed().into(),
            signals: self.signals.fork(flags & CLONE_SIGHAND != 0),
            shares_address_space: flags & (CLONE_VM | CLONE_VFORK) == CLONE_VM,
            shares_descriptors: (flags & CLONE_FILES != 0).into(),
            descriptor_limit: self.descriptor_limit.clone(),
            is_one_build: self.is_one_build.load(Relaxed).into(),
            is_one_host: self.is_one_host.load(Relaxed).into(),
            checks_allocations: self.checks_allocations.load(Relaxed).into(),
            descriptors: self.descriptors.fork(),
            values: self.values.clone(),
            root: self.root.load(Relaxed).into(),
            has_shared_memory: shares.into(),
            takes_turns: (shares && self.is_serial()).into(),
            ..Self::new(settings, self.variant, self.monitor_socket.load(Relaxed), log)
        }
    }

    #[inline]
    pub fn is_mixed(&self) -> bool {
        self.is_mixed.load(Relaxed)
    }

    #[inline]
    pub fn is_serial(&self) -> bool {
        self.settings.parallel_threads == 0
    }

    #[inline]
    pub fn has_threads(&self) -> bool {
        self.live_threads.load(Relaxed) > 1
    }

    /// Whether another thread or process may be waiting for this one's turn.
    #[inline]
    pub fn shares_turn(&self) -> bool {
        self.is_serial() && self.has_threads() || self.takes_turns.load(Relaxed)
    }

    /// How every mark of own bytes starts. No text has the first byte, so that few reads seem to end in a mark.
    pub fn mark_prefix(&self) -> mvx_ring::own_bytes::Prefix {
        let [.., a, b, c, d] = self.settings.address_key;
        [0xfb, a, b, c, d]
    }

    /// Only where every variant makes the same allocations in the same order.
    pub fn check_allocations(&self) {
        let is_alike =
            self.is_one_build.load(Relaxed) && self.is_serial() && self.settings.layout != Layout::Independent as u32;
        self.checks_allocations.store(is_alike, Relaxed);
    }

    pub fn begin_sharing(&self) {
        self.has_shared_memory.store(true, Relaxed);
        self.takes_turns.store(self.is_serial(), Relaxed);
    }
}
