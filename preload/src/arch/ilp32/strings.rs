//! The memory functions that compiled code calls.
//!
//! libc's use vector registers that the shim does not save, and the program can replace them. Every access is
//! volatile, or the compiler would turn these loops back into calls to themselves.
#![allow(unsafe_code)]

/// Processors of both kinds load and store single words at any address.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Word(u32);

const WORD: usize = size_of::<Word>();
/// Words for each round of a loop.
const RUN: usize = 8;

/// Calls `word` and then `byte` with rising offsets that together cover `length`.
#[inline(always)]
fn upwards(length: usize, mut word: impl FnMut(usize), byte: impl FnMut(usize)) {
    let mut done = 0;
    while length - done >= RUN * WORD {
        (0..RUN).for_each(|index| word(done + index * WORD));
        done += RUN * WORD;
    }
    while length - done >= WORD {
        word(done);
        done += WORD;
    }
    (done..length).for_each(byte);
}

unsafe extern "C" fn copy(to: *mut u8, from: *const u8, length: usize) -> *mut u8 {
    // SAFETY: both ranges are valid, and every offset is within them.
    let byte = |at| unsafe { to.add(at).write_volatile(from.add(at).read_volatile()) };
    // SAFETY: the same.
    let word = |at| unsafe { to.add(at).cast::<Word>().write_volatile(from.add(at).cast::<Word>().read_volatile()) };
    if to.addr().wrapping_sub(from.addr()) >= length {
        upwards(length, word, byte);
    } else {
        upwards(length, |at| word(length - WORD - at), |at| byte(length - 1 - at));
    }
    to
}

unsafe extern "C" fn fill(to: *mut u8, value: i32, length: usize) -> *mut u8 {
    let pattern = Word(u32::from_ne_bytes([value as u8; WORD]));
    // SAFETY: the range is valid, and every offset is within it.
    unsafe {
        upwards(
            length,
            |at| to.add(at).cast::<Word>().write_volatile(pattern),
            |at| to.add(at).write_volatile(value as u8),
        );
    }
    to
}

unsafe extern "C" fn compare(left: *const u8, right: *const u8, length: usize) -> i32 {
    // SAFETY: both ranges are valid, and every offset is within them.
    let word = |side: *const u8, at| unsafe { side.add(at).cast::<Word>().read_volatile().0 };
    // SAFETY: the same.
    let byte = |side: *const u8, at| i32::from(unsafe { side.add(at).read_volatile() });
    let mut same = 0;
    while length - same >= WORD && word(left, same) == word(right, same) {
        same += WORD;
    }
    (same..length).map(|at| byte(left, at) - byte(right, at)).find(|difference| *difference != 0).unwrap_or(0)
}

unsafe extern "C" fn measure(text: *const u8) -> usize {
    // SAFETY: the text ends with a NUL.
    (0..).take_while(|at| unsafe { text.add(*at).read_volatile() } != 0).count()
}

// Hidden names: `no_mangle` would export them to the program.
core::arch::global_asm!(
    ".macro alias name, function",
    r".globl \name; .hidden \name; .type \name, %function; .set \name, \function",
    ".endm",
    "alias memcpy, {copy}",
    "alias memmove, {copy}",
    "alias memset, {fill}",
    "alias memcmp, {compare}",
    "alias bcmp, {compare}",
    "alias strlen, {measure}",
    copy = sym copy,
    fill = sym fill,
    compare = sym compare,
    measure = sym measure,
);
