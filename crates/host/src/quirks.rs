//! Programs and libraries whose calls are known to depend on an address. docs/compatibility.md has the details.

use crate::{Finding, Level};

const SAME_DATA: &str = "use --layout same-data";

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
    cured("libcrypto", "OpenSSL's generator is seeded with an address"),
    cured("libjemalloc", "reads the clock at points drawn from an address"),
    cured("libuv", "sends a pointer through a pipe"),
    open("python", "`id` and default `repr`s are addresses", "a false alarm if one is printed", SAME_DATA),
    open("perl", "a reference prints as an address", "a false alarm if one is printed", SAME_DATA),
    open("ruby", "`rand` and `Tempfile` are seeded with an address", "a false alarm if either is used", SAME_DATA),
    open("gpg", "lock files are named after an address", "a false alarm", SAME_DATA),
    open(
        "lua",
        "`math.random` and the order of `pairs` depend on addresses",
        "a false alarm if output depends on either",
        "use --layout same-data, and sort keys before printing them",
    ),
    open(
        "libgcrypt",
        "draws randomness from the processor",
        "a false alarm when it makes a key",
        "put disable-jent and only-urandom in /etc/gcrypt/random.conf, and intel-rdrand in /etc/gcrypt/hwf.deny",
    ),
    open(
        "memcached",
        "its threads share data outside pthread locks",
        "false alarms with parallel threads",
        "keep --threads serial",
    ),
    open("postgres", "writes code addresses to files", "a false alarm in every layout", "none is known"),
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
