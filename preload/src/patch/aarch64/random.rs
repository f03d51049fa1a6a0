//! Makes code take its random numbers from the shim, which gives every variant the leader's.

use super::code::words;
use super::trampolines::replace;
use crate::arch::instruction::{RANDOM_TRAP, SIZE};
use crate::patch::library::Library;

/// The register that `word` divides by 16: `lsr xD, xN, #4`, or `add xD, xM, xN, lsr #4`.
fn divided_register(word: u32) -> Option<u32> {
    match word {
        _ if word & !0x3ff == 0xd344_fc00 => Some(word >> 5 & 31),
        _ if word & !0x1f_03ff == 0x8b40_1000 => Some(word >> 16 & 31),
        _ => None,
    }
}

/// glibc before 2.38 and musl before 1.2.4 make temporary names from a stack address that is divided by 16. Their
/// functions have no name in a static program, so they are known by their instructions. A random number takes the
/// address's place.
pub fn replace_name_seeds(library: &Library) {
    for (address, word) in (library.code.start..).step_by(SIZE as usize).zip(words(library.code.clone())) {
        let Some(register) = divided_register(*word) else { continue };
        let (before, after) = (words(address.saturating_sub(16 * SIZE)..address), words(address..address + 64 * SIZE));
        let has = |code: &[u32], free_bits: u32, rest: u32| code.iter().any(|word| word & !free_bits == rest);
        // Two parts of the multiplier: `mov #0xb0fd` and `movk #0x27bb, lsl #48`.
        let is_glibcs = || has(after, 31, 0xd296_1fa0) && has(after, 31, 0xf2e4_f760);
        // A multiplication by 65537, `and #15` and `lsr #5`.
        let is_musls =
            || has(after, 0x1f_03ff, 0x8b00_4000) && has(after, 0x3ff, 0x1200_0c00) && has(after, 0x3ff, 0xd345_fc00);
        // After `add xN, sp, #offset`.
        if has(before, 0xfff << 10, 0x9100_03e0 | register) && (is_glibcs() || is_musls()) {
            let _ = replace(library, address, RANDOM_TRAP | word & 31);
        }
    }
}
