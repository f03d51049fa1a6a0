//! gnulib's temporary names (`mktemp`, `ln -sf`) come from a stack address and the monotonic clock. Variants of one
//! architecture get the same stack for that. In a mixed run their frames differ, so once each has made up its own
//! name, all get the same random letters in its place. The call that uses the name is then compared as any other.

use linux_raw_sys::general::{CLOCK_MONOTONIC, GRND_NONBLOCK};

use super::temporary_names::LETTERS;
use crate::arch::Context;
use crate::arch::uaccess::{self, ProgramMemory, put_user};
use crate::check::{CallError, Checker, Outcome};
use crate::prelude::*;
use crate::sys::{self, Lock};

/// Whether the leader's program has that generator.
pub static IS_PRESENT: AtomicBool = AtomicBool::new(false);
/// The runs of `X` that the generator may be about to fill.
static PLACEHOLDERS: Lock<Vec<Range<u64>>> = Lock::new(Vec::new());

/// How far up the stack the generator's frame lies, at most, when it reads the clock.
const FRAMES: usize = 512;

/// Sees each call of a mixed run first, and returns the result of one that stays local.
pub(super) fn on_call(checker: &mut Checker<'_>, context: &Context, call: &Call) -> Option<Outcome> {
    if !IS_PRESENT.load(Relaxed) {
        return None;
    }
    let [first, second, third, ..] = call.arguments;
    // How often the generator asks for more bits depends on those that it has.
    if call.spec.number == numbers::getrandom && (second, third as u32) == (8, GRND_NONBLOCK) {
        return (!PLACEHOLDERS.lock().is_empty()).then(|| Ok(raw(sys::program::forward(call))));
    }
    let placeholders = core::mem::take(&mut *PLACEHOLDERS.lock());
    let memory = checker.memory();
    let bytes_of = |run: &Range<u64>| memory.bytes(run.start, (run.end - run.start) as usize);
    let is_filled = |run: &Range<u64>| bytes_of(run).iter().any(|byte| *byte != b'X');
    if let Some(name) =
        placeholders.into_iter().find(|run| is_filled(run) && bytes_of(run).iter().all(|it| LETTERS.contains(it)))
        && let Err(failure) = replace(checker, name)
    {
        return Some(Err(failure));
    }
    if call.spec.number == numbers::clock_gettime && first as u32 == CLOCK_MONOTONIC {
        *PLACEHOLDERS.lock() = find_placeholders(memory, context);
    }
    None
}

/// The generator has a pointer into its template in a register, or in its frame.
fn find_placeholders(memory: ProgramMemory<'_>, context: &Context) -> Vec<Range<u64>> {
    let (registers, stack) = (
        memory.bytes(uaccess::address_of(context), size_of_val(context)),
        memory.bytes(context.stack_pointer(), FRAMES),
    );
    let words = [registers, stack].into_iter().flat_map(|bytes| bytes.as_chunks().0);
    let last_run = |address: u64| {
        let text = memory.path(address);
        let end = text.windows(3).rposition(|three| three == b"XXX")? + 3;
        let start = text[..end].iter().rposition(|byte| *byte != b'X').map_or(0, |other| other + 1);
        Some(address + start as u64..address + end as u64)
    };
    let pointers = words.map(|word| usize::from_ne_bytes(*word) as u64).filter(|address| !uaccess::is_shims(*address));
    let mut runs: Vec<_> = pointers.filter_map(last_run).collect();
    // A pointer into the middle of a run finds only its end.
    runs.sort_unstable_by_key(|run| run.start);
    runs
}

fn replace(checker: &mut Checker<'_>, name: Range<u64>) -> Result<(), CallError> {
    let (random, length) = (checker.scratch.room((name.end - name.start) as usize)?, name.end - name.start);
    let filled = checker.replicate(&Call::from_registers(numbers::getrandom.native(), [random, length, 0, 0, 0, 0]))?;
    checker.end_record();
    for (place, byte) in name.zip(checker.memory().bytes(random, filled.max(0) as usize)) {
        let _ = put_user(place, &LETTERS[usize::from(*byte) % LETTERS.len()]);
    }
    Ok(())
}
