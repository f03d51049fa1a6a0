//! Go's hash functions on AArch64.
#![allow(unsafe_code)]

use super::parameters::{Functions, Parameters, SIZE};
use crate::arch::instruction::{REACH, branch, branch_target};
use crate::patch::library::Library;
use crate::patch::{self, words};
use crate::prelude::*;

/// What only `memhash64` has: `ld1 {v0.d}[1], [x0]; mov v0.d[0], x1`.
const LOAD: [u32; 2] = [0x4d40_8400, 0x4e08_1c20];

// Both take the key's address in x0 and the seed in x1, and `memhash` the size in x2. They may change any register but
// x18 and x28 to x30, and use a few hundred bytes of stack, apart from the word below the stack pointer.
core::arch::global_asm!(r#"
.pushsection .rodata
.globl mvx_go_hash; .hidden mvx_go_hash
.p2align 3
mvx_go_hash:
1:  .zero {parameters}
    ldr x11, 1b + 8
    mov x2, #8
    b 2f
.org mvx_go_hash + {parameters} + 16
    ldr x11, 1b + 16
2:  ldr x10, 1b
    ldrb w10, [x10]
    cbz w10, 6f
    sub x3, x2, #8
    cmp x3, #248
    b.hi 6f
    sub sp, sp, #288
    str x30, [sp, #256]
    ldr x4, [x0, x3]
    str x4, [sp, x3]
    and x3, x3, #~7
3:  ldr x4, [x0, x3]
    lsr x5, x4, #44
    sub x5, x5, #1
    cmp x5, #15
    b.hs 4f
    adr x6, 1b
7:  ldp x5, x7, [x6, #24]!
    cbz x7, 4f
    sub x5, x4, x5
    cmp x5, x7
    b.hs 7b
    ldr x4, [x6, #16]
    add x4, x4, x5
4:  str x4, [sp, x3]
    subs x3, x3, #8
    b.hs 3b
    mov x0, sp
    blr x11
    ldr x30, [sp, #256]
    add sp, sp, #288
    ret
6:  br x11
.org mvx_go_hash + {size}
.popsection
"#, parameters = const size_of::<Parameters>(), size = const SIZE);

/// The flag that the function at `address` tests first, and the `cbz x10` that acts on it. The test is `adrp x27`,
/// in older releases `add x27, x27, #offset`, and `ldrsb x10, [x27, #offset]`.
fn tested_flag(address: u64) -> Option<(u64, u64)> {
    let (&first, rest) =
        words(address..address + 16).split_first().filter(|(first, _)| *first & 0x9f00_001f == 0x9000_001b)?;
    let pages = i64::from(((first >> 5 << 13) | (first >> 29 & 3) << 11) as i32 >> 11);
    let offset = |word: &u32| {
        matches!(word & !(0xfff << 10), 0x9100_037b | 0x3980_036a).then_some(u64::from(word >> 10 & 0xfff))
    };
    let count = rest.iter().map_while(offset).count();
    let flag = (address & !0xfff).wrapping_add_signed(pages << 12) + rest.iter().map_while(offset).sum::<u64>();
    (rest.get(count)? & 0xff00_001f == 0xb400_000a).then_some((flag, address + 4 * (count as u64 + 1)))
}

pub fn find(code: &Range<u64>) -> Option<Functions> {
    let load = code.start + 4 * words(code.clone()).windows(2).position(|pair| pair == LOAD)? as u64;
    let with_test = |start: u64| Some((start, tested_flag(start)?));
    let (word, (uses_aes, words_branch)) = (1..16).filter_map(|back| load.checked_sub(4 * back)).find_map(with_test)?;
    // `memhash` is the next, and goes on with a jump.
    let (general, (flag, branch)) = (load..load + 256).step_by(4).find_map(with_test)?;
    branch_target(*words(branch + 4..branch + 8).first()?, branch + 4).filter(|_| flag == uses_aes)?;
    Some(Functions { uses_aes, starts: [word, general], branches: [words_branch, branch] })
}

pub fn redirect(program: &Library, function: u64, target: u64) -> Result<(), Errno> {
    if function.abs_diff(target) < REACH {
        patch::replace(program, function, branch(function, target))
    } else {
        Err(Errno(ERANGE))
    }
}
