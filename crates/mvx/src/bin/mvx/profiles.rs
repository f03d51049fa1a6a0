//! `mvx profiles`, and the findings of `mvx doctor` about a program's profiles.

use std::path::Path;

use mvx::{Error, ErrorKind};
use mvx_core::model::{Policy, printable};
use mvx_core::{BuiltIn, built_in, built_in_for};
use mvx_host::{Finding, Level};

/// A program that is not installed goes by its name alone.
fn for_program(name: &Path) -> Result<Vec<&'static BuiltIn>, Error> {
    let by_name: Vec<_> = built_in().iter().filter(|it| it.profile.is_for(name)).collect();
    let problem = |kind, problem: &dyn std::fmt::Display| {
        Error::new(kind, format_args!("cannot examine {}: {problem}", name.display()))
    };
    match which::which(name).ok().or_else(|| name.exists().then(|| name.into())) {
        _ if by_name.iter().any(|it| Path::new(&it.profile.name) == name) => Ok(by_name),
        Some(path) => built_in_for(&path).map_err(|error| problem(ErrorKind::NotExecutable, &error)),
        None if by_name.is_empty() => Err(problem(ErrorKind::NotFound, &"not found")),
        None => Ok(by_name),
    }
}

pub fn text(program: Option<&Path>) -> Result<String, Error> {
    let profiles = program.map_or_else(|| Ok(built_in().iter().collect()), for_program)?;
    Ok(match program.filter(|_| profiles.is_empty()) {
        Some(name) => format!("# {} has no profile.\n", printable(&name.to_string_lossy())),
        None => Vec::from_iter(profiles.iter().map(|it| format!("{}\n", it.text))).join("\n"),
    })
}

pub fn findings(program: &Path) -> impl Iterator<Item = Finding> + use<> {
    built_in_for(program).into_iter().flatten().map(|BuiltIn { profile, .. }| Finding {
        name: format!("profile {}", profile.name),
        level: Level::Note,
        state: format!("{}. {}", profile.reason, profile.options.relaxations(Policy::Safe).join("; ")),
        effect: Some("mvx applies this, so that the program raises no false alarm"),
        fix: Some("none is needed; --no-profiles and `strict` leave it out"),
    })
}
