//! The file of `--config`: the options in TOML under their flags' names, for all programs and for named ones.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use clap::Arg;
use mvx_core::model::{Profile, ProgramOptions};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::values::normal;
use super::{Settings, declarations, is_list, values};
use crate::{Error, ErrorKind};

/// Keeps a wrong path, such as `/dev/zero`, from being read without end.
const MAX_SIZE: usize = 1 << 20;

const SECTIONS: &str = "program";
const MATCHES: &str = "matches";
const REASON: &str = "reason";
const CLASSES: &str = "class";

/// A problem, and the byte of the file where it is.
struct Mistake(usize, String);

fn mistake<T>(item: &Spanned<T>, problem: impl Display) -> Mistake {
    Mistake(item.span().start, problem.to_string())
}

pub struct Configuration {
    /// For the first program, the weakest first.
    pub layers: Vec<Settings>,
    /// What the sections say of any program that the run execs.
    pub profiles: Vec<Profile>,
}

/// For a run of `program`, whose file is `resolved`.
pub fn read(path: &Path, program: &OsStr, resolved: Option<&Path>) -> Result<Configuration, Error> {
    let invalid = |problem: &dyn Display| {
        Error::new(ErrorKind::Options, format_args!("cannot use the configuration {}: {problem}", path.display()))
    };
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_SIZE as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| invalid(&error))? > MAX_SIZE {
        return Err(invalid(&"it is larger than 1 MiB"));
    }
    // A byte order mark chooses UTF-16, as PowerShell and Notepad write it, and is removed.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text = text.trim_start_matches('\u{feff}');
    if is_malformed {
        let line = line_at(text.as_bytes(), text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        return Err(invalid(&format_args!("line {line}: save the file as UTF-8")));
    }
    parse(text, |section| is_for(section, Path::new(program), resolved)).map_err(|Mistake(at, problem)| {
        let number = line_at(text.as_bytes(), at);
        let shown = text.lines().nth(number - 1).unwrap_or_default().trim().replace(char::is_control, " ");
        invalid(&format_args!("line {number}, `{shown:.80}`: {problem}"))
    })
}

fn line_at(bytes: &[u8], at: usize) -> usize {
    1 + bytes.iter().take(at).filter(|byte| **byte == b'\n').count()
}

fn is_for(section: &Profile, program: &Path, resolved: Option<&Path>) -> bool {
    let is_named = match section.name.contains('/') {
        true => resolved.is_some() && Path::new(&section.name).canonicalize().ok().as_deref() == resolved,
        false => [program].into_iter().chain(resolved).any(|path| path.file_name() == Some(section.name.as_ref())),
    };
    is_named || resolved.is_some_and(|path| section.is_for(path))
}

/// A section's name and its own keys.
fn profile(name: &str, table: &DeTable) -> Result<Profile, Mistake> {
    let mut profile = Profile { name: name.into(), ..Profile::default() };
    let text = |item: &Spanned<DeValue>| {
        item.get_ref().as_str().map(String::from).ok_or_else(|| mistake(item, "expected a string"))
    };
    let pattern =
        |item| text(item).and_then(|it| glob::Pattern::new(&it).map(|_| it).map_err(|error| mistake(item, error.msg)));
    for (key, value) in entries(table) {
        match (&*normal(key.get_ref()), value.get_ref()) {
            (REASON, _) => profile.reason = text(value)?,
            (MATCHES, DeValue::Array(items)) => {
                profile.matches = items.iter().map(pattern).collect::<Result<_, _>>()?
            }
            (MATCHES, _) => profile.matches = vec![pattern(value)?],
            _ => {}
        }
    }
    Ok(profile)
}

