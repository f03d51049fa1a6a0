//! Seccomp filters: how mvx writes its own, runs a program's as the kernel would, and fits a program's around the shim.

mod analysis;
mod interpreter;
mod rule;
mod wrapper;

use bytemuck::{Pod, Zeroable};

use crate::Arch;
use crate::table::Arguments;
pub use interpreter::{is_valid, run};
pub use rule::{ARCH, CALLER, NUMBER, Rule, argument};
pub use wrapper::{Shim, in_old_form, wrap};

/// The most that one filter has.
pub const MAX_INSTRUCTIONS: usize = 4096;

/// The kernel's `sock_filter`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Instruction {
    pub code: u16,
    pub if_true: u8,
    pub if_false: u8,
    pub k: u32,
}

impl Instruction {
    pub const fn statement(code: u16, k: u32) -> Self {
        Self { code, if_true: 0, if_false: 0, k }
    }
}

/// The kernel's `seccomp_data`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Data {
    pub number: u32,
    pub arch: u32,
    pub caller: u64,
    pub arguments: Arguments,
}

impl Arch {
    /// Its `AUDIT_ARCH_` value.
    pub const fn audit(self) -> u32 {
        [0xc000_003e, 0xc000_00b7, 0x4000_0028, 0x4000_0003][self as usize]
    }
}

/// The `SECCOMP_RET_` values.
pub mod verdict {
    pub const KILL_PROCESS: u32 = 0x8000_0000;
    pub const KILL_THREAD: u32 = 0;
    pub const TRAP: u32 = 0x0003_0000;
    pub const ERRNO: u32 = 0x0005_0000;
    pub const USER_NOTIF: u32 = 0x7fc0_0000;
    pub const TRACE: u32 = 0x7ff0_0000;
    pub const LOG: u32 = 0x7ffc_0000;
    pub const ALLOW: u32 = 0x7fff_0000;

    pub const fn action(verdict: u32) -> u32 {
        verdict & 0xffff_0000
    }

    pub const fn allows(verdict: u32) -> bool {
        matches!(action(verdict), LOG | ALLOW)
    }

    /// Of the verdicts of several filters, the lowest counts.
    pub const fn rank(verdict: u32) -> i32 {
        action(verdict) as i32
    }
}

/// The parts of an instruction's code, by their names in `linux/bpf_common.h`.
mod code {
    pub const CLASS: u16 = 0x07;
    pub const OPERATION: u16 = 0xf0;
    /// The operand is the index register, and not `k`.
    pub const X: u16 = 0x08;

    pub const LD_IMM: u16 = 0x00;
    pub const LDX_IMM: u16 = 0x01;
    pub const ST: u16 = 0x02;
    pub const STX: u16 = 0x03;
    pub const ALU: u16 = 0x04;
    pub const JMP: u16 = 0x05;
    pub const RET_K: u16 = 0x06;
    pub const TAX: u16 = 0x07;
    pub const RET_A: u16 = 0x16;
    pub const LD_ABS: u16 = 0x20;
    pub const LD_MEM: u16 = 0x60;
    pub const LDX_MEM: u16 = 0x61;
    pub const LD_LEN: u16 = 0x80;
    pub const LDX_LEN: u16 = 0x81;
    pub const TXA: u16 = 0x87;

    pub const ADD: u16 = 0x00;
    pub const SUB: u16 = 0x10;
    pub const MUL: u16 = 0x20;
    pub const DIV: u16 = 0x30;
    pub const OR: u16 = 0x40;
    pub const AND: u16 = 0x50;
    pub const LSH: u16 = 0x60;
    pub const RSH: u16 = 0x70;
    pub const NEG: u16 = 0x80;
    pub const XOR: u16 = 0xa0;

    pub const JA: u16 = 0x00;
    pub const JEQ: u16 = 0x10;
    pub const JGT: u16 = 0x20;
    pub const JGE: u16 = 0x30;
    pub const JSET: u16 = 0x40;
}
