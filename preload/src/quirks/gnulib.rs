//! gnulib's temporary names (`mktemp`, `ln -sf`) come from a stack address and the monotonic clock. Variants of one
//! architecture get the same stack for that. In a mixed run their frames differ, so once each has made up its own
//! name, all get the same random letters in its place. The call that uses the name is then compared as any other.

use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use linux_raw_sys::general::{CLOCK_MONOTONIC, GRND_NONBLOCK};
use mvx_abi::Call;
use mvx_abi::canonical::{Arena, Memory};
use mvx_abi::generated::numbers;
use mvx_abi::table::Spare;
use mvx_abi::table::kinds::PATH_MAX;

use super::temporary_names::LETTERS;
use crate::guard::arena;
use crate::lock::Lock;
use crate::memory::ProgramMemory;
use crate::sys;
use crate::thread::Thread;

/// Whether the leader's program has that generator.
pub static IS_PRESENT: AtomicBool = AtomicBool::new(false);
/// The runs of `X` that the generator may be about to fill.
static PLACEHOLDERS: Lock<Vec<Range<u64>>> = Lock::new(Vec::new());

/// How far up the stack the generator's frame lies, at most, when it reads the clock.
const FRAMES: usize = 512;

/// Sees each call of a mixed run first, and returns the result of one that stays local.
pub fn observe(thread: &mut Thread, call: &Call) -> Option<i64> {
    if !IS_PRESENT.load(Relaxed) {
        return None;
    }
    let [first, second, third, ..] = call.arguments;
    // How often the generator asks for more bits depends on those that it has.
    if call.spec.number == numbers::getrandom && (second, third as u32) == (8, GRND_NONBLOCK) {
        return (!PLACEHOLDERS.lock().is_empty()).then(|| sys::forward(call));
    }
    let placeholders = core::mem::take(&mut *PLACEHOLDERS.lock());
    let is_filled = |run: &Range<u64>| bytes_of(run).iter().any(|byte| *byte != b'X');
    if let Some(name) =
        placeholders.into_iter().find(|run| is_filled(run) && bytes_of(run).iter().all(|it| LETTERS.contains(it)))
    {
        replace(thread, name);
    }
    if call.spec.number == numbers::clock_gettime && first as u32 == CLOCK_MONOTONIC {
        *PLACEHOLDERS.lock() = find_placeholders(thread);
    }
    None
}

fn bytes_of(run: &Range<u64>) -> &'static [u8] {
    ProgramMemory.view(run.start, (run.end - run.start) as usize)
}

/// The generator has a pointer into its template in a register, or in its frame.
fn find_placeholders(thread: &mut Thread) -> Vec<Range<u64>> {
    let context = thread.context();
    let registers = ProgramMemory.view(sys::address_of(context), size_of_val(context));
    let stack = ProgramMemory.view(context.stack_pointer(), FRAMES);
    let words = [registers, stack].into_iter().flat_map(|bytes| bytes.as_chunks().0);
    let last_run = |address: u64| {
        let text = ProgramMemory.text(address, PATH_MAX).ok()?;
        let end = text.windows(3).rposition(|three| three == b"XXX")? + 3;
        let start = text[..end].iter().rposition(|byte| *byte != b'X').map_or(0, |other| other + 1);
        Some(address + start as u64..address + end as u64)
    };
    let pointers = words.map(|word| usize::from_ne_bytes(*word) as u64).filter(|address| !arena::holds(*address));
    let mut runs: Vec<_> = pointers.filter_map(last_run).collect();
    // A pointer into the middle of a run finds only its end.
    runs.sort_unstable_by_key(|run| run.start);
    runs
}

fn replace(thread: &mut Thread, name: Range<u64>) {
    let length = name.end - name.start;
    let Some(random) = thread.scratch.allocate(length as usize) else { return };
    let call =
        Call::classify(&ProgramMemory, numbers::getrandom.native(), [random, length, 0, 0, 0, 0], &mut Spare::at(0));
    let filled = thread.replicate(&call).max(0);
    thread.end_record();
    for (place, byte) in name.zip(ProgramMemory.view(random, filled as usize)) {
        let _ = ProgramMemory.put(place, &LETTERS[usize::from(*byte) % LETTERS.len()]);
    }
}
