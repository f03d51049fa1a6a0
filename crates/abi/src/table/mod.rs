//! The call table: each call described once, in the file of its family.

mod controls;
mod devices;
mod element;
mod events;
pub mod exchanges;
mod file_systems;
mod files;
mod forms;
mod interfaces;
mod ioctls;
mod keys;
pub mod kinds;
pub mod legacy;
mod memory;
mod narrow;
mod processes;
mod refused;
mod rewriter;
mod sandbox;
mod signals;
mod socket_options;
mod sockets;
mod spec;
mod system;

use crate::arch::{ARCHES, Arch, Number};
use crate::generated::constants::SIGNALS;
use crate::memory::Memory;
use kinds::Kind;
use legacy::LEGACY;
pub use narrow::to_registers;
use rewriter::Rewriter;
pub use rewriter::{SPARE_SIZE, Spare};
use spec::calls;
pub use spec::{Argument, Class, Handler, Spec, positions};

const VERDICT: &[Argument] = &[Argument::new("call", &Kind::Int), Argument::new("verdict", &Kind::Bits)];

const WORDS: Argument = Argument::new("words", &Kind::Offset);
const PLACE: &[Argument] =
    &[Argument::new("locks", &Kind::Int), Argument::new("place", &Kind::Int), WORDS, WORDS, WORDS, WORDS];

/// Events that are no system calls, but are compared as if they were.
const EVENTS: &[Spec] = &[
    Spec::new("unknown", Number::NONE, &[Argument::new("number", &Kind::Int)], Class::Refused)
        .because("mvx does not know it"),
    Spec::new("fault", Number::NONE, &[Argument::new("signal", &Kind::Named(SIGNALS))], Class::Critical),
    Spec::new("start", Number::NONE, &[], Class::Input),
    Spec::new("lock", Number::NONE, &[Argument::new("operation", &Kind::Int)], Class::Input),
    Spec::new("interrupt", Number::NONE, &[], Class::Input),
    Spec::new("rdtsc", Number::NONE, &[], Class::Input),
    Spec::new("pause", Number::NONE, &[], Class::Input),
    Spec::new("filtered", Number::NONE, VERDICT, Class::Input),
    Spec::new("preempt", Number::NONE, PLACE, Class::Input),
    Spec::new("owner_died", Number::NONE, &[], Class::Input),
    Spec::new("file_changed", Number::NONE, &[], Class::Input),
    Spec::new("loaded", Number::NONE, &[Argument::new("files", &Kind::Offset)], Class::Input),
];

const FAMILIES: &[&[Spec]] = &[
    EVENTS,
    files::CALLS,
    controls::CALLS,
    // The lines of `ioctl`, the commonest first. The last of them fits anything.
    ioctls::CALLS,
    file_systems::CALLS,
    devices::CALLS,
    interfaces::CALLS,
    sockets::CALLS,
    socket_options::CALLS,
    events::CALLS,
    memory::CALLS,
    processes::CALLS,
    sandbox::CALLS,
    signals::CALLS,
    system::CALLS,
    keys::CALLS,
    refused::CALLS,
];

const LINES: usize = {
    let (mut lines, mut family) = (0, 0);
    while family < FAMILIES.len() {
        lines += FAMILIES[family].len();
        family += 1;
    }
    assert!(lines <= 1024, "a frame's index holds the line");
    lines
};

/// Every line. A record names its call by its place here, so any change to the table changes the log's format.
pub static TABLE: [Spec; LINES] = {
    let mut table = [EVENTS[0]; LINES];
    let (mut line, mut family) = (0, 0);
    while family < FAMILIES.len() {
        let mut index = 0;
        while index < FAMILIES[family].len() {
            table[line] = FAMILIES[family][index];
            (line, index) = (line + 1, index + 1);
        }
        family += 1;
    }
    table
};

const NUMBERS: usize = 512;

/// For each of an architecture's numbers, the call's first line; past `LINES`, its place in `LEGACY`.
const fn first_lines(arch: Arch, legacy: &[legacy::Legacy]) -> [u16; NUMBERS] {
    let mut first = [Call::UNKNOWN as u16; NUMBERS];
    // Backwards through the table so that a call's first line wins, and then the legacy calls over that.
    let mut step = 0;
    while step < LINES + legacy.len() {
        let line = if step < LINES { LINES - 1 - step } else { step };
        let number = if line < LINES { TABLE[line].number } else { legacy[line - LINES].number };
        if let Some(number) = number.on(arch) {
            first[number as usize] = line as u16;
        }
        step += 1;
    }
    first
}

