//! The built-in profiles, and which options hold for a program.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use crate::model::{Layout, Options, Policy, Profile, ProgramOptions, ProgramRules, printable};

/// A configuration file, with an empty line between any two sections.
const SOURCE: &str = include_str!("profiles.toml");

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Section {
    #[serde(default)]
    matches: Vec<String>,
    reason: String,
    layout: Option<Layout>,
    mask_addresses: Option<Vec<String>>,
    unchecked_writes: Option<Vec<String>>,
}

/// A profile that ships with mvx.
pub struct BuiltIn {
    pub profile: Profile,
    /// Its section of a configuration file.
    pub text: &'static str,
}

static BUILT_IN: LazyLock<Vec<BuiltIn>> = LazyLock::new(|| {
    let parse = |text: &'static str| {
        let file: BTreeMap<String, BTreeMap<String, Section>> =
            toml::from_str(text).expect("a built-in profile is valid");
        file.into_values().flatten().map(move |(name, section)| {
            let Section { matches, reason, layout, mask_addresses, unchecked_writes } = section;
            let options = ProgramOptions { layout, mask_addresses, unchecked_writes };
            BuiltIn { profile: Profile { name, matches, reason, options }, text: text.trim_end() }
        })
    };
    SOURCE.split("\n\n").flat_map(parse).collect()
});

pub fn built_in() -> &'static [BuiltIn] {
    &BUILT_IN
}

/// The program's path, and the libraries that it links.
fn names(path: &Path, file: &File) -> Vec<PathBuf> {
    [path.into()].into_iter().chain(mvx_host::image::libraries(file).into_iter().map(PathBuf::from)).collect()
}

/// Those for the program at `path`, or for its interpreter.
pub fn built_in_for(path: &Path) -> std::io::Result<Vec<&'static BuiltIn>> {
    let path = mvx_host::exec::interpreter_of(path)?.canonicalize()?;
    let names = names(&path, &File::open(&path)?);
    Ok(built_in().iter().filter(|it| names.iter().any(|name| it.profile.is_for(name))).collect())
}

/// The rules for the program `file` at `path`, and a line for the report on each profile that has relaxed them.
pub fn choose(options: &Options, path: &Path, file: &File) -> (ProgramRules, Vec<String>) {
    let (names, policy) = (names(path, file), options.rules.policy);
    let applies = |profile: &&Profile| names.iter().any(|name| profile.is_for(name));
    let (mut chosen, mut lines) = (options.program.clone(), Vec::new());
    let mut note = |profile: &Profile, applied: &ProgramOptions| {
        let reason = if profile.reason.is_empty() { String::new() } else { format!(", since {}", profile.reason) };
        let given_up = applied.relaxations(policy).join("; ");
        let line = format!("profile {} for {}{reason}. {given_up}", profile.name, path.display());
        lines.extend((!given_up.is_empty()).then(|| printable(&line)));
    };
    for section in options.sections.iter().filter(applies) {
        if section.options != chosen {
            note(section, &section.options);
        }
        chosen.replace_with(section.options.clone());
    }
    let uses_built_in = !options.no_profiles.unwrap_or(policy == Policy::Strict);
    for profile in built_in().iter().map(|it| &it.profile).filter(|it| uses_built_in && applies(it)) {
        // The user's layout wins, and so does `none`. The user's patterns add to the profile's.
        let mut applied = profile.options.clone();
        applied.layout.take_if(|_| chosen.layout.is_some());
        applied.mask_addresses.take_if(|_| chosen.masks_nothing());
        note(profile, &applied);
        chosen.layout = chosen.layout.or(applied.layout);
        let lists = [&mut chosen.mask_addresses, &mut chosen.unchecked_writes];
        for (list, more) in lists.into_iter().zip([applied.mask_addresses, applied.unchecked_writes]) {
            more.into_iter().for_each(|more| list.get_or_insert_default().extend(more));
        }
    }
    (ProgramRules::new(&chosen, policy), lines)
}

/// Makes a pattern fit paths as the kernel gives them: from the root, and without links. One that has no slash, or
/// starts with a wildcard, fits in any directory.
pub fn resolve_pattern(pattern: &str) -> std::io::Result<String> {
    if !pattern.contains('/') || pattern.starts_with('*') {
        return Ok(pattern.into());
    }
    let path = Path::new(pattern);
    let is_plain = |start: &&Path| !start.to_string_lossy().contains(['*', '?', '[']);
    let real = |start: &Path| Path::new(".").join(start).canonicalize().ok();
    let found =
        path.ancestors().filter(is_plain).find_map(|start| Some((real(start)?, path.strip_prefix(start).ok()?)));
    let (start, rest) = found.ok_or(std::io::ErrorKind::NotFound)?;
    let whole = Path::new(&glob::Pattern::escape(&start.to_string_lossy())).join(rest);
    Ok(whole.components().collect::<PathBuf>().to_string_lossy().into())
}
