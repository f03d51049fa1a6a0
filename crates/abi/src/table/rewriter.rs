//! What a legacy call needs to become a modern one: room for the modern call's structs, and the way back for its
//! outputs and its result.

use super::Arguments;
use super::forms::{Form, SECONDS};
use crate::arch::{Arch, Constant, Number, Struct};
use crate::generated::constants::{EFAULT, EOVERFLOW, F_GETFL};
use crate::generated::numbers;
use crate::generated::structs::{ITIMERVAL, TIMESPEC};
use crate::memory::{Fault, Memory, Overflow, is_error, read_field, write_field};

/// Enough for the modern structs of any one call.
pub const SPARE_SIZE: usize = 320;
const LARGEST_OLD: usize = 144;

pub(super) trait Register {
    fn value(self, arch: Arch) -> u64;
}

impl Register for u64 {
    fn value(self, _: Arch) -> u64 {
        self
    }
}

impl Register for Constant {
    fn value(self, arch: Arch) -> u64 {
        self.on(arch) as u64
    }
}

impl<const N: usize> Register for [Constant; N] {
    fn value(self, arch: Arch) -> u64 {
        self.iter().fold(0, |flags, flag| flags | flag.value(arch))
    }
}

/// A call in its modern form.
pub(super) type Modern = (Number, Arguments);

pub(super) fn modern<const N: usize>(number: Number, values: [u64; N]) -> Modern {
    (number, core::array::from_fn(|position| values.get(position).copied().unwrap_or(0)))
}

/// How the modern call's result becomes the legacy call's.
#[derive(Clone, Copy, Default)]
pub enum Answer {
    #[default]
    Same,
    /// It must fit a `long`.
    Long,
    /// It goes to this address, in 64 bits.
    Stored(u64),
    /// As `Stored`, in the size of a pointer.
    StoredAddress(u64),
    /// This descriptor, unless the call failed.
    Descriptor(u64),
    /// The seconds of the time that the call has written.
    Seconds,
    /// The rounded seconds that the timer had left.
    Alarm,
}

#[derive(Clone, Copy)]
struct Output {
    given: u64,
    copy: u64,
    form: &'static Form,
    even_on_failure: bool,
}

/// `SPARE_SIZE` bytes of the variant's memory, and what is left to do when the call has returned.
pub struct Spare {
    next: u64,
    /// The latest struct that was given room.
    last: u64,
    output: Option<Output>,
    answer: Answer,
}

impl Spare {
    /// `address` is a multiple of 8.
    #[inline]
    pub fn at(address: u64) -> Self {
        Self { next: address, last: address, output: None, answer: Answer::Same }
    }

    /// Gives the program its outputs in the form that it asked for, and returns its result.
    #[inline]
    pub fn complete<M: Memory>(&self, memory: &M, result: i64) -> i64 {
        if self.output.is_none() && matches!(self.answer, Answer::Same) {
            return result;
        }
        let written = match self.output {
            Some(output) if !is_error(result) || output.even_on_failure => write_back(memory, output),
            _ => Ok(()),
        };
        match written.and_then(|()| if is_error(result) { Ok(result) } else { self.answer(memory, result) }) {
            Ok(result) => result,
            Err(Failure::Fault) => -EFAULT.on(M::ARCH),
            Err(Failure::Overflow) => -EOVERFLOW.on(M::ARCH),
        }
    }

    fn answer<M: Memory>(&self, memory: &M, result: i64) -> Result<i64, Failure> {
        let field = |layout: &Struct, index: usize| {
            memory.read(self.last, layout.size(M::ARCH)).map(|bytes| read_field(M::ARCH, &layout.fields[index], bytes))
        };
        Ok(match self.answer {
            Answer::Same => result,
            Answer::Long => i32::try_from(result).map_err(|_| Overflow)?.into(),
            Answer::Stored(address) => memory.write(address, &result.to_le_bytes()).map(|()| 0)?,
            Answer::StoredAddress(at) => memory.write(at, &result.to_le_bytes()[..M::ARCH.word()]).map(|()| 0)?,
            Answer::Descriptor(fd) => (fd as i32).into(),
            Answer::Seconds => field(TIMESPEC, 0)? as i64,
            Answer::Alarm => match (field(ITIMERVAL, 2)?, field(ITIMERVAL, 3)?) {
                (seconds @ 0, 1..) | (seconds, 500_000..) => (seconds as i64).wrapping_add(1),
                (seconds, _) => seconds as i64,
            },
        })
    }
}

enum Failure {
    Fault,
    Overflow,
}