static FIRST_LINE: [[u16; NUMBERS]; ARCHES] = {
    let (mut first, mut arch) = ([[0; NUMBERS]; ARCHES], 0);
    while arch < ARCHES {
        first[arch] = first_lines(Arch::ALL[arch], LEGACY);
        arch += 1;
    }
    first
};
static MODERN_LINE: [u16; NUMBERS] = first_lines(Arch::CANONICAL, &[]);

pub type Arguments = [u64; 6];

/// A call as one variant made it: a line of the table and the argument registers.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub line: usize,
    pub spec: &'static Spec,
    pub arguments: Arguments,
}

impl Call {
    pub const UNKNOWN: usize = 0;
    /// A signal that an instruction raised.
    pub const FAULT: usize = 1;
    /// The first record of a thread, a process or a new program.
    pub const START: usize = 2;
    /// The order in which parallel threads took a lock.
    pub const LOCK: usize = 3;
    /// A signal that has waited too long for a call, and is delivered wherever each variant happens to be.
    pub const INTERRUPT: usize = 4;
    /// An instruction that reads the processor's time counter.
    pub const COUNTER: usize = 5;
    /// A thread rests before its next call, so that the leader can hand its role over.
    pub const PAUSE: usize = 6;
    /// The program's own seccomp filter has stopped a call.
    pub const FILTERED: usize = 7;
    /// The leader proposes to stop a thread that makes no call.
    pub const PREEMPT: usize = 8;
    /// A thread has taken a robust mutex whose owner had died.
    pub const OWNER_DIED: usize = 9;
    /// The leader has found a mapped file changed.
    pub const FILE_CHANGED: usize = 10;
    /// The leader proposes to run the program and the libraries that it has loaded.
    pub const LOADED: usize = 11;

    /// `line` is one of the constants above.
    pub fn event(line: usize, argument: u64) -> Self {
        Self { line, spec: &TABLE[line], arguments: [argument, 0, 0, 0, 0, 0] }
    }

    /// Finds the line for a call. A legacy call becomes its modern form, whose arguments may point into `spare`,
    /// and whose result must go through `Spare::complete`.
    #[inline]
    pub fn classify<M: Memory>(memory: &M, number: u32, mut arguments: Arguments, spare: &mut Spare) -> Self {
        let first = |lines: &[u16], number: u32| lines.get(number as usize).map_or(0, |line| usize::from(*line));
        let (arch, mut line) = (M::ARCH, first(&FIRST_LINE[M::ARCH as usize], number));
        if let Some(legacy) = line.checked_sub(LINES).and_then(|index| LEGACY.get(index)) {
            let modern;
            (modern, arguments) = legacy::rewrite(legacy.old, &mut Rewriter { memory, registers: arguments, spare });
            line = modern.on(Arch::CANONICAL).map_or(Self::UNKNOWN, |number| first(&MODERN_LINE, number));
        }
        Self::first_fit(arch, line, number, arguments)
    }

    /// A call that the shim makes up, with its arguments in their modern form.
    pub fn modern(number: Number, arguments: Arguments) -> Self {
        let number = number.on(Arch::CANONICAL).unwrap_or(u32::MAX);
        let line = MODERN_LINE.get(number as usize).map_or(Self::UNKNOWN, |line| usize::from(*line));
        Self::first_fit(Arch::NATIVE, line, number, arguments)
    }

    #[inline(always)]
    fn first_fit(arch: Arch, mut line: usize, number: u32, arguments: Arguments) -> Self {
        while let Some(spec) = TABLE.get(line).filter(|_| line != Self::UNKNOWN) {
            if positions(spec.selectors).all(|at| fits(arch, &spec.arguments[at].kind(), arguments[at])) {
                return Self { line, spec, arguments };
            }
            line += 1;
        }
        Self::event(Self::UNKNOWN, number.into())
    }
}

/// The bits of a futex operation that are flags.
pub(crate) const FUTEX_FLAGS: u32 = 0x180;

fn fits(arch: Arch, kind: &Kind, value: u64) -> bool {
    match kind {
        Kind::Is(constants) => constants.iter().any(|constant| constant.on(arch) as u32 == value as u32),
        Kind::Operation(constants) => constants.iter().any(|op| op.on(arch) as u32 == value as u32 & !FUTEX_FLAGS),
        Kind::Has(_, flags) => flags.iter().any(|flag| flag.on(arch) as u32 & value as u32 != 0),
        Kind::Null => value == 0,
        _ => true,
    }
}
