//! The values that options take, and what to say of a wrong one.

use std::any::TypeId;
use std::error::Error as _;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Arg;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use mvx_abi::table::TABLE;
use mvx_abi::table::legacy::LEGACY;
use mvx_core::model::Override;

use crate::{CallClass, Layout, LogFormat, LogLevel, OnDivergence, Policy, Threads, Transport};

pub type Choices<T> = &'static [(&'static str, T)];

pub const TRANSPORTS: Choices<Transport> =
    &[("shm", Transport::Shm), ("tcp", Transport::Tcp), ("quic", Transport::Quic), ("rdma", Transport::Rdma)];
pub const POLICIES: Choices<Policy> = &[("strict", Policy::Strict), ("safe", Policy::Safe), ("fast", Policy::Fast)];
pub const THREADS: Choices<Threads> = &[("serial", Threads::Serial), ("parallel", Threads::Parallel)];
pub const LAYOUTS: Choices<Layout> =
    &[("shifted", Layout::Shifted), ("independent", Layout::Independent), ("same-data", Layout::SameData)];
pub const RESPONSES: Choices<OnDivergence> = &[
    ("abort", OnDivergence::Abort),
    ("restart", OnDivergence::Restart),
    ("contain", OnDivergence::Contain),
    ("vote", OnDivergence::Vote),
    ("log", OnDivergence::Log),
];
pub const LOG_FORMATS: Choices<LogFormat> = &[("text", LogFormat::Text), ("json", LogFormat::Json)];
pub const LOG_LEVELS: Choices<LogLevel> =
    &[("error", LogLevel::Error), ("warn", LogLevel::Warn), ("info", LogLevel::Info), ("debug", LogLevel::Debug)];
const CLASSES: Choices<CallClass> =
    &[("input", CallClass::Input), ("output", CallClass::Output), ("critical", CallClass::Critical)];

fn choose<T: Copy>(choices: Choices<T>, word: &str) -> Option<T> {
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, value)| *value)
}

pub fn one_of<T: Copy + Send + Sync + 'static>(choices: Choices<T>) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(name, _)| *name))
        .try_map(move |word| choose(choices, &word).ok_or("no such value"))
}

pub(super) fn is_path(option: &Arg) -> bool {
    option.get_value_parser().type_id() == TypeId::of::<PathBuf>()
}

/// A key or a word as the flags spell it.
pub(super) fn normal(word: &str) -> String {
    word.trim().to_ascii_lowercase().replace('_', "-")
}

/// A value from a file or a variable, without the differences that typing and line ends make. A path stays as it is.
pub(super) fn tidy(option: &Arg, value: OsString) -> OsString {
    match value.to_str() {
        Some(word) if !option.get_possible_values().is_empty() => normal(word).into(),
        Some(text) if !is_path(option) => text.trim().into(),
        _ => value,
    }
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    // To the parser a lone `M` is a month and `m` a minute. Nobody means a month.
    let duration = humantime::parse_duration(&text.to_ascii_lowercase());
    duration.map_err(|_| r#"expected a duration with its unit, such as "10s" or "500ms""#)
}

pub(super) fn check_address(text: &str) -> Result<(), String> {
    let has_both = text.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
    if has_both { Ok(()) } else { Err(r#"expected HOST:PORT, such as "127.0.0.1:9090""#.into()) }
}

pub(super) fn class(text: &str) -> Result<Override, String> {
    let (call, word) = text.split_once('=').ok_or("expected CALL=CLASS, such as write=critical")?;
    let (call, word) = (call.trim().to_ascii_lowercase(), word.trim());
    let legacy = LEGACY.iter().find(|legacy| legacy.name == call);
    if let Some(modern) = legacy.and_then(|legacy| TABLE.iter().find(|spec| spec.number == legacy.modern)) {
        return Err(format!("`{call}` is checked as `{}`; name that call", modern.name));
    }
    if !TABLE.iter().any(|spec| spec.name == call) {
        let suggestion = suggestion(&call, TABLE.iter().map(|spec| spec.name));
        return Err(format!("`mvx syscalls` lists no call `{call}`{suggestion}"));
    }
    let class = choose(CLASSES, word).ok_or_else(|| expected(word, CLASSES.iter().map(|(name, _)| *name)))?;
    let change = Override { call, class };
    change.check().map(|()| change).map_err(|error| error.to_string())
}

/// A clause that names the candidate most like `word`, or nothing if none is like it.
pub(super) fn suggestion<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> String {
    const ALIKE: f64 = 0.75;
    let scored = candidates.map(|candidate| (strsim::jaro(&word.to_ascii_lowercase(), candidate), candidate));
    let best = scored.filter(|(score, _)| *score >= ALIKE).max_by(|left, right| left.0.total_cmp(&right.0));
    best.map_or(String::new(), |(_, candidate)| format!("; did you mean `{candidate}`?"))
}

fn expected<'a>(word: &str, names: impl Iterator<Item = &'a str> + Clone) -> String {
    format!("expected one of {}{}", names.clone().collect::<Vec<_>>().join(", "), suggestion(word, names))
}

/// Why `option` does not take `value`, in words that fit a file or a variable too.
pub(super) fn problem(option: &Arg, value: &str, error: &clap::Error) -> String {
    let (words, kind) = (option.get_possible_values(), option.get_value_parser().type_id());
    match error.source() {
        _ if kind == TypeId::of::<bool>() => "expected true or false".into(),
        _ if !words.is_empty() => expected(value, words.iter().map(|word| word.get_name())),
        Some(cause) if cause.is::<std::num::ParseIntError>() => "expected a whole number".into(),
        Some(cause) => cause.to_string(),
        None => "expected text that is not empty".into(),
    }
}
