//! The gate: the kernel holds a leader's critical call until every follower has approved the same `GatedCall`.

use bytemuck::{Pod, Zeroable};

use crate::canonical::scalar;
use crate::memory::{Fault, Memory};
use crate::table::{Arguments, Handler, Spare};
use crate::{Arch, Call};

/// The `si_code` of the `SIGSYS` with which a core sends a thread that has made a call from elsewhere into its shim.
pub const TRAPPED_CODE: i32 = -8;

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
        let integer = |at: usize| {
            call.spec.arguments.get(at).map_or(0, |it| scalar(Arch::NATIVE, &it.kind(), call.arguments[at]))
        };
        match call.spec.handler {
            Handler::Regular | Handler::UnshareFiles => {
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
