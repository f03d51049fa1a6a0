//! The configuration file that a trial suggests.

use std::collections::BTreeMap;
use std::path::Path;

use toml::Value;

use super::cure::Cure;
use crate::model::{Error, Layout, Policy, Profile, ProgramOptions, printable};

const HEADER: &str = "# Suggested by `mvx trial`. Read what each line gives up before you use it.";

/// A file that a trial has not written holds the user's own work.
pub fn check_replaceable(path: &Path) -> Result<(), Error> {
    let text =
        if path.is_file() && !path.starts_with("/dev") { std::fs::read(path).unwrap_or_default() } else { vec![] };
    if text.is_empty() || text.starts_with(HEADER.as_bytes()) {
        return Ok(());
    }
    let path = path.display();
    Err(Error::options(format_args!("--write-config: {path} exists, and no trial has written it; choose another name")))
}

/// The user's `sections`, with the cure for each program added.
pub fn text<'a>(sections: &[Profile], cures: impl Iterator<Item = (&'a str, Cure)>) -> String {
    let mut profiles = BTreeMap::from_iter(sections.iter().map(|section| (section.name.clone(), section.clone())));
    for (program, cure) in cures {
        let name = program.trim_end_matches(" (deleted)").rsplit('/').next().unwrap_or(program);
        let profile =
            profiles.entry(name.into()).or_insert_with(|| Profile { name: name.into(), ..Profile::default() });
        let (list, value) = match cure {
            Cure::SameData => {
                profile.options.layout = Some(Layout::SameData);
                continue;
            }
            Cure::Mask(value) => (profile.options.mask_addresses.get_or_insert_default(), value),
            Cure::Unchecked(files) => (profile.options.unchecked_writes.get_or_insert_default(), files),
        };
        list.extend((!list.contains(&value)).then_some(value));
    }
    format!("{HEADER}\n{}", String::from_iter(profiles.into_values().map(section)))
}

fn section(Profile { name, mut matches, reason, options }: Profile) -> String {
    // Reading a section adds the path of the program that it names.
    matches.dedup();
    let is_bare = !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
    let mut text = format!("\n[program.{}]\n", if is_bare { name } else { Value::from(name).to_string() });
    let ProgramOptions { layout, mask_addresses: masks, unchecked_writes: files } = options;
    let none = ProgramOptions::default;
    let lines = [
        ("matches", (!matches.is_empty()).then(|| matches.into()), none()),
        ("reason", (!reason.is_empty()).then(|| reason.into()), none()),
        ("layout", Value::try_from(layout).ok(), ProgramOptions { layout, ..none() }),
        ("mask-addresses", masks.clone().map(Value::from), ProgramOptions { mask_addresses: masks, ..none() }),
        ("unchecked-writes", files.clone().map(Value::from), ProgramOptions { unchecked_writes: files, ..none() }),
    ];
    for (key, value, alone) in lines {
        text.extend(alone.relaxations(Policy::Strict).iter().map(|given_up| format!("# {}.\n", printable(given_up))));
        text.extend(value.map(|value: Value| format!("{key} = {value}\n")));
    }
    text
}
