//! Programs and libraries whose calls are known to depend on an address. docs/compatibility.md has the details.

use crate::{Finding, Level};

struct Quirk {
    /// The file's name, up to its version.
    stem: &'static str,
    cause: &'static str,
    /// `None` if the shim cures it.
    advice: Option<(&'static str, &'static str)>,
}

const fn cured(stem: &'static str, cause: &'static str) -> Quirk {
    Quirk { stem, cause, advice: None }
}

const fn open(stem: &'static str, cause: &'static str, effect: &'static str, fix: &'static str) -> Quirk {
    Quirk { stem, cause, advice: Some((effect, fix)) }
}

const QUIRKS: &[Quirk] = &[
    cured("bash", "$RANDOM is seeded with an address"),
    cured("haproxy", "its generator is seeded with addresses"),
    cured("libcrypto", "OpenSSL's generator is seeded with an address"),
    cured("libjemalloc", "reads the clock at points drawn from an address"),
    cured("libgomp", "its threads count their spins before they sleep"),
    cured("lua", "the order of `pairs` is seeded with an address"),
    cured("liblua", "the order of `pairs` is seeded with an address"),
    open(
        "perl",
        "a reference prints as an address",
        "a false alarm if one is printed outside a log",
        "use --mask-addresses, or --layout same-data",
    ),
    open(
        "memcached",
        "its threads share data outside pthread locks",
        "false alarms with parallel threads",
        "keep --threads serial",
    ),
];

/// The quirks of files with these names.
pub fn find<'a>(names: impl Iterator<Item = &'a str>) -> impl Iterator<Item = Finding> {
    let stems: Vec<_> =
        names.filter_map(|name| name.split(|next: char| next == '.' || next.is_ascii_digit()).next()).collect();
    QUIRKS.iter().filter(move |quirk| stems.contains(&quirk.stem)).map(|Quirk { stem, cause, advice }| {
        let name = format!("quirk of {stem}");
        match advice {
            Some((effect, fix)) => Finding::ok(name, *cause).lacking(Level::Note, effect, fix),
            None => Finding::ok(name, format!("{cause}; mvx cures that")),
        }
    })
}
