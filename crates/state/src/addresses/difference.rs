//! Explains each difference between two variants' bytes as an address, or finds one that is not.
//!
//! A follower looks for its own addresses. The leader then tests its own bytes in the same spans.

use core::ops::{Range, RangeInclusive};

use mvx_abi::relaxation::{Form, Span};

use super::{ADDRESSES, Owner};

/// No address takes more bytes than this.
pub const LOOK_AHEAD: usize = 15;
const WORD: usize = 8;

pub(super) fn radix(form: Form) -> u32 {
    if form == Form::Hexadecimal { 16 } else { 10 }
}

/// How many digits an address has, where the address space has 47 or 48 bits.
pub(super) fn usual_lengths(form: Form) -> RangeInclusive<usize> {
    if form == Form::Hexadecimal { 12..=12 } else { 14..=15 }
}

/// Without leading zeros, which stay as they are.
pub(super) fn number(digits: &[u8], form: Form) -> Option<u64> {
    digits.first().filter(|first| **first != b'0' && digits.len() <= LOOK_AHEAD)?;
    let radix = radix(form);
    digits
        .iter()
        .try_fold(0, |value, digit| Some(value * u64::from(radix) + u64::from(char::from(*digit).to_digit(radix)?)))
}

/// The address that `span` of `bytes` holds, if it can be one.
pub fn value(bytes: &[u8], span: Span) -> Option<u64> {
    let bytes = bytes.get(span.range()).filter(|_| span.is_unfinished == 0)?;
    let value = match span.form()? {
        Form::Word => u64::from_le_bytes(bytes.try_into().ok()?),
        form => number(bytes, form)?,
    };
    ADDRESSES.contains(&value).then_some(value)
}

/// For the leader: whether a follower's `span` is an address of `owner`'s too, or could become one. The first digits
/// of an address may fit either form, and the follower has had to choose.
pub fn confirms(bytes: &[u8], span: Span, owner: &impl Owner) -> bool {
    let is_ambiguous = span.is_unfinished != 0 && span.form() != Some(Form::Word);
    let other = if span.form() == Some(Form::Decimal) { Form::Hexadecimal } else { Form::Decimal };
    let is_number =
        || bytes.get(span.range()).zip(span.form()).and_then(|(digits, form)| number(digits, form)).is_some();
    is_own(bytes, span, owner)
        || is_ambiguous && is_number() && is_own(bytes, Span { form: other as u8, ..span }, owner)
}

fn is_own(bytes: &[u8], span: Span, owner: &impl Owner) -> bool {
    let (Some(part), Some(form)) = (bytes.get(span.range()), span.form()) else { return false };
    if span.is_unfinished == 0 {
        return value(bytes, span).is_some_and(|address| owner.owns(address));
    } else if span.range().end != bytes.len() {
        return false;
    } else if form == Form::Word {
        // The upper bytes, which would tell, are missing.
        return part.len() < WORD;
    }
    let can_grow = |start: u64, length: usize| {
        let scale = u64::from(radix(form)).pow((length - part.len()) as u32);
        owner.owns_part_of(start * scale..(start + 1) * scale)
    };
    let mut lengths = usual_lengths(form).filter(|length| *length > part.len());
    number(part, form).is_some_and(|start| lengths.any(|length| can_grow(start, length)))
}

fn span(range: Range<usize>, form: Form, is_unfinished: bool) -> Span {
    Span {
        start: range.start as u32,
        length: range.len() as u16,
        form: form as u8,
        is_unfinished: is_unfinished.into(),
    }
}

/// The bytes of one write in the leader and in a follower. Both have the same length.
pub struct Comparison<'a> {
    pub leaders: &'a [u8],
    pub own: &'a [u8],
    /// The write ends where these bytes do. Otherwise the last `LOOK_AHEAD` of them are not judged.
    pub is_whole: bool,
    pub takes_words: bool,
    pub takes_unfinished_words: bool,
}