fn parse(text: &str, applies: impl Fn(&Profile) -> bool) -> Result<Configuration, Mistake> {
    let document = DeTable::parse(text)
        .map_err(|error| Mistake(error.span().map_or(0, |span| span.start), error.message().to_owned()))?;
    let (mut layers, mut profiles) = (vec![section(document.get_ref(), true)?], Vec::new());
    for (_, programs) in entries(document.get_ref()).into_iter().filter(|(key, _)| normal(key.get_ref()) == SECTIONS) {
        let example = "expected a section for each program, such as [program.nginx]";
        for (name, body) in entries(programs.get_ref().as_table().ok_or_else(|| mistake(programs, example))?) {
            let table = body.get_ref().as_table().ok_or_else(|| mistake(body, example))?;
            let (settings, mut profile) = (section(table, false)?, profile(name.get_ref(), table)?);
            profile.options = settings.program_options();
            layers.extend(applies(&profile).then_some(settings));
            if profile.options != ProgramOptions::default() {
                // At an exec, a program is known only by its file.
                let file = which::which(&profile.name).ok().and_then(|path| path.canonicalize().ok());
                profile.matches.extend(file.map(|path| glob::Pattern::escape(&path.to_string_lossy())));
                profiles.push(profile);
            }
        }
    }
    Ok(Configuration { layers, profiles })
}

/// In the order of the file.
fn entries<'a>(table: &'a DeTable<'a>) -> Vec<(&'a Spanned<toml::de::DeString<'a>>, &'a Spanned<DeValue<'a>>)> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    entries
}

fn section(table: &DeTable, is_top: bool) -> Result<Settings, Mistake> {
    let declarations = declarations();
    let options = || declarations.get_arguments().filter(|option| option.get_id() != "config");
    let (mut settings, mut seen) = (Settings::default(), HashSet::new());
    for (key, value) in entries(table) {
        let name = normal(key.get_ref());
        match (options().find(|option| option.get_long() == Some(&name)), value.get_ref()) {
            _ if is_top && name == SECTIONS || !is_top && [MATCHES, REASON].contains(&&*name) => {}
            _ if !seen.insert(name.clone()) => return Err(mistake(key, format_args!("`{name}` is set twice"))),
            (_, DeValue::Table(calls)) if name == CLASSES => {
                for (call, class) in entries(calls) {
                    let text = format!("{}={}", call.get_ref(), class.get_ref().as_str().unwrap_or_default());
                    let is_option = options().any(|option| option.get_long() == Some(&normal(call.get_ref())));
                    settings.class.push(values::class(&text).map_err(|problem| match is_option {
                        true => mistake(call, "this is an option, not a call; move it above the [class] line"),
                        false => mistake(call, problem),
                    })?);
                }
            }
            (Some(option), _) => {
                let taken = settings.take(option, texts(option, value)?);
                taken.and_then(|()| settings.check()).map_err(|problem| mistake(value, problem))?
            }
            (None, value) => {
                let keys = options().filter_map(Arg::get_long).chain(is_top.then_some(SECTIONS));
                let mut advice = values::suggestion(&name, keys);
                if advice.is_empty() && value.is_table() {
                    advice = r#"; a program's section is headed [program."NAME"]"#.into();
                } else if advice.is_empty() {
                    advice = "; the keys are the options of `mvx exec --help`".into();
                }
                return Err(mistake(key, format_args!("unknown key `{}`{advice}", key.get_ref())));
            }
        }
    }
    Ok(settings)
}

/// The value as it would be written after the flag.
fn texts(option: &Arg, value: &Spanned<DeValue>) -> Result<Vec<OsString>, Mistake> {
    let text =
        |item: &Spanned<DeValue>| match item.get_ref() {
            DeValue::String(text) => Ok(text.to_string()),
            _ if is_list(option) => Err(mistake(item, "expected a string or a list of strings")),
            _ if values::is_path(option) => Err(mistake(item, "expected a path in quotes")),
            DeValue::Integer(number) => Ok(i64::from_str_radix(number.as_str(), number.radix())
                .map_or(number.to_string(), |value| value.to_string())),
            DeValue::Float(number) => Ok(number.to_string()),
            DeValue::Boolean(truth) => Ok(truth.to_string()),
            other => Err(mistake(item, format_args!("expected a single value, not this {}", other.type_str()))),
        };
    match value.get_ref() {
        DeValue::Array(items) if is_list(option) => items.iter().map(|item| text(item).map(Into::into)).collect(),
        _ => Ok(vec![text(value)?.into()]),
    }
}
