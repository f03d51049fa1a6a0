//! What the shim keeps for each process. None of it is global, since the child of a `vfork` shares all memory.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, Ordering::Relaxed};

use bytemuck::Contiguous;
use mvx_abi::control::{Policy, Settings};
use mvx_ring::pages::VariantPage;

use crate::calls::{Descriptors, Values};
use crate::exchange::ShortWrites;
use crate::handover::{Seat, Standing};
use crate::lock::Lock;
use crate::signals::Dispositions;
use crate::signals::fatal::FatalSignals;
use crate::thread::{Home, OwnedChannel};

pub struct Process {
    pub settings: Settings,
    pub policy: Policy,
    pub variant: &'static VariantPage,
    /// The number of the socket to the core.
    pub control: AtomicI32,
    /// The process's id in the leader.
    pub pid: AtomicU32,
    pub threads: Lock<Vec<Home>>,
    pub live_threads: AtomicU32,
    /// Has had parallel threads. Never cleared, since threads do not end at the same moment in every variant.
    pub orders_locks: AtomicBool,
    pub channel: Seat<OwnedChannel>,
    pub standing: Standing,
    pub dispositions: Lock<Dispositions>,
    /// The signals that have a handler.
    pub handled: AtomicU64,
    pub fatal: FatalSignals,
    pub descriptors: Descriptors,
    pub values: Lock<Values>,
    pub short_writes: ShortWrites,
    /// A follower's descriptor for the leader's root directory after a `chroot` that it could not repeat, or -1.
    pub root: AtomicI32,
    /// Has writable memory that a fork would share.
    pub has_shared_memory: AtomicBool,
    /// Shares writable memory with other processes, and so takes turns with them.
    pub takes_turns: AtomicBool,
    /// Has the turn among those processes now.
    pub has_turn: AtomicBool,
}

impl Process {
    pub fn new(settings: Settings, variant: &'static VariantPage, control: i32, channel: OwnedChannel) -> Self {
        Self {
            settings,
            policy: Policy::from_integer(settings.policy).unwrap_or(Policy::Strict),
            variant,
            control: control.into(),
            pid: 0.into(),
            threads: Lock::default(),
            live_threads: 1.into(),
            orders_locks: false.into(),
            channel: Seat::new(channel),
            standing: Standing::new(&settings),
            dispositions: Lock::default(),
            handled: 0.into(),
            fatal: FatalSignals::default(),
            descriptors: Descriptors::default(),
            values: Lock::default(),
            short_writes: ShortWrites::default(),
            root: (-1).into(),
            has_shared_memory: false.into(),
            takes_turns: false.into(),
            has_turn: false.into(),
        }
    }

    /// A child with what it inherits. One that borrows its parent's memory runs within its parent's turn.
    pub fn child(&self, channel: OwnedChannel, borrows_memory: bool) -> Self {
        let (variant, pid_alias) = (self.standing.variant(), self.standing.alias());
        let settings = Settings { bare_parent: 1, variant, pid_alias, ..self.settings };
        channel.pages.memo.inherit(self.channel.pages.memo);
        let shares = !borrows_memory && self.has_shared_memory.load(Relaxed);
        Self {
            dispositions: self.dispositions.clone(),
            handled: self.handled.load(Relaxed).into(),
            fatal: self.fatal.inherited(),
            descriptors: self.descriptors.inherited(),
            values: self.values.clone(),
            root: self.root.load(Relaxed).into(),
            has_shared_memory: shares.into(),
            takes_turns: (shares && self.is_serial()).into(),
            ..Self::new(settings, self.variant, self.control.load(Relaxed), channel)
        }
    }

    #[inline]
    pub fn leads(&self) -> bool {
        self.standing.variant() == 0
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

    pub fn begin_sharing(&self) {
        self.has_shared_memory.store(true, Relaxed);
        self.takes_turns.store(self.is_serial(), Relaxed);
    }
}
