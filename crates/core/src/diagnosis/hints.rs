//! Guesses at the cause of a divergence. A hint never changes the verdict: an attack can look like any false alarm.

use std::path::{Path, PathBuf};

use super::maps::Maps;
use crate::model::report::{Destination, Divergence, DivergenceKind, Variant};
use crate::model::{Layout, Profile, ProgramRules};
use crate::program::profiles;
use crate::stream::text;

/// No pointer of a 64-bit leader is lower, but for one into a program that is not position-independent.
const LOWEST_SUSPECT: u64 = 1 << 32;

/// `maps` are the leader's, if they could be read.
pub fn all(
    divergence: &Divergence,
    maps: Option<&Maps>,
    variants: &[Variant],
    rules: &ProgramRules,
    changed_files: &[PathBuf],
) -> Vec<String> {
    if divergence.kind == DivergenceKind::Timeout {
        let slow = "a variant that is much slower than the other needs a longer --timeout";
        return divergence.hint.is_none().then(|| slow.into()).into_iter().collect();
    }
    let profiles =
        missing_profiles(divergence, maps, rules).into_iter().filter(|_| divergence.kind != DivergenceKind::Crash);
    let cause = address(divergence, maps, rules).or_else(|| outside_writer(changed_files));
    cause.into_iter().chain(profiles).chain(architectures(divergence, variants)).collect()
}

fn outside_writer(changed_files: &[PathBuf]) -> Option<String> {
    let names = changed_files.iter().map(|path| text::name(&path.to_string_lossy()));
    Some(format!(
        "the file {} changed while it was mapped. If a process outside the run wrote it, the variants may have read \
         it at different moments, which is no attack",
        names.reduce(|first, next| first + " or " + &next)?
    ))
}

/// The built-in profiles that are not in force, for the program or for any library that it has loaded.
fn missing_profiles(divergence: &Divergence, maps: Option<&Maps>, rules: &ProgramRules) -> Vec<String> {
    let code = maps.iter().flat_map(|maps| &maps.0).filter(|region| region.is_executable).map(|region| &*region.path);
    let files: Vec<_> = divergence.program.as_deref().map(Path::new).into_iter().chain(code).collect();
    let all = profiles::built_in().iter().map(|built_in| &built_in.profile);
    let missing = all.filter(|it| !rules.include(&it.options) && files.iter().any(|file| it.is_for(file)));
    let hint = |Profile { name, reason, .. }: &Profile| {
        format!(
            "a known false alarm is that {reason}, and the profile for that is not in force; see `mvx profiles {name}`"
        )
    };
    missing.map(hint).collect()
}

fn address(divergence: &Divergence, maps: Option<&Maps>, rules: &ProgramRules) -> Option<String> {
    let suspects = divergence.suspects.iter().filter(|suspect| **suspect >= LOWEST_SUSPECT);
    let region = suspects.filter_map(|suspect| maps?.at(*suspect)).find(|region| region.is_accessible);
    let masking = match divergence.destination {
        Some(Destination::Log) if !rules.masks_logs => ", which --mask-addresses logs allows in text",
        Some(Destination::File | Destination::Other) => ", which --mask-addresses allows in text",
        _ => "",
    };
    let what = match region {
        Some(region) if region.inode != 0 && !region.is_deleted => {
            return Some(format!(
                "the leader's value is an address in {}. Either the program has leaked it, or it prints such \
                 addresses by design{masking}",
                text::name(&region.file_name())
            ));
        }
        Some(_) => "the leader's value is the address of its own data",
        None if looks_like_address(divergence) => "this looks like an address",
        None => return None,
    };
    let cure = match rules.layout {
        Layout::SameData => masking,
        _ if masking.is_empty() => " and needs --layout same-data",
        _ => " and needs --layout same-data, or --mask-addresses if it prints them as text",
    };
    Some(format!("{what}. Either the program has leaked it, or it prints addresses by design{cure}"))
}

/// For memory that has been freed since, or a map that could not be read.
fn looks_like_address(divergence: &Divergence) -> bool {
    let is_high = |suspect: &u64| (1 << 40..1 << 48).contains(suspect);
    let is_pointer = |value: &String| value.contains("0x") || value.contains("\\x00\\x00") && value.contains("\\x7f");
    let mut values = divergence.variants.iter().map(|witness| witness.value.as_ref());
    divergence.suspects.iter().any(is_high) && values.all(|value| value.is_some_and(is_pointer))
}

fn architectures(divergence: &Divergence, variants: &[Variant]) -> Option<String> {
    let arch = |position: usize| {
        let index = *divergence.response.indices.get(divergence.variants.get(position)?.index)?;
        variants.iter().find(|variant| variant.index == index).map(|variant| text::name(&variant.arch))
    };
    let (first, second) = arch(0).zip(arch(1)).filter(|(first, second)| first != second)?;
    Some(format!(
        "these variants are {first} and {second}. A program that shows its architecture, writes a struct as it lies \
         in memory, or was built with other options diverges without an attack"
    ))
}