impl From<Fault> for Failure {
    fn from(_: Fault) -> Self {
        Self::Fault
    }
}

impl From<Overflow> for Failure {
    fn from(_: Overflow) -> Self {
        Self::Overflow
    }
}

#[inline]
fn write_back<M: Memory>(memory: &M, Output { given, copy, form, .. }: Output) -> Result<(), Failure> {
    let (old_size, size, mut old) = (form.old.size(M::ARCH), form.modern.size(M::ARCH), [0; LARGEST_OLD]);
    for (modern, old) in memory.read(copy, form.count * size)?.chunks(size).zip(old.chunks_mut(old_size)) {
        form.narrow(M::ARCH, modern, old)?;
    }
    Ok(memory.write(given, &old[..form.count * old_size])?)
}

/// A null or bad pointer is handed on as it is, so that it is compared, and the kernel answers for it.
pub(super) struct Rewriter<'a, M> {
    pub memory: &'a M,
    pub registers: Arguments,
    pub spare: &'a mut Spare,
}

impl<M: Memory> Rewriter<'_, M> {
    #[inline]
    fn room(&mut self, length: usize) -> u64 {
        self.spare.last = self.spare.next;
        self.spare.next += length.next_multiple_of(8) as u64;
        self.spare.last
    }

    fn bytes(&mut self, bytes: &[u8]) -> u64 {
        let address = self.room(bytes.len());
        let _ = self.memory.write(address, bytes);
        address
    }

    pub fn words<const N: usize>(&mut self, words: [u64; N]) -> u64 {
        self.bytes(bytemuck::cast_slice(&words))
    }

    /// A struct that the call reads.
    pub fn input(&mut self, given: u64, form: &Form) -> u64 {
        let (old_size, size) = (form.old.size(M::ARCH), form.modern.size(M::ARCH));
        let Ok(old) = self.memory.read(given, form.count * old_size) else { return given };
        let mut modern = [0; 64];
        for (old, modern) in old.chunks(old_size).zip(modern.chunks_mut(size)) {
            form.widen(M::ARCH, old, modern);
        }
        self.bytes(&modern[..form.count * size])
    }

    /// A struct that the call writes if it succeeds.
    #[inline]
    pub fn output(&mut self, given: u64, form: &'static Form) -> u64 {
        let last = given.wrapping_add((form.count * form.old.size(M::ARCH)) as u64 - 1);
        if let Some(bad) = [given, last].into_iter().find(|at| *at == 0 || !self.memory.is_writable(*at)) {
            return bad;
        }
        let copy = self.room(form.count * form.modern.size(M::ARCH));
        self.spare.output = Some(Output { given, copy, form, even_on_failure: false });
        copy
    }

    /// A struct that the call reads, or may leave as it is, and that it may write whatever its result.
    pub fn update(&mut self, given: u64, form: &'static Form) -> u64 {
        let copy = self.input(given, form);
        if copy != given && self.memory.is_writable(given) {
            self.spare.output = Some(Output { given, copy, form, even_on_failure: true });
        }
        copy
    }

    /// Passes `value` through.
    pub fn answer(&mut self, answer: Answer, value: u64) -> u64 {
        self.spare.answer = answer;
        value
    }

    /// Room for the struct that the answer comes from.
    pub fn answering(&mut self, answer: Answer) -> u64 {
        let address = self.words([0; 4]);
        self.answer(answer, address)
    }

    pub fn seconds(&mut self, given: u64) -> u64 {
        if given == 0 {
            return self.answering(Answer::Seconds);
        }
        let copy = self.output(given, SECONDS);
        self.answer(Answer::Seconds, copy)
    }

    pub fn milliseconds(&mut self, timeout: u64) -> u64 {
        u64::try_from(timeout as i32).map_or(0, |timeout| self.words([timeout / 1000, timeout % 1000 * 1_000_000]))
    }

    pub fn alarm(&mut self, seconds: u64) -> u64 {
        let mut timer = [0; ITIMERVAL.size(Arch::CANONICAL)];
        write_field(M::ARCH, const { ITIMERVAL.field("it_value.tv_sec") }, &mut timer, (seconds as u32).into());
        self.bytes(&timer)
    }

    /// `dup2` of a descriptor onto itself only asks whether it is open, which libc does in this way.
    pub fn same_descriptor(&mut self, fd: u64, newfd: u64) -> Option<Modern> {
        (fd as i32 == newfd as i32)
            .then(|| modern(numbers::fcntl, [self.answer(Answer::Descriptor(fd), fd), F_GETFL.value(M::ARCH)]))
    }
}
