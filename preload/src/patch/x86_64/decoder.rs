//! The instruction decoder that syscall_intercept asks, over iced-x86.
//!
//! Decoding all of libc would be most of the cost of an exec. Only functions in which the bytes of a call occur are
//! decoded; the rest is reported as one long instruction. Where an earlier program has found the calls, nothing is.
#![allow(unsafe_code)]

use alloc::boxed::Box;
use core::arch::x86_64::*;

use iced_x86::{Code, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use linux_raw_sys::general::__NR_rt_sigreturn;

use crate::patch::library::{CODE, Library};
use crate::prelude::*;
use crate::sys::Lock;

unsafe extern "C" {
    safe fn mvx_mark_jump(target: u64);
}

/// The library's `struct intercept_disasm_result`.
#[derive(Default)]
#[repr(C)]
pub struct Decoded {
    address: u64,
    is_set: bool,
    is_syscall: bool,
    length: u32,
    has_target: bool,
    unused: [u8; 4],
    /// Keeps the library from moving the instruction.
    is_jump: bool,
    unused_too: [u8; 4],
    displacement: i32,
    target: u64,
}

const _: () = assert!(size_of::<Decoded>() == 40);

/// The address of the `.eh_frame_hdr` section, and the length of its sorted table of each function's start.
static FUNCTIONS: Lock<(u64, usize)> = Lock::new((0, 0));

static KNOWN: Lock<Option<Vec<Site>>> = Lock::new(None);

/// A patched call, and the lengths of the instructions around it that have moved with it.
pub struct Site {
    pub call: u64,
    pub before: u64,
    pub after: u64,
}

impl Site {
    pub fn pack(&self, base: u64) -> Option<u32> {
        ((self.call - base) << 8 | self.before << 4 | self.after).try_into().ok()
    }

    pub fn unpack(site: u32, base: u64) -> Self {
        let site = u64::from(site);
        Self { call: base + (site >> 8), before: site >> 4 & 15, after: site & 15 }
    }

    fn end(&self) -> u64 {
        self.call + 2 + self.after
    }
}

/// Returns whether libc lists its functions in the one encoding that linkers write.
pub fn prepare(libc: &Library, known: Option<Vec<Site>>) -> bool {
    *KNOWN.lock() = known;
    let Some(([1, 0x1b, 0x03, 0x3b, _, _, _, _, _, _, _, _], table)) = libc.function_index().split_first_chunk() else {
        return false;
    };
    *FUNCTIONS.lock() = (libc.function_index().as_ptr() as u64, table.len());
    !table.is_empty()
}

#[expect(clippy::large_enum_variant, reason = "there is one, in a box")]
pub enum Crawl {
    Decoding(Decoding),
    /// The sites still to be reported, last first, and the end of the text.
    Recalling(Vec<Site>, u64),
}

pub struct Decoding {
    decoder: Decoder<'static>,
    text: Range<u64>,
    /// The functions still to be decoded, last first.
    functions: Vec<Range<u64>>,
    previous: Instruction,
}

pub extern "C" fn begin(first: u64, last: u64) -> Box<Crawl> {
    // SAFETY: the library passes the bounds of libc's mapped text.
    let code = unsafe { core::slice::from_raw_parts(first as *const u8, (last + 1 - first) as usize) };
    if let Some(mut sites) = KNOWN.lock().take() {
        let from = |site: &Site| code.get(site.call.checked_sub(first)? as usize..(site.end() - first) as usize);
        sites.retain(|site| from(site).is_some_and(|code| code.starts_with(&[0x0f, 0x05])));
        sites.reverse();
        return Box::new(Crawl::Recalling(sites, last + 1));
    }
    let (index, length) = *FUNCTIONS.lock();
    let table: &[[i32; 2]] = bytemuck::try_cast_slice(CODE.bytes(index + 12, length)).unwrap_or_default();
    let start_of = |entry: &[i32; 2]| index.wrapping_add_signed(entry[0].into());
    let mut functions: Vec<Range<u64>> = Vec::new();
    scan(code, |offset| {
        let address = first + offset as u64;
        let far_jump = |size: usize| {
            let distance = code.get(offset + size - 4..).and_then(|rest| rest.first_chunk()).copied();
            distance.map(|distance| (address + size as u64).wrapping_add_signed(i32::from_le_bytes(distance).into()))
        };
        match code[offset..] {
            [0x0f, 0x05, ..] if functions.last().is_none_or(|last| last.end <= address) => {
                let next = table.partition_point(|entry| start_of(entry) <= address);
                if let Some([this, next]) = table.get(next.wrapping_sub(1)..next + 1) {
                    functions.push(start_of(this).max(first)..start_of(next).min(last + 1));
                    [this, next].into_iter().for_each(|entry| mvx_mark_jump(start_of(entry)));
                }
            }
            // A function's cold part jumps back into it. Bytes that only look like a jump cost at most a patch.
            [0xe9, ..] => far_jump(5).into_iter().for_each(|target| mvx_mark_jump(target)),
            [0x0f, 0x80..=0x8f, ..] => far_jump(6).into_iter().for_each(|target| mvx_mark_jump(target)),
            _ => {}
        }
    });
    functions.reverse();
    let decoder = Decoder::with_ip(64, code, first, DecoderOptions::NONE);
    Box::new(Crawl::Decoding(Decoding { decoder, text: first..last + 1, functions, previous: Instruction::default() }))
}

/// Visits every offset at which a call or a long jump could start.
fn scan(code: &[u8], mut visit: impl FnMut(usize)) {
    for (number, window) in code.windows(17).step_by(16).enumerate() {
        // SAFETY: both loads stay within the window, and every x86-64 has SSE2.
        let mut found = unsafe {
            let [first, second] = [0, 1].map(|skip| _mm_loadu_si128(window[skip..].as_ptr().cast()));
            let is = |bytes, value: u8| _mm_cmpeq_epi8(bytes, _mm_set1_epi8(value as i8));
            let follows = _mm_or_si128(is(second, 0x05), is(_mm_and_si128(second, _mm_set1_epi8(-16)), 0x80));
            _mm_movemask_epi8(_mm_or_si128(is(first, 0xe9), _mm_and_si128(is(first, 0x0f), follows)))
        };
        while found != 0 {
            visit(number * 16 + found.trailing_zeros() as usize);
            found &= found - 1;
        }
    }
}

pub extern "C" fn next(crawl: &mut Crawl, address: u64) -> Decoded {
    match crawl {
        Crawl::Decoding(crawl) => decode(crawl, address),
        Crawl::Recalling(sites, end) => recall(sites, *end, address),
    }
}

fn recall(sites: &mut Vec<Site>, text_end: u64, address: u64) -> Decoded {
    while sites.pop_if(|site| site.end() <= address).is_some() {}
    let (end, is_set, is_syscall) = match sites.last() {
        None => (text_end, false, false),
        Some(site) if address < site.call - site.before => (site.call - site.before, false, false),
        Some(site) if address < site.call => (site.call, true, false),
        Some(site) if address > site.call => (site.end(), true, false),
        Some(site) => {
            if site.before == 0 {
                // What comes before may be the last site's, and must not move with this one too.
                mvx_mark_jump(address);
            }
            (address + 2, true, true)
        }
    };
    Decoded { address, is_set, is_syscall, length: (end - address) as u32, ..Decoded::default() }
}

fn decode(crawl: &mut Decoding, address: u64) -> Decoded {
    let skip_to = |end: u64| Decoded { address, length: (end - address) as u32, ..Decoded::default() };
    let Some(function) = crawl.functions.last().cloned() else { return skip_to(crawl.text.end) };
    if address < function.start {
        return skip_to(function.start);
    }
    let _ = crawl.decoder.set_position((address - crawl.text.start) as usize);
    crawl.decoder.set_ip(address);
    let instruction = crawl.decoder.decode();
    let previous = core::mem::replace(&mut crawl.previous, instruction);
    if instruction.is_invalid() || instruction.next_ip() >= function.end {
        crawl.functions.pop();
    }
    if instruction.is_invalid() {
        // Nothing is known of the jumps that follow, so nothing in this function may move.
        function.clone().for_each(|target| mvx_mark_jump(target));
    }
    if instruction.is_invalid() || instruction.next_ip() > function.end {
        return skip_to(function.end);
    }
    // Debuggers and runtimes know the end of a signal handler by its bytes.
    let ends_handler = previous.code() == Code::Mov_rm64_imm32
        && previous.op0_register() == Register::RAX
        && previous.immediate32() == __NR_rt_sigreturn;
    let branches = instruction.op0_kind() == OpKind::NearBranch64;
    Decoded {
        address,
        is_set: true,
        is_syscall: instruction.mnemonic() == Mnemonic::Syscall && !ends_handler,
        length: instruction.len() as u32,
        has_target: branches || instruction.is_ip_rel_memory_operand(),
        is_jump: !is_movable(&instruction),
        target: if branches { instruction.near_branch64() } else { instruction.ip_rel_memory_address() },
        ..Decoded::default()
    }
}

pub extern "C" fn end(_: Box<Crawl>) {}

/// Whether the instruction does the same at any address.
pub fn is_movable(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(instruction.mnemonic(), Mov | Movsxd | Lea | Xor | Or | And | Sub | Cmp | Test | Push | Nop)
        && !instruction.is_ip_rel_memory_operand()
}
