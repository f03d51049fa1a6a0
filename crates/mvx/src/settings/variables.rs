//! The options in `MVX_*` variables.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use clap::Arg;

use super::{Settings, declarations, is_list, values};
use crate::{Error, ErrorKind};

const PREFIX: &str = "MVX_";

/// A variable that is empty counts as unset.
pub fn read() -> Result<Settings, Error> {
    let mut settings = Settings::default();
    for option in declarations().get_arguments() {
        let Some(name) = option.get_env() else { continue };
        let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) else { continue };
        settings.take(option, items(option, value.clone())).map_err(|problem| {
            Error::new(ErrorKind::Options, format_args!("cannot use {}={}: {problem}", name.display(), value.display()))
        })?;
    }
    Ok(settings)
}

/// Paths and their patterns are listed as in `PATH`, unless the colon is part of a name.
fn items(option: &Arg, value: OsString) -> Vec<OsString> {
    let has_paths =
        values::is_path(option) || ["mask_addresses", "unchecked_writes"].contains(&option.get_id().as_str());
    match is_list(option) && has_paths && !Path::new(&value).exists() {
        true => env::split_paths(&value).map(Into::into).collect(),
        false => vec![value],
    }
}

/// A warning for each variable that is nearly an option's, since the protection that it was to give is missing.
/// Any other may be the program's own.
pub fn misspelt() -> Vec<String> {
    let declarations = declarations();
    let known: Vec<_> = declarations.get_arguments().filter_map(|option| option.get_env()?.to_str()).collect();
    let warning = |name: String| {
        let capitals = Some(name.to_ascii_uppercase()).filter(|capitals| capitals.starts_with(PREFIX))?;
        let distances = known.iter().map(|known| (strsim::damerau_levenshtein(&capitals, known), known));
        let (_, meant) =
            distances.min().filter(|(slips, meant)| *slips <= (meant.len() - PREFIX.len()) / 3 && *slips <= 2)?;
        (name != *meant)
            .then(|| mvx_core::model::printable(&format!("{name} is no option, and is ignored; did you mean {meant}?")))
    };
    env::vars_os().filter_map(|(name, _)| warning(name.into_string().ok()?)).collect()
}
