//! Go hashes a pointer that is a key of a map. The hash decides when the map grows and in which order it is walked, and
//! so which calls the program makes. So the leader's address is hashed in the place of a follower's.
//!
//! An integer can have the value of a follower's address, and is then the same in every variant. That is why each of
//! them, the leader too, translates the data addresses of all followers.

#![allow(unsafe_code)]

use linux_raw_sys::general::*;
use mvx_abi::address_plan::{DataRange, MAX_VARIANTS};

use crate::arch::uaccess::{copy_to_user, put_user};
use crate::check::{CallError, Checker};
use crate::mm;
use crate::patch::library::{CODE, Library};
use crate::patch::{self, scan};
use crate::prelude::*;

/// How much of the heap and of the mappings counts.
const WINDOW: u64 = 64 << 30;
/// `cmpb $0, useAeshash(%rip); je`, with which both hash functions start.
const TEST_SIZE: u64 = 9;
/// What `memhash64` goes on with: `movq %rbx, %xmm0; pinsrq $1, (%rax), %xmm0`.
const LOAD: [u8; 12] = [0x66, 0x48, 0x0f, 0x6e, 0xc3, 0x66, 0x48, 0x0f, 0x3a, 0x22, 0x00, 0x01];
/// The runtime comes first in the program.
const SEARCHED: u64 = 4 << 20;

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

const SIZE: usize = size_of::<Parameters>() + 256;

unsafe extern "C" {
    safe static mvx_go_hash: [u8; SIZE];
}

type Ranges = [[u64; 3]; 2 * MAX_VARIANTS];

/// At the start of that code.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Parameters {
    uses_aes: u64,
    /// The `je` of `memhash64`, and that of `memhash`.
    branches: [u64; 2],
    /// Of each, its start, its length, and its start in the leader. They end at an empty one.
    ranges: Ranges,
}

/// `data` has the range of every variant, the leader's first.
pub fn hash_leaders_addresses(
    checker: &mut Checker<'_>,
    program: &Library,
    data: &[DataRange],
) -> Result<(), CallError> {
    let (own, windows) = (&program.extent, |data: &DataRange| [data.heap().start, data.mappings().end - WINDOW]);
    let leaders = checker.share_before(&Call::event(Call::START, 0), own.start)?;
    let pairs = data.iter().flat_map(|followers| windows(followers).into_iter().zip(windows(&data[0])));
    let all = pairs.map(|(start, leaders)| [start, WINDOW, leaders]).chain([[own.start, own.end - own.start, leaders]]);
    let mut moved = all.filter(|[start, _, leaders]| start != leaders);
    let ranges: Ranges = core::array::from_fn(|_| moved.next().unwrap_or_default());
    if ranges[0] != [0; 3] {
        redirect(program, ranges, checker.process.settings.variant);
    }
    Ok(())
}

/// The flag that the function at `address` tests first.
fn tested_flag(address: u64) -> Option<u64> {
    let &[0x80, 0x3d, a, b, c, d, 0, 0x74, _] = CODE.bytes(address, TEST_SIZE as usize) else { return None };
    Some((address + 7).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
}

/// Does nothing to a runtime whose functions have another form.
fn redirect(program: &Library, ranges: Ranges, variant: u32) -> Option<()> {
    let code = program.code.start..program.code.end.min(program.code.start + SEARCHED);
    let mut loads = scan::find_pairs(&code, [LOAD[0], LOAD[9]], 9).into_iter();
    let word = loads.find(|load| CODE.bytes(*load, LOAD.len()) == LOAD)? - TEST_SIZE;
    let uses_aes = tested_flag(word)?;
    // `memhash` lies shortly before, and goes on with a jump.
    let is_general = |start: &u64| tested_flag(*start) == Some(uses_aes) && CODE.bytes(start + TEST_SIZE, 1) == [0xe9];
    let general = (1..256).map(|back| word - 16 * back).find(is_general)?;
    let map = |back: u64| {
        mm::map_anonymous(
            mm::page_of(program.extent.start).checked_sub(back << 20)?,
            1,
            MAP_PRIVATE | MAP_FIXED_NOREPLACE,
        )
        .ok()
    };
    // It holds addresses, so no one address may lead to it in every variant.
    let page = (1 + u64::from(variant)..1024).step_by(MAX_VARIANTS).find_map(map)?;
    copy_to_user(page, &mvx_go_hash)
        .and(put_user(page, &Parameters { uses_aes, branches: [word + 7, general + 7], ranges }))
        .ok()?;
    mm::protect(page, 1, PROT_READ | PROT_EXEC).ok()?;
    for (function, offset) in [(word, 0), (general, 16)] {
        let [a, b, c, d] =
            ((page + size_of::<Parameters>() as u64 + offset).wrapping_sub(function + 5) as u32).to_le_bytes();
        patch::overwrite_at(function, [0xe9, a, b, c, d]).ok()?;
    }
    Some(())
}
