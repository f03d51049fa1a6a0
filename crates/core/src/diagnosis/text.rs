//! Canonical records as text, in the manner of strace. Any bytes at all give some text, and never a control code.

use std::net::{Ipv4Addr, Ipv6Addr};

use mvx_abi::arch::{Constant, Field, FieldKind, Names, Struct};
use mvx_abi::canonical::{RESTART, RESTART_IF_ASKED, is_error};
use mvx_abi::generated::constants::{AF_INET, AF_INET6, AF_UNIX, AT_FDCWD, ERRORS};
use mvx_abi::record::{Frame, Tag, frames};
use mvx_abi::table::kinds::{Element, Kind};
use mvx_abi::table::{Spec, TABLE};

/// Escapes what a terminal would obey.
pub fn printable(text: &str) -> String {
    text.chars()
        .flat_map(|letter| if letter.is_control() { letter.escape_default().collect() } else { vec![letter] })
        .collect()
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

    pub fn line(&self) -> usize {
        self.enter.head.index()
    }

    pub fn text(&self) -> String {
        let arguments: Vec<_> = (0..self.spec.arguments.len()).map(|position| self.argument(position)).collect();
        format!("{}({})", self.spec.name, arguments.join(", "))
    }

    pub fn argument(&self, position: usize) -> String {
        let Some((argument, word)) = self.spec.arguments.get(position).zip(self.enter.word(position)) else {
            return "?".into();
        };
        if !argument.kind.is_pointer() || word == 0 {
            return scalar(&argument.kind, word);
        }
        let own = frames(self.bytes).skip(1).filter(|frame| frame.head.argument() == position);
        let parts: Vec<_> = own.filter_map(|frame| part(&argument.kind, frame)).collect();
        match (argument.kind, &parts[..]) {
            (_, []) => "_".into(),
            (Kind::Texts, _) | (_, [_, _, ..]) => format!("[{}]", parts.join(", ")),
            (_, [only]) => only.clone(),
        }
    }
}

pub fn scalar(kind: &Kind, word: u64) -> String {
    let chosen = |constants: &[Constant], word: u64| {
        let constant = constants.iter().find(|constant| constant.canonical() as u32 == word as u32);
        constant.map_or_else(|| format!("{word:#x}"), |constant| constant.name.into())
    };
    match kind {
        Kind::Fd if word as i64 == AT_FDCWD.canonical() => AT_FDCWD.name.into(),
        Kind::Int | Kind::Long | Kind::Offset | Kind::Fd => (word as i64).to_string(),
        Kind::Uint | Kind::Size => word.to_string(),
        Kind::Mode => format!("0{word:02o}"),
        Kind::Bits => {
            if word < 10 {
                word.to_string()
            } else {
                format!("{word:#x}")
            }
        }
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
        set.map(|flag| flag.name.into()).chain((rest != 0).then(|| format!("{rest:#x}"))).collect();
    if words.is_empty() { "0".into() } else { words.join("|") }
}

/// The struct that an argument of this kind is read as.
pub fn layout(kind: &Kind) -> Option<&'static Struct> {
    match kind {
        Kind::In(shape) | Kind::Update(shape, _) => match shape.element {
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
        FieldKind::Pointer => {
            if word < 2 {
                word.to_string()
            } else {
                "_".into()
            }
        }
        FieldKind::Bytes => array.iter().map(|byte| format!("{byte:02x}")).collect(),
        FieldKind::Text => quoted(array.split(|byte| *byte == 0).next().unwrap_or_default()),
    }
}

fn part(kind: &Kind, frame: Frame<'_>) -> Option<String> {
    Some(match frame.head.tag() {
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
                    Some(format!("{}={}", field.name, field_value(field, value)))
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
