//! The file of `--config`: the options of `mvx exec` in TOML, under the flags' names.

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mvx::{Error, ErrorKind, Layout, Policy, Threads, Transport};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::arguments::{Choices, LAYOUTS, POLICIES, THREADS, TRANSPORTS, choose};

/// Keeps a wrong path, such as `/dev/zero`, from being read without end.
const MAX_SIZE: usize = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    pub variants: Option<usize>,
    #[serde(deserialize_with = "list")]
    pub variant: Vec<PathBuf>,
    #[serde(deserialize_with = "list")]
    pub follower: Vec<String>,
    pub key: Option<PathBuf>,
    #[serde(deserialize_with = "word")]
    pub transport: Option<Transport>,
    #[serde(deserialize_with = "word")]
    pub policy: Option<Policy>,
    #[serde(deserialize_with = "duration")]
    pub timeout: Option<Duration>,
    #[serde(deserialize_with = "word")]
    pub threads: Option<Threads>,
    #[serde(deserialize_with = "word")]
    pub layout: Option<Layout>,
    pub report: Option<PathBuf>,
    #[serde(deserialize_with = "list")]
    pub r#static: Vec<PathBuf>,
    #[serde(deserialize_with = "list")]
    pub sysroot: Vec<PathBuf>,
    #[serde(deserialize_with = "some_list")]
    pub exec_allow: Option<Vec<PathBuf>>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let invalid = |problem: &dyn Display| {
            Error::new(ErrorKind::Options, format_args!("cannot use the configuration {}: {problem}", path.display()))
        };
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(MAX_SIZE as u64 + 1).read_to_end(&mut bytes));
        if read.map_err(|error| invalid(&error))? > MAX_SIZE {
            return Err(invalid(&"it is larger than 1 MiB"));
        }
        let line = |at: usize| 1 + bytes.iter().take(at).filter(|byte| **byte == b'\n').count();
        let text = str::from_utf8(&bytes)
            .map_err(|error| invalid(&format_args!("line {}: save the file as UTF-8", line(error.valid_up_to()))))?;
        toml::from_str(text).map_err(|error| {
            let number = line(error.span().map_or(0, |span| span.start));
            let shown = text.lines().nth(number - 1).unwrap_or_default().trim();
            invalid(&format_args!("line {number}, `{:.80}`: {}", shown.replace(char::is_control, " "), error.message()))
        })
    }
}

/// A value that is one of a few words.
trait Word: Copy + 'static {
    const CHOICES: Choices<Self>;
}

impl Word for Transport {
    const CHOICES: Choices<Self> = TRANSPORTS;
}

impl Word for Policy {
    const CHOICES: Choices<Self> = POLICIES;
}

impl Word for Threads {
    const CHOICES: Choices<Self> = THREADS;
}

impl Word for Layout {
    const CHOICES: Choices<Self> = LAYOUTS;
}

fn word<'a, D: Deserializer<'a>, T: Word>(value: D) -> Result<Option<T>, D::Error> {
    choose(T::CHOICES, String::deserialize(value)?.trim()).map(Some).ok_or_else(|| {
        let names: Vec<_> = T::CHOICES.iter().map(|(name, _)| *name).collect();
        D::Error::custom(format_args!("expected one of {}", names.join(", ")))
    })
}

fn duration<'a, D: Deserializer<'a>>(value: D) -> Result<Option<Duration>, D::Error> {
    let text = String::deserialize(value).unwrap_or_default();
    // To the parser a lone `M` is a month and `m` a minute. Nobody means a month.
    let duration = humantime::parse_duration(&text.to_ascii_lowercase());
    duration.map(Some).map_err(|_| D::Error::custom(r#"expected a duration in quotes, such as "10s" or "500ms""#))
}

/// The value of a flag that may be repeated.
fn list<'a, D: Deserializer<'a>, T: Deserialize<'a>>(value: D) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum List<T> {
        One(T),
        Many(Vec<T>),
    }
    Ok(match List::deserialize(value)? {
        List::One(one) => vec![one],
        List::Many(many) => many,
    })
}

fn some_list<'a, D: Deserializer<'a>, T: Deserialize<'a>>(value: D) -> Result<Option<Vec<T>>, D::Error> {
    list(value).map(Some)
}
