//! Canonical records as text, in the manner of strace. Any bytes at all give some text, and never a control code.

use std::net::{Ipv4Addr, Ipv6Addr};

use mvx_abi::arch::{Constant, Field, FieldKind, Names, Struct};
use mvx_abi::canonical::{RESTART, RESTART_IF_ASKED};
use mvx_abi::generated::constants::{AF_INET, AF_INET6, AF_UNIX, AT_FDCWD, ERRORS, SIGNALS};
use mvx_abi::memory::is_error;
use mvx_abi::record::{Frame, Tag, frames};
use mvx_abi::table::kinds::{Count, Element, Kind};
use mvx_abi::table::{Argument, Handler, Spec, TABLE};

use crate::model::printable;

pub fn signal_name(signal: i64) -> String {
    SIGNALS.name_of(signal).map_or_else(|| format!("signal {signal}"), Into::into)
}

/// A name or a path that a variant chose, fit to be shown.
pub fn name(text: &str) -> String {
    const LONGEST: usize = 400;
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    }
}

pub fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", bytes.escape_ascii()).replace("\\'", "'")
}

/// The start of an `Enter` record.
pub struct Record<'a> {
    pub spec: &'static Spec,
    pub enter: Frame<'a>,
    bytes: &'a [u8],
}

impl<'a> Record<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let enter = frames(bytes).next().filter(|frame| frame.head.tag() == Tag::Enter)?;
        Some(Self { spec: TABLE.get(enter.head.index())?, enter, bytes })
    }

    /// Whether `bytes` start a record of this line of the call table.
    pub fn is_of_line(bytes: &'a [u8], line: usize) -> bool {
        Self::parse(bytes).is_some_and(|record| record.line() == line)
    }

    pub fn line(&self) -> usize {
        self.enter.head.index()
    }

    pub fn tid(&self) -> Option<u32> {
        Some(self.enter.head.offset() as u32).filter(|tid| *tid != 0)
    }

    /// The bytes in the call's `iovec` array, if the record has all their lengths.
    pub fn vector_length(&self) -> Option<u64> {
        /// A record's start has no more of them.
        const MOST: usize = 32;
        let (lengths, _) = frames(self.bytes).find(|frame| frame.head.tag() == Tag::Lengths)?.payload.as_chunks();
        (lengths.len() < MOST).then(|| lengths.iter().map(|it| u64::from_le_bytes(*it)).fold(0, u64::saturating_add))
    }

    pub fn text(&self) -> String {
        let arguments: Vec<_> = (0..self.spec.arguments.len()).map(|position| self.argument(position)).collect();
        format!("{}({})", self.spec.name, arguments.join(", "))
    }

    pub fn argument(&self, position: usize) -> String {
        let Some((argument, word)) = self.spec.arguments.get(position).zip(self.enter.word(position)) else {
            return "?".into();
        };
        if !argument.kind().is_pointer() || word == 0 {
            return scalar(&argument.kind(), word);
        }
        let own = frames(self.bytes).skip(1).filter(|frame| frame.head.argument() == position);
        let parts: Vec<_> = own.filter_map(|frame| part(self.spec, frame)).collect();
        match (argument.kind(), &parts[..]) {
            (_, []) => "_".into(),
            (Kind::Texts, _) | (_, [_, _, ..]) => format!("[{}]", parts.join(", ")),
            (_, [only]) => only.clone(),
        }
    }
}

pub fn scalar(kind: &Kind, word: u64) -> String {
    let chosen = |constants: &[Constant], word: u64| {
        let constant = constants.iter().find(|constant| constant.canonical() as u32 == word as u32);
        constant.map_or_else(|| format!("{word:#x}"), |constant| constant.name().into())
    };
    match kind {
        Kind::Fd if word as i64 == AT_FDCWD.canonical() => AT_FDCWD.name().into(),
        Kind::Int | Kind::Long | Kind::Offset | Kind::Fd => (word as i64).to_string(),
        Kind::Uint | Kind::Size => word.to_string(),
        Kind::Mode => format!("0{word:02o}"),
        Kind::Bits if word < 10 => word.to_string(),
        Kind::Bits => format!("{word:#x}"),
        Kind::Flags(names) | Kind::Has(names, _) => flags(names, word),
        Kind::Named(names) => names.name_of(word as i64).map_or_else(|| (word as i64).to_string(), Into::into),
        Kind::Is(constants) => chosen(constants, word),
        Kind::Operation(constants) => chosen(constants, word & 0x7f),
        Kind::Any => "_".into(),
        _ => if word == 0 { "NULL" } else { "_" }.into(),
    }
}

fn flags(names: &Names, word: u64) -> String {
    let set = names.constants.iter().filter(|flag| flag.canonical() as u64 & word != 0);
    let rest = set.clone().fold(word, |rest, flag| rest & !flag.canonical() as u64);
    let words: Vec<String> =
        set.map(|flag| flag.name().into()).chain((rest != 0).then(|| format!("{rest:#x}"))).collect();
    if words.is_empty() { "0".into() } else { words.join("|") }
}

