//! Guesses at the cause of a divergence. A hint never changes the verdict: an attack can look like any false alarm.

use std::path::{Path, PathBuf};

use super::maps::Maps;
use crate::model::report::{Address, Destination, Divergence, DivergenceKind, Variant};
use crate::model::{Layout, Profile, ProgramOptions, ProgramRules, fits_any};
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
    let cause = divergence.address.as_ref().map(|address| explain_address(address, divergence, rules));
    let cause = cause.or_else(|| outside_writer(changed_files));
    let architectures = architectures(divergence, variants).filter(|_| !is_leak_to_peer(divergence));
    cause.into_iter().chain(missing_profiles(divergence, maps, rules)).chain(architectures).collect()
}

fn is_leak_to_peer(divergence: &Divergence) -> bool {
    divergence.address.is_some() && divergence.destination == Some(Destination::Network)
}

pub fn next_step(divergence: &Divergence) -> &'static str {
    match divergence.kind {
        _ if is_leak_to_peer(divergence) => "treat this as an attack, and find the bug in the leader's backtrace",
        DivergenceKind::Crash => "look for a memory error where that variant stood; --core-files keeps its memory",
        DivergenceKind::Timeout => "look at where the late variant stood, and at the load of its host",
        _ => {
            "repeat the work under `mvx trial`, with input that you trust; if it finds nothing, treat this as an attack"
        }
    }
}

fn outside_writer(changed_files: &[PathBuf]) -> Option<String> {
    let names = changed_files.iter().map(|path| text::name(&path.to_string_lossy()));
    Some(format!(
        "the file {} changed while it was mapped. If a process outside the run wrote it, the variants may have read \
         it at different moments, which is no attack",
        names.reduce(|first, next| first + " or " + &next)?
    ))
}

/// The built-in profiles that would cure what the evidence shows, for the program or any library that it has loaded.
fn missing_profiles(divergence: &Divergence, maps: Option<&Maps>, rules: &ProgramRules) -> Vec<String> {
    let code = maps.iter().flat_map(|maps| &maps.0).filter(|region| region.is_executable).map(|region| &*region.path);
    let files: Vec<_> = divergence.program.as_deref().map(Path::new).into_iter().chain(code).collect();
    let all = profiles::built_in().iter().map(|built_in| &built_in.profile);
    let is_own_data = matches!(divergence.address, Some(Address::Data | Address::Likely));
    let cures = |ProgramOptions { layout, unchecked_writes, .. }: &ProgramOptions| {
        let is_unchecked = |file| fits_any(unchecked_writes.as_deref().unwrap_or_default(), Path::new(file));
        is_own_data && *layout == Some(Layout::SameData) || divergence.file().is_some_and(is_unchecked)
    };
    let all = all.filter(|it| divergence.destination != Some(Destination::Network) && cures(&it.options));
    let missing = all.filter(|it| !rules.include(&it.options) && files.iter().any(|file| it.is_for(file)));
    let hint = |Profile { name, reason, .. }: &Profile| {
        format!(
            "a known false alarm is that {reason}, and the profile for that is not in force; see `mvx profiles {name}`"
        )
    };
    missing.map(hint).collect()
}

/// What the leader's value is at the difference, if it is an address.
pub fn find_address(divergence: &Divergence, maps: Option<&Maps>) -> Option<Address> {
    let suspects = divergence.suspects.iter().filter(|suspect| **suspect >= LOWEST_SUSPECT);
    match suspects.filter_map(|suspect| maps?.at(*suspect)).find(|region| region.is_accessible) {
        Some(region) if region.inode != 0 && !region.is_deleted => {
            Some(Address::Image(text::name(&region.file_name())))
        }
        Some(_) => Some(Address::Data),
        None => looks_like_address(divergence).then_some(Address::Likely),
    }
}

fn explain_address(address: &Address, divergence: &Divergence, rules: &ProgramRules) -> String {
    let masking = match divergence.destination {
        Some(Destination::Log) if !rules.masks_logs => ", which --mask-addresses logs allows in text",
        Some(Destination::File | Destination::Other) => ", which --mask-addresses allows in text",
        _ => "",
    };
    let cure = match rules.layout {
        _ if matches!(address, Address::Image(_)) => masking,
        Layout::SameData => masking,
        _ if masking.is_empty() => " and needs --layout same-data",
        _ => " and needs --layout same-data, or --mask-addresses if it prints them as text",
    };
    match is_leak_to_peer(divergence) {
        true => format!("{address}. A peer that learns it can aim an exploit"),
        false => format!("{address}. Either the program has leaked it, or it prints addresses by design{cure}"),
    }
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
