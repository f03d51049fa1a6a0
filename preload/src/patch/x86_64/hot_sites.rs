//! Patches a call outside libc once it has trapped often.
//!
//! The jump to its trampoline is longer than the call, and nothing is known of the branches that lead to the next
//! instructions. So the trampoline is put where the jump's last three bytes are instructions that fault, and the shim's
//! handler sends whoever runs into one to the instruction that was there.

use iced_x86::{Instruction, Mnemonic, OpKind};
use linux_raw_sys::general::*;
use mvx_abi::procfs::AddressFile;

use super::decoder::is_movable;
use super::redirect::write_code;
use super::scan::instructions;

use crate::arch::wrappers::{self, JUMP, JUMP_SIZE};
use crate::patch::library::CODE;
use crate::prelude::*;
use crate::task::{Thread, own_files};
use crate::{arch, mm};

/// Patching costs about as much as this many traps.
const THRESHOLD: u64 = 32;
const CALL: [u8; 2] = [0x0f, 0x05];
const TRAMPOLINE_SIZE: u64 = 64;
/// Privileged, or invalid in 64-bit mode. As the last byte, the first three lead some 70 to 190 MB back.
const FAULTING: [u8; 14] = [0xfb, 0xfa, 0xf4, 0x61, 0x60, 0x3f, 0x37, 0x2f, 0x27, 0x1f, 0x1e, 0x17, 0x16, 0x0e];

/// The address of a call, and in the top bits how often it has trapped.
static COUNTS: [AtomicU64; 251] = [const { AtomicU64::new(0) }; _];

/// For a call that has trapped, and would return to `caller`. No other thread may run meanwhile.
pub fn note_trap(thread: &Thread, caller: u64) {
    const ONE: u64 = 1 << 48;
    let slot = &COUNTS[caller as usize % COUNTS.len()];
    let count = Some(slot.load(Relaxed)).filter(|known| known % ONE == caller).map_or(0, |known| known / ONE);
    slot.store(caller + (count + 1).min(THRESHOLD + 1) * ONE, Relaxed);
    if count == THRESHOLD {
        patch(thread, caller - CALL.len() as u64);
    }
}

/// A program may move or rewrite the code that it has generated.
fn is_in_file(thread: &Thread, call: u64) -> bool {
    let maps =
        own_files::open_own(thread, AddressFile::Maps).and_then(|own| own_files::read_whole(own.0)).unwrap_or_default();
    let holds = |line: &&[u8]| {
        own_files::mappings(line).any(|(range, rights)| {
            range.contains(&call) && range.contains(&(call + JUMP_SIZE - 1)) && rights == b"r-xp"
        })
    };
    maps.split(|byte| *byte == b'\n').find(holds).is_some_and(|line| line.contains(&b'/'))
}

fn patch(thread: &Thread, call: u64) -> Option<()> {
    (CODE.bytes(call, CALL.len()) == CALL && is_in_file(thread, call)).then_some(())?;
    // The first try only shows whether the instructions can move.
    trampoline(call, call)?;
    let (place, distance) = find_place(call)?;
    let (code, offsets) = trampoline(call, place)?;
    write_code(place, &code).ok()?;
    wrappers::add_hot_site(call, place, offsets).then(|| write_code(call, &[&[JUMP], &distance[..]].concat()).ok())?
}

/// Room for a trampoline, and the operand of the jump to it.
fn find_place(call: u64) -> Option<(u64, [u8; 4])> {
    let distances = FAULTING.into_iter().flat_map(|last| FAULTING.map(|second| [0, second, FAULTING[0], last]));
    distances.flat_map(|distance| (0..256 / TRAMPOLINE_SIZE).map(move |slot| (distance, slot))).find_map(
        |(mut distance, slot)| {
            let lowest = (call + JUMP_SIZE).checked_add_signed(i32::from_le_bytes(distance).into())?;
            let place = lowest.next_multiple_of(TRAMPOLINE_SIZE) + slot * TRAMPOLINE_SIZE;
            distance[0] = (place - lowest) as u8;
            let (page, others) = (mm::page_of(place), || wrappers::hot_sites().map(|(_, other, _)| other));
            let has_page = || {
                others().any(|other| mm::page_of(other) == page)
                    || mm::map_anonymous(page, 1, MAP_PRIVATE | MAP_FIXED_NOREPLACE).is_ok()
            };
            (others().all(|other| other != place) && has_page()).then_some((place, distance))
        },
    )
}

/// Its code for the address `place`, and the offsets that `wrappers::add_hot_site` takes.
fn trampoline(call: u64, place: u64) -> Option<(Vec<u8>, [u8; 8])> {
    // `movabs $wrapper, %r11; lea 5(%rip), %rcx; jmp *%r11`, and the call for a restart.
    let wrapper = (arch::intercept_wrapper as *const () as u64).to_le_bytes();
    let mut code = [&[0x49, 0xbb], &wrapper[..], &[0x48, 0x8d, 0x0d, 5, 0, 0, 0, 0x41, 0xff, 0xe3]].concat();
    let (mut offsets, mut next, mut has_left) =
        ([code.len() as u8, 0, 0, 0, 0, 0, 0, 0], call + CALL.len() as u64, false);
    code.extend(CALL);
    let branch = |code: &mut Vec<u8>, opcode: &[u8], target: u64| {
        let distance =
            i32::try_from(target.wrapping_sub(place + (code.len() + opcode.len() + 4) as u64) as i64).ok()?;
        code.extend(opcode.iter().chain(&distance.to_le_bytes()));
        Some(())
    };
    for instruction in instructions(next..next + 32).take_while(|it| it.ip() < call + JUMP_SIZE) {
        let (bytes, mnemonic) = (CODE.bytes(instruction.ip(), instruction.len()), instruction.mnemonic());
        // What follows the end of a function may be the start of another, which would then fault at every call.
        if has_left && !matches!(mnemonic, Mnemonic::Nop | Mnemonic::Int3 | Mnemonic::Jmp) {
            return None;
        }
        offsets[(instruction.ip() - call) as usize] = code.len() as u8;
        match *bytes {
            [short @ 0x70..=0x7f, _] => branch(&mut code, &[0x0f, short + 0x10], instruction.near_branch64())?,
            [0x0f, long @ 0x80..=0x8f, ..] => branch(&mut code, &[0x0f, long], instruction.near_branch64())?,
            _ if mnemonic == Mnemonic::Jmp && instruction.op0_kind() == OpKind::NearBranch64 => {
                branch(&mut code, &[JUMP], instruction.near_branch64())?
            }
            _ if can_copy(&instruction) => code.extend(bytes),
            _ => return None,
        }
        (next, has_left) = (instruction.next_ip(), has_left || matches!(mnemonic, Mnemonic::Ret | Mnemonic::Jmp));
    }
    // As in libc's wrappers, since a backtrace finds the call by this jump.
    code.extend([0xff, 0x25, 0, 0, 0, 0].into_iter().chain(next.to_le_bytes()));
    (next >= call + JUMP_SIZE).then_some((code, offsets))
}

fn can_copy(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    is_movable(instruction)
        || matches!(instruction.mnemonic(), Ret | Pop | Add | Neg | Cdqe | Leave | Int3)
            && !instruction.is_ip_rel_memory_operand()
}
