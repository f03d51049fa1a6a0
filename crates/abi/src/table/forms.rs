//! The structs of legacy calls, and how each converts to and from its modern call's.

use crate::arch::{Arch, Field, Struct};
use crate::generated::structs::*;
use crate::memory::{Overflow, read_field, try_write_field, write_field};

#[derive(Clone, Copy)]
pub struct Form {
    pub old: &'static Struct,
    pub modern: &'static Struct,
    pub count: usize,
    rule: Rule,
}

/// Fields correspond by their order, unless the rule says more.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    Same,
    Microseconds,
    /// As `Microseconds`, of which there may be more than a second's.
    LooseMicroseconds,
    /// The largest value stands for all that are larger.
    Saturating,
    /// The lower half of a set of signals.
    Half,
    Status,
    /// Amounts of memory, in a unit that is chosen to make them fit.
    Scaled,
}

const fn form(old: &'static Struct, modern: &'static Struct, rule: Rule) -> Form {
    Form { old, modern, count: 1, rule }
}

pub const STATUS: &Form = &form(STAT, STATX, Rule::Status);
pub const SECONDS: &Form = &form(LONG, TIMESPEC, Rule::Same);
pub const MICROSECONDS: &Form = &form(TIMEVAL, TIMESPEC, Rule::Microseconds);
pub const TIMEOUT: &Form = &form(TIMEVAL, TIMESPEC, Rule::LooseMicroseconds);
pub const TIME: &Form = &form(OLD_TIMESPEC, TIMESPEC, Rule::Same);
pub const TIMER: &Form = &form(OLD_ITIMERSPEC, ITIMERSPEC, Rule::Same);
pub const OFFSET: &Form = &form(LONG, LONG_LONG, Rule::Same);
pub const SOCKET_TIMEOUT: &Form = &OFFSET.twice();
pub const MASK: &Form = &form(LONG, LONG_LONG, Rule::Half);
pub const LIMIT: &Form = &form(OLD_RLIMIT, RLIMIT, Rule::Saturating);
pub const FILE_SYSTEM: &Form = &form(OLD_STATFS, STATFS, Rule::Same);
pub const LOCK: &Form = &form(OLD_FLOCK, FLOCK, Rule::Same);
pub const SYSTEM: &Form = &form(OLD_SYSINFO, SYSINFO, Rule::Scaled);

const MILLION: i64 = 1_000_000;

fn largest(arch: Arch, field: &Field) -> u64 {
    u64::MAX >> (64 - 8 * field.size(arch))
}

impl Form {
    pub const fn twice(&self) -> Self {
        Self { count: 2, ..*self }
    }

    fn pairs(&self) -> impl Iterator<Item = (&'static Field, &'static Field)> {
        self.old.fields.iter().zip(self.modern.fields)
    }

    /// Fills one zeroed modern struct.
    pub(super) fn widen(&self, arch: Arch, old: &[u8], modern: &mut [u8]) {
        if let (Rule::Microseconds | Rule::LooseMicroseconds, [whole, part]) = (self.rule, self.old.fields) {
            let [mut seconds, mut microseconds] = [whole, part].map(|field| read_field(arch, field, old) as i64);
            if self.rule == Rule::LooseMicroseconds {
                (seconds, microseconds) = (seconds.saturating_add(microseconds / MILLION), microseconds % MILLION);
            }
            // What is out of range stays so, for the kernel to refuse.
            let values = [seconds, microseconds.clamp(-1, MILLION) * 1000];
            let fields = self.modern.fields.iter().zip(values);
            return fields.for_each(|(field, value)| write_field(arch, field, modern, value as u64));
        }
        for (from, to) in self.pairs() {
            let value =
                read_field(arch, from, old) & if self.rule == Rule::Half { largest(arch, from) } else { u64::MAX };
            let is_infinite = self.rule == Rule::Saturating && value == largest(arch, from);
            write_field(arch, to, modern, if is_infinite { u64::MAX } else { value });
        }
    }

    /// Fills one zeroed old struct.
    #[inline]
    pub(super) fn narrow(&self, arch: Arch, modern: &[u8], old: &mut [u8]) -> Result<(), Overflow> {
        match self.rule {
            Rule::Status => return status(arch, modern, old),
            Rule::Scaled => return scaled(arch, modern, old),
            _ => {}
        }
        self.pairs().enumerate().try_for_each(|(index, (to, from))| {
            let value = match (self.rule, read_field(arch, from, modern)) {
                (Rule::Microseconds | Rule::LooseMicroseconds, nanoseconds) if index == 1 => nanoseconds / 1000,
                (Rule::Saturating, value) => value.min(largest(arch, to)),
                (Rule::Half, value) => value as i32 as u64,
                (_, value) => value,
            };
            try_write_field(arch, to, old, value)
        })
    }
}

/// `statx` lists its fields in the order of `stat`, and then the minor halves of the two devices.
#[inline]
fn status(arch: Arch, statx: &[u8], stat: &mut [u8]) -> Result<(), Overflow> {
    let mut minors = STATX.fields[STAT.fields.len()..].iter().map(|field| read_field(arch, field, statx));
    STAT.fields.iter().zip(STATX.fields).enumerate().try_for_each(|(index, (to, from))| {
        let value = match (read_field(arch, from, statx), if index < 2 { minors.next() } else { None }) {
            (major, Some(minor)) => minor & 0xff | major << 8 | (minor & !0xff) << 12,
            (value, None) => value,
        };
        try_write_field(arch, to, stat, value)
    })
}

fn scaled(arch: Arch, modern: &[u8], old: &mut [u8]) -> Result<(), Overflow> {
    const PAGE_SHIFT: u32 = 12;
    let is_amount = |field: &Field| ["ram", "swap", "high"].iter().any(|ending| field.name().ends_with(ending));
    let with_shift = |shift: u32, old: &mut [u8]| {
        SYSTEM.pairs().try_for_each(|(to, from)| {
            let value = match read_field(arch, from, modern) {
                amount if is_amount(from) => amount >> shift,
                unit if from.name() == "mem_unit" => unit << shift,
                value => value,
            };
            try_write_field(arch, to, old, value)
        })
    };
    with_shift(0, old).or_else(|Overflow| with_shift(PAGE_SHIFT, old))
}
