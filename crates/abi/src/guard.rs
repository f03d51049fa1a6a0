//! What a shim and its core must reckon alike about the guards around a variant.

use bytemuck::{Pod, Zeroable};

use crate::canonical::{Fault, Memory, scalar};
use crate::table::{Arguments, Handler, Spare};
use crate::{Arch, Call};

/// The start of the arena holds the only instructions from which the kernel takes any call.
pub const CALL_PAGE_SIZE: u64 = 4096;
/// The `si_code` of the `SIGSYS` with which a core sends a thread that has made a call from elsewhere into its shim.
pub const TRAPPED_CODE: i32 = -8;
/// Turns an `Ask::Consent` into its withdrawal.
pub const WITHDRAWN: u64 = 1;

/// How much room the shim's memory has from `arena` on. It depends only on the size of the address space.
pub const fn arena_size(arena: u64) -> u64 {
    arena.next_power_of_two() / 1024
}

/// The `RLIMIT_STACK` with which an exec puts its libraries near the end of a band, even without randomization.
pub const fn stack_limit_for(band_end: u64, random: u64) -> u64 {
    const JITTER: u64 = 256 << 30;
    band_end.next_power_of_two() - band_end + random % JITTER
}

/// What the gate compares: a call and its integers. What a pointer leads to could change after the decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct GatedCall {
    line: u32,
    integers: [u32; 3],
}

impl GatedCall {
    pub const EXEC: Self = Self { line: u32::MAX, integers: [0; 3] };
    const SECCOMP: Self = Self { line: u32::MAX - 1, integers: [0; 3] };

    pub fn of(call: &Call) -> Self {
        let integer =
            |at: usize| call.spec.arguments.get(at).map_or(0, |it| scalar(Arch::NATIVE, &it.kind, call.arguments[at]));
        match call.spec.handler {
            Handler::Regular => {
                Self { line: call.line as u32, integers: core::array::from_fn(|at| integer(at) as u32) }
            }
            // The shim makes these in a form of its own.
            Handler::Exec => Self::EXEC,
            Handler::Seccomp => Self::SECCOMP,
            _ => Self { line: call.line as u32, integers: [0; 3] },
        }
    }

    /// As the kernel shows it to the core.
    pub fn from_registers(number: u32, registers: Arguments) -> Self {
        Self::of(&Call::from_registers(number, registers))
    }

    /// For `Ask::Consent`.
    pub fn values(self, withdrawal: u64) -> [u64; 3] {
        let [low, high] = bytemuck::cast(self);
        [low, high, withdrawal]
    }
}

impl Call {
    /// A call of another process, whose memory is not looked at.
    pub fn from_registers(number: u32, registers: Arguments) -> Self {
        Self::classify(&Unreachable, number, registers, &mut Spare::at(0))
    }
}

struct Unreachable;

impl Memory for Unreachable {
    const ARCH: Arch = Arch::NATIVE;

    fn view(&self, _: u64, _: usize) -> &[u8] {
        &[]
    }

    fn write(&self, _: u64, _: &[u8]) -> Result<(), Fault> {
        Err(Fault)
    }

    fn is_writable(&self, _: u64) -> bool {
        false
    }
}