/// The struct that an argument of this kind is read as.
pub fn layout(kind: &Kind) -> Option<&'static Struct> {
    match kind {
        Kind::In(shape) | Kind::Update(shape, _) | Kind::Out(shape) | Kind::Remainder(shape) => match shape.element {
            Element::Fields(layout) => Some(layout),
            Element::Plain(_) => None,
        },
        Kind::InThrough(layout, _) | Kind::OutThrough(layout) => Some(layout),
        _ => None,
    }
}

pub fn field_value(field: &Field, bytes: &[u8]) -> String {
    let word = bytes.first_chunk().copied().map_or(0, u64::from_le_bytes);
    let array = &bytes[..bytes.len().min(8 * field.words())];
    match field.kind {
        FieldKind::Signed => (word as i64).to_string(),
        FieldKind::Unsigned => word.to_string(),
        FieldKind::Pointer if word < 2 => word.to_string(),
        FieldKind::Pointer => "_".into(),
        FieldKind::Bytes => array.iter().map(|byte| format!("{byte:02x}")).collect(),
        FieldKind::Text => quoted(array.split(|byte| *byte == 0).next().unwrap_or_default()),
    }
}

/// Bytes that the table calls plain, and that a person would rather read as numbers or as an address.
fn plain(spec: &Spec, argument: &Argument, bytes: &[u8]) -> Option<String> {
    let (Kind::In(shape) | Kind::Out(shape) | Kind::Update(shape, _)) = argument.kind() else {
        return matches!(argument.kind(), Kind::Mask).then(|| bytes.try_into().ok().map(signals)).flatten();
    };
    let numbers = || bytes.as_chunks().0.iter().map(|number| i32::from_le_bytes(*number).to_string());
    match shape.count {
        Count::Pointed(_) if argument.name == "addr" => Some(address(bytes)),
        Count::Fixed(8) if spec.name.starts_with("rt_sig") || spec.handler == Handler::SignalDescriptor => {
            bytes.try_into().ok().map(signals)
        }
        Count::Fixed(size) if size == bytes.len() && (size == 4 || spec.handler == Handler::MakePair) => {
            Some(format!("[{}]", numbers().collect::<Vec<_>>().join(", ")))
        }
        _ => None,
    }
}

/// As strace does, a set that is mostly full shows as `~` and what it lacks.
fn signals(set: [u8; 8]) -> String {
    let set = u64::from_le_bytes(set);
    let (sign, shown) = if set.count_ones() > 32 { ("~", !set) } else { ("", set) };
    let name = |signal: i64| SIGNALS.name_of(signal).map_or_else(|| signal.to_string(), Into::into);
    let names: Vec<String> = (1..=64).filter(|signal| shown >> (signal - 1) & 1 != 0).map(name).collect();
    format!("{sign}[{}]", names.join(" "))
}

/// One frame of an argument, read or written. Bytes that are cut short have an offset.
pub fn part(spec: &Spec, frame: Frame<'_>) -> Option<String> {
    let argument = spec.arguments.get(frame.head.argument())?;
    let kind = &argument.kind();
    Some(match frame.head.tag() {
        Tag::Bytes if let Some(text) = plain(spec, argument, frame.payload) => text,
        Tag::Bytes => quoted(frame.payload) + if frame.head.offset() == 0 { "" } else { "..." },
        Tag::Text => quoted(frame.payload),
        Tag::Control => format!("control {}", quoted(frame.payload)),
        Tag::Address => address(frame.payload),
        Tag::Fault => "<bad address>".into(),
        Tag::Fields => {
            let layout = layout(kind)?;
            let element = |mut bytes: &[u8]| {
                let fields = layout.fields.iter().map_while(|field| {
                    let value = bytes.split_off(..8 * field.words())?;
                    Some(format!("{}={}", field.name(), field_value(field, value)))
                });
                format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
            };
            frame.payload.chunks(8 * layout.words()).map(element).collect::<Vec<_>>().join(", ")
        }
        _ => return None,
    })
}

pub fn address(bytes: &[u8]) -> String {
    let Some((family, rest)) = bytes.split_first_chunk() else { return quoted(bytes) };
    let is = |constant: Constant| constant.canonical() == i64::from(u16::from_le_bytes(*family));
    match rest.split_first_chunk().map(|(port, rest)| (u16::from_be_bytes(*port), rest)) {
        _ if is(AF_UNIX) => quoted(rest),
        Some((port, &[a, b, c, d])) if is(AF_INET) => format!("{}:{port}", Ipv4Addr::new(a, b, c, d)),
        Some((port, [_, _, _, _, host @ ..]))
            if is(AF_INET6)
                && let Some(host) = host.first_chunk::<16>() =>
        {
            format!("[{}]:{port}", Ipv6Addr::from(*host))
        }
        _ => quoted(bytes),
    }
}

pub fn result(result: i64) -> String {
    match ERRORS.name_of(result.wrapping_neg()).filter(|_| is_error(result)) {
        Some(error) => format!("-1 {error}"),
        None if [RESTART, RESTART_IF_ASKED].contains(&result) => "? (interrupted)".into(),
        None => result.to_string(),
    }
}