impl Comparison<'_> {
    /// How many bytes `explain` looks at for differences.
    pub fn judged(&self) -> usize {
        self.own.len().saturating_sub(if self.is_whole { 0 } else { LOOK_AHEAD })
    }

    pub fn next_difference(&self, from: usize) -> Option<usize> {
        self.leaders.iter().zip(self.own).skip(from).position(|(left, right)| left != right).map(|at| from + at)
    }

    /// Gives `found` the addresses of `owner`'s that cover all differences, in order; or else returns the offset of the
    /// first difference that is none.
    pub fn explain(&self, owner: &impl Owner, mut found: impl FnMut(Span)) -> Result<(), usize> {
        let mut end = 0;
        while let Some(at) = self.next_difference(end).filter(|at| *at < self.judged()) {
            let mut candidates = self.complete(at).filter(|span| value(self.leaders, *span).is_some());
            let is_own = |span: &Span| is_own(self.own, *span, owner);
            let span = candidates.find(is_own).or_else(|| self.unfinished(end, at).find(is_own)).ok_or(at)?;
            end = span.range().end;
            found(span);
        }
        Ok(())
    }

    /// The digits around `at` that both variants have, from the first that is not zero.
    fn digits(&self, at: usize, form: Form) -> Range<usize> {
        let has = |at: usize, test: &dyn Fn(char) -> bool| {
            [self.leaders, self.own].iter().all(|bytes| bytes.get(at).is_some_and(|byte| test(char::from(*byte))))
        };
        let is_digit = |at: &usize| has(*at, &|it| it.is_digit(radix(form)));
        let start = (0..=at).rev().take(2 * LOOK_AHEAD).take_while(is_digit).last().unwrap_or(at);
        let zeros = (start..at).take_while(|at| has(*at, &|it| it == '0')).count();
        start + zeros..at + (at..).take(2 * LOOK_AHEAD).take_while(is_digit).count()
    }

    /// Every span that could be an address with the byte at `at` in it, the likeliest first.
    fn complete(&self, at: usize) -> impl Iterator<Item = Span> {
        let around = move |length: usize, form| {
            (at.saturating_sub(length - 1)..=at).rev().map(move |start| span(start..start + length, form, false))
        };
        let texts = [Form::Hexadecimal, Form::Decimal];
        let numbers = texts.into_iter().map(move |form| span(self.digits(at, form), form, false));
        // A word or another number may touch the address.
        let parts = texts.into_iter().flat_map(move |form| usual_lengths(form).flat_map(move |it| around(it, form)));
        around(WORD, Form::Word).filter(|_| self.takes_words).chain(numbers).chain(parts)
    }

    /// As `complete`, for an address that the end of the write has cut. Bytes before `first` are explained already.
    fn unfinished(&self, first: usize, at: usize) -> impl Iterator<Item = Span> {
        let end = self.own.len();
        // Decimal digits are a pseudonym in either form, so that comes first unless `0x` or a letter says otherwise.
        let [start, decimal_start] = [Form::Hexadecimal, Form::Decimal].map(|form| self.digits(at, form).start);
        let is_after_x = self.own[..start].last().is_some_and(|it| b"xX".contains(it));
        let forms = if is_after_x || start < decimal_start {
            [Form::Hexadecimal, Form::Decimal]
        } else {
            [Form::Decimal, Form::Hexadecimal]
        };
        let starting = move |form, takes_all: bool| {
            let digits = self.digits(at, form);
            let starts = (digits.start.max(first)..=at)
                .filter(move |start| digits.end == end && (*start == digits.start) == takes_all);
            let is_number = move |start: &usize| number(&self.leaders[*start..], form).is_some();
            starts.filter(is_number).map(move |start| span(start..end, form, true))
        };
        // Fewer digits fit more addresses by chance, so all of them are tried first in either form.
        let texts = [true, false]
            .into_iter()
            .flat_map(move |takes_all| forms.into_iter().flat_map(move |form| starting(form, takes_all)));
        let word = (self.takes_unfinished_words && end - at < WORD).then(|| span(at..end, Form::Word, true));
        texts.chain(word).filter(|_| self.is_whole)
    }
}
