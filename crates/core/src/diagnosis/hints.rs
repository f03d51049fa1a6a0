//! Guesses at the cause of a divergence. A hint never changes the verdict: an attack can look like any false alarm.

use std::path::Path;

use super::maps::Maps;
use crate::model::Layout;
use crate::model::report::{Divergence, DivergenceKind, Variant};
use crate::stream::text;

/// By the start of the program's file name. docs/compatibility.md has the details.
const KNOWN_PROGRAMS: &[(&str, &str)] = &[
    ("postgres", "PostgreSQL writes addresses and uninitialised bytes, and diverges in every layout"),
    ("ruby", "Ruby seeds rand and Tempfile from an address, which needs --layout same-data"),
    ("lua", "Lua seeds math.random and the order of pairs from addresses; --layout same-data cures only the first"),
    ("gpg", "gpg puts an address in its lock files' names, which needs --layout same-data"),
];

const LIBGCRYPT: &str = "libgcrypt takes randomness from rdrand and rdtsc, unless /etc/gcrypt/random.conf says \
                         disable-jent and only-urandom, and /etc/gcrypt/hwf.deny says intel-rdrand";

/// No pointer of a 64-bit leader is lower, but for one into a program that is not position-independent.
const LOWEST_SUSPECT: u64 = 1 << 32;

/// `maps` are the leader's, if they could be read.
pub fn all(divergence: &Divergence, maps: Option<&Maps>, variants: &[Variant], layout: Layout) -> Vec<String> {
    if divergence.kind == DivergenceKind::Timeout {
        let slow = "a variant that is only slow, or starved of CPU, needs a longer --timeout";
        return divergence.hint.is_none().then(|| slow.into()).into_iter().collect();
    }
    let program = divergence.program.as_deref().and_then(|path| Path::new(path).file_name()?.to_str());
    let known = KNOWN_PROGRAMS.iter().find(|(name, _)| program.is_some_and(|program| program.starts_with(name)));
    let has_libgcrypt = maps.is_some_and(|maps| maps.0.iter().any(|at| at.file_name().starts_with("libgcrypt.")));
    let address = address(divergence, maps, layout);
    let may_be_random = has_libgcrypt && address.is_none() && divergence.offset.is_some();
    let known = known.map(|(_, cause)| *cause).filter(|_| divergence.kind != DivergenceKind::Crash);
    let false_alarms = known.into_iter().chain(may_be_random.then_some(LIBGCRYPT));
    let false_alarms = false_alarms.map(|cause| format!("a known false alarm is that {cause}"));
    address.into_iter().chain(false_alarms).chain(architectures(divergence, variants)).collect()
}

fn address(divergence: &Divergence, maps: Option<&Maps>, layout: Layout) -> Option<String> {
    let suspects = divergence.suspects.iter().filter(|suspect| **suspect >= LOWEST_SUSPECT);
    let region = suspects.filter_map(|suspect| maps?.at(*suspect)).find(|region| region.is_accessible);
    let what = match region {
        Some(region) if region.inode != 0 && !region.is_deleted => {
            return Some(format!(
                "the leader's value is an address in {}. Either the program has leaked it, or it prints such \
                 addresses by design, which no layout cures",
                text::name(&region.file_name())
            ));
        }
        Some(_) => "the leader's value is the address of its own data",
        None if looks_like_address(divergence) => "this looks like an address",
        None => return None,
    };
    let cure = if layout == Layout::SameData { "" } else { " and needs --layout same-data" };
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
