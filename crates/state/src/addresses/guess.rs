//! Whether a write that need not wait for the followers should, because it may hold an address.
//!
//! This decides only on waiting. What is an address is still found by the difference.

use mvx_abi::relaxation::Form;

use super::difference::{number, usual_lengths};
use super::{ADDRESSES, Owner};

/// No variant has memory below this, in an address space of 47 or 48 bits.
const LOWEST: u64 = 1 << 44;
/// Testing a number may take a fault. Waiting is cheaper than many of those.
const MOST_TESTS: usize = 4;
const SHORTEST_NUMBER: usize = 12;
/// A longer one is a hash.
const LONGEST_NUMBER: usize = 20;
/// So much is first tested as a whole.
const BLOCK: usize = 20 * SHORTEST_NUMBER;

/// False if no long run of digits touches the `BLOCK` near the start of `data`. Each such run has two whole groups of four.
/// The compiler makes vector code of this.
fn may_have_long_run(data: &[u8]) -> bool {
    const LENGTH: usize = BLOCK + 32;
    let Some(block) = data.first_chunk::<LENGTH>() else { return true };
    let is_digit = |byte: u8| (byte.wrapping_sub(b'0') < 10) | ((byte | 0x20).wrapping_sub(b'a') < 6);
    let others: [u32; LENGTH / 4] =
        bytemuck::cast::<[u8; LENGTH], _>(core::array::from_fn(|at| u8::from(!is_digit(block[at]))));
    others.iter().zip(&others[1..]).fold(false, |found, (first, second)| found | (first | second == 0))
}

fn numbers(data: &[u8]) -> impl Iterator<Item = u64> {
    // Every long run of digits has one of these bytes, and only its first counts.
    let probes = |start: usize| (start..data.len().min(start + BLOCK)).step_by(SHORTEST_NUMBER);
    let blocks = (0..data.len())
        .step_by(BLOCK)
        .filter(|start| may_have_long_run(&data[start.saturating_sub(SHORTEST_NUMBER)..]));
    let runs = blocks.flat_map(probes).filter(|at| data[*at].is_ascii_hexdigit()).filter_map(|at| {
        let before = data[..at].iter().rev().take(SHORTEST_NUMBER).take_while(|it| it.is_ascii_hexdigit()).count();
        let after = || data[at..].iter().take(LONGEST_NUMBER + 1).take_while(|it| it.is_ascii_hexdigit()).count();
        (before < SHORTEST_NUMBER).then(|| &data[at - before..at + after()])
    });
    runs.filter(|run| (SHORTEST_NUMBER..=LONGEST_NUMBER).contains(&run.len())).flat_map(|run| {
        [Form::Hexadecimal, Form::Decimal].into_iter().flat_map(move |form| {
            let ends =
                usual_lengths(form).filter_map(move |length| Some([run.get(..length)?, &run[run.len() - length..]]));
            ends.flatten().filter_map(move |digits| number(digits, form))
        })
    })
}

fn words(data: &[u8]) -> impl Iterator<Item = u64> {
    let blocks = (0..data.len().saturating_sub(7)).step_by(BLOCK).map(|at| &data[at..data.len().min(at + BLOCK + 7)]);
    // Without a branch, so that the compiler takes many bytes at a time.
    let may_have_one = |block: &&[u8]| {
        let tops = block[5..].iter().zip(&block[6..]).zip(&block[7..]);
        tops.fold(0, |found, ((high, zero), last)| found | high & u8::from(zero | last == 0).wrapping_neg()) >= 0x10
    };
    blocks.filter(may_have_one).flat_map(|block| block.array_windows().map(|word| u64::from_le_bytes(*word)))
}

/// Counts an address in memory's form only if the destination `takes_words`.
pub fn may_hold_address(data: &[u8], takes_words: bool, owner: &impl Owner) -> bool {
    let candidates = numbers(data).chain(words(if takes_words { data } else { &[] }));
    let mut plausible = candidates.filter(|value| (LOWEST..ADDRESSES.end).contains(value)).enumerate();
    plausible.any(|(tested, value)| tested == MOST_TESTS || owner.owns(value))
}
