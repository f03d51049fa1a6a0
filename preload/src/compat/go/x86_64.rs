//! Go's hash functions on x86-64.
#![allow(unsafe_code)]

use super::parameters::{Functions, Parameters, SIZE};
use crate::patch::library::{CODE, Library};
use crate::patch::{self, scan};
use crate::prelude::*;

/// `cmpb $0, useAeshash(%rip); je`, with which both hash functions start.
const TEST_SIZE: u64 = 9;
/// What `memhash64` goes on with: `movq %rbx, %xmm0; pinsrq $1, (%rax), %xmm0`.
const LOAD: [u8; 12] = [0x66, 0x48, 0x0f, 0x6e, 0xc3, 0x66, 0x48, 0x0f, 0x3a, 0x22, 0x00, 0x01];

// Both take the key's address in rax and the seed in rbx, and `memhash` the size in rcx. They may change any register
// but r14 and xmm15, and use a few hundred bytes of stack.
core::arch::global_asm!(r#"
.pushsection .rodata
.globl mvx_go_hash; .hidden mvx_go_hash
.p2align 3
mvx_go_hash:
1:  .zero {parameters}
    mov 1b + 8(%rip), %r13
    mov $8, %ecx
    jmp 2f
    .org mvx_go_hash + {parameters} + 16
    mov 1b + 16(%rip), %r13
2:  mov 1b(%rip), %rdx
    cmpb $0, (%rdx)
    je 6f
    lea -8(%rcx), %rdx
    cmp $248, %rdx
    ja 5f
    sub $256, %rsp
    mov (%rax,%rdx), %rsi
    mov %rsi, (%rsp,%rdx)
    and $~7, %rdx
3:  mov (%rax,%rdx), %rsi
    mov %rsi, %rdi
    shr $44, %rdi
    dec %rdi
    cmp $7, %rdi
    jae 4f
    lea 1b(%rip), %r8
7:  add $24, %r8
    cmpq $0, 8(%r8)
    je 4f
    mov %rsi, %rdi
    sub (%r8), %rdi
    cmp 8(%r8), %rdi
    jae 7b
    mov 16(%r8), %rsi
    add %rdi, %rsi
4:
    mov %rsi, (%rsp,%rdx)
    sub $8, %rdx
    jnc 3b
    mov %rsp, %rax
    add $2, %r13
    call *%r13
    add $256, %rsp
    ret
5:  test %rsp, %rsp
6:  jmp *%r13
    .org mvx_go_hash + {size}
.popsection
"#, parameters = const size_of::<Parameters>(), size = const SIZE, options(att_syntax));

/// The flag that the function at `address` tests first.
fn tested_flag(address: u64) -> Option<u64> {
    let &[0x80, 0x3d, a, b, c, d, 0, 0x74, _] = CODE.bytes(address, TEST_SIZE as usize) else { return None };
    Some((address + 7).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
}

pub fn find(code: &Range<u64>) -> Option<Functions> {
    let mut loads = scan::find_pairs(code, [LOAD[0], LOAD[9]], 9).into_iter();
    let word = loads.find(|load| CODE.bytes(*load, LOAD.len()) == LOAD)? - TEST_SIZE;
    let uses_aes = tested_flag(word)?;
    // `memhash` lies shortly before, and goes on with a jump.
    let is_general = |start: &u64| tested_flag(*start) == Some(uses_aes) && CODE.bytes(start + TEST_SIZE, 1) == [0xe9];
    let general = (1..256).map(|back| word - 16 * back).find(is_general)?;
    Some(Functions { uses_aes, starts: [word, general], branches: [word + 7, general + 7] })
}

pub fn redirect(_: &Library, function: u64, target: u64) -> Result<(), Errno> {
    let [a, b, c, d] = (target.wrapping_sub(function + 5) as u32).to_le_bytes();
    patch::overwrite_at(function, [0xe9, a, b, c, d])
}
