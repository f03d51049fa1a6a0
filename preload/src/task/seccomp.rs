//! The seccomp filters that the program has put on a thread.

use mvx_abi::seccomp::{self, Data, Instruction, verdict};

use crate::prelude::*;
use crate::sys::Lock;

/// A thread's filters in one list, from the newest on. Each has a header with its mode as the code, and its length.
pub type Chain = Arc<[Instruction]>;

pub const MODE_STRICT: u16 = 1;
pub const MODE_FILTER: u16 = 2;

#[derive(Default)]
pub struct Filters {
    is_on: AtomicBool,
    chain: Lock<Option<Chain>>,
}

fn each(mut chain: &[Instruction]) -> impl Iterator<Item = &[Instruction]> {
    core::iter::from_fn(move || {
        let length = chain.split_off_first()?.k as usize;
        chain.split_off(..length)
    })
}

impl Filters {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Acquire)
    }

    pub fn chain(&self) -> Option<Chain> {
        self.chain.lock().clone()
    }

    pub fn set(&self, chain: Option<Chain>) {
        let is_on = chain.is_some();
        *self.chain.lock() = chain;
        self.is_on.store(is_on, Release);
    }

    /// As `PR_GET_SECCOMP` gives it. The variant's own filter is not the program's.
    pub fn mode(&self) -> u16 {
        self.chain.lock().as_ref().and_then(|chain| chain.first()).map_or(0, |header| header.code)
    }

    pub fn verdict(&self, data: &Data) -> u32 {
        let chain = self.chain.lock();
        let verdicts = each(chain.as_deref().unwrap_or_default()).map(|filter| seccomp::run(filter, data));
        verdicts.min_by_key(|verdict| verdict::rank(*verdict)).unwrap_or(verdict::ALLOW)
    }

    /// Whether the shim may make a call of its own that the kernel leaves to the program's filters.
    pub fn allow(&self, number: impl Into<u32>, arguments: Arguments) -> bool {
        verdict::allows(self.verdict(&Data { number: number.into(), arch: Arch::NATIVE.audit(), caller: 0, arguments }))
    }
}
