//! The few instructions that the shim recognizes or writes.

pub const SIZE: u64 = 4;
/// The size of a trampoline, and of the jump to the shim that comes before the first.
pub const TRAMPOLINE: u64 = 4 * SIZE;
/// `svc #0`.
pub const CALL: u32 = 0xd400_0001;
/// `udf #0x6d76`, which stands for a call where no branch can.
pub const TRAP: u32 = 0x0000_6d76;
/// Another `udf`, which gets a random number. Its low 5 bits name the register.
pub const RANDOM_TRAP: u32 = 0x0000_6d80;
/// `ret`.
pub const RETURN: u32 = 0xd65f_03c0;
/// `stp x16, x30, [sp, #-64]!`, and the size of that room.
pub const PUSH: u32 = 0xa9bc_7bf0;
pub const PUSHED: u64 = 64;
/// `ldp x16, x30, [sp], #64`.
pub const POP: u32 = 0xa8c4_7bf0;
/// `bti c`.
pub const LANDING_PAD: u32 = 0xd503_245f;
const NOTHING: u32 = 0xd503_201f;
/// How far a branch goes either way.
pub const REACH: u64 = 128 << 20;

const BRANCH: u32 = 0x1400_0000;
const LINK: u32 = 1 << 31;
const DISTANCE: u32 = (1 << 26) - 1;

/// `b`. The two addresses are within `REACH`.
pub fn branch(from: u64, to: u64) -> u32 {
    BRANCH | (to.wrapping_sub(from) >> 2) as u32 & DISTANCE
}

/// `bl`.
pub fn branch_and_link(from: u64, to: u64) -> u32 {
    LINK | branch(from, to)
}

/// Where `word` goes from `address`, if it is a `b`.
#[inline]
pub fn branch_target(word: u32, address: u64) -> Option<u64> {
    (word & !DISTANCE == BRANCH).then(|| address.wrapping_add_signed(i64::from((word << 6) as i32 >> 4)))
}

/// A jump to any address, through `x16`.
pub fn far_jump(target: u64) -> [u32; 4] {
    // `ldr x16, .+8`, `br x16`.
    [0x5800_0050, 0xd61f_0200, target as u32, (target >> 32) as u32]
}

/// Whether a call through a pointer may land here under BTI: `bti`, `paciasp` or `pacibsp`.
pub fn is_landing_pad(word: u32) -> bool {
    word & !0xc0 == 0xd503_241f || word & !0x40 == 0xd503_233f
}

/// `nop`, `bti` and their kin.
pub fn is_hint(word: u32) -> bool {
    word & !0xfe0 == NOTHING
}

/// A `mov` of a constant or of another register.
pub fn is_move(word: u32) -> bool {
    let of_constant = word & 0x1f80_0000 == 0x1280_0000;
    let of_register = word & 0x7fe0_ffe0 == 0x2a00_03e0;
    of_constant || of_register
}

/// Whether the instruction may give `x8`, where a call's number goes, its value: any move, arithmetic or load.
pub fn sets_number(word: u32) -> bool {
    let computes = word & 0x1c00_0000 == 0x1000_0000 || word & 0x0e00_0000 == 0x0a00_0000;
    let loads = word & 0x0e00_0000 == 0x0800_0000 && (word & 1 << 22 != 0 || word & 0x3b00_0000 == 0x1800_0000);
    word & 31 == 8 && (computes || loads)
}

/// Whether the instruction does the same at any address.
pub fn is_movable(word: u32) -> bool {
    let is_control = word & 0x1c00_0000 == 0x1400_0000;
    let makes_address = word & 0x1f00_0000 == 0x1000_0000;
    let loads_literal = word & 0x3b00_0000 == 0x1800_0000;
    is_hint(word) || !(is_control || makes_address || loads_literal)
}
