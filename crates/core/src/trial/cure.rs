//! From the evidence of one kind of difference to its cause, and to the option that gives up least.

use glob::Pattern;

use crate::model::report::{Address, Destination, Divergence, DivergenceKind};

pub enum Cure {
    /// `logs`, `stdout` or a pattern.
    Mask(String),
    SameData,
    Unchecked(String),
}

impl Cure {
    pub fn line(&self) -> String {
        match self {
            Self::Mask(value) => format!("mask-addresses = [{}]", toml::Value::from(value.as_str())),
            Self::SameData => r#"layout = "same-data""#.into(),
            Self::Unchecked(files) => format!("unchecked-writes = [{}]", toml::Value::from(files.as_str())),
        }
    }
}

/// `spares_control` says that the control follower has agreed each time.
pub fn judge(example: &Divergence, spares_control: bool) -> (String, Option<Cure>) {
    let (address, files) = (example.address.as_ref(), example.file().map(pattern_for));
    let mask = match example.destination {
        _ if !example.is_in_text() => None,
        Some(Destination::Log) => Some("logs".into()),
        Some(Destination::File | Destination::Other) if example.written == Some(1) => Some("stdout".into()),
        Some(Destination::File) => files.clone(),
        _ => None,
    };
    let cause = |otherwise: &str| address.map_or(otherwise.into(), Address::to_string);
    match (address, mask, files.filter(|_| example.offset.is_some() && !example.is_in_text())) {
        (Some(address), ..) if example.destination == Some(Destination::Network) => {
            (format!("{address}, and has leaked to a peer"), None)
        }
        _ if example.kind == DivergenceKind::Crash => {
            ("one variant has crashed or died alone, as at a memory error or a forged pointer".into(), None)
        }
        (Some(address), Some(mask), _) => (format!("{address}, as text"), Some(Cure::Mask(mask))),
        _ if spares_control && !matches!(address, Some(Address::Image(_))) => {
            (cause("it depends on where data lies: a variant with the leader's addresses agreed"), Some(Cure::SameData))
        }
        (.., Some(files)) => (
            cause("binary data differs even where data has equal addresses, as padding or a pointer to code does"),
            Some(Cure::Unchecked(files)),
        ),
        _ => (cause("the evidence shows none; equal data addresses do not remove it"), None),
    }
}

/// Puts a wildcard for each word that looks like a serial number.
fn without_numbers(name: &str) -> String {
    let is_number =
        |word: &str| word.chars().all(|it| it.is_ascii_hexdigit()) && word.contains(|it: char| it.is_ascii_digit());
    let pieces = name.split_inclusive(|it: char| !it.is_ascii_alphanumeric()).map(|piece| {
        let word = piece.trim_end_matches(|it: char| !it.is_ascii_alphanumeric());
        if is_number(word) { format!("*{}", Pattern::escape(&piece[word.len()..])) } else { Pattern::escape(piece) }
    });
    pieces.collect()
}

/// Fits the file, and those that the next run will write in its place.
pub fn pattern_for(file: &str) -> String {
    let mut names = file.rsplit('/').filter(|name| !name.is_empty()).map(without_numbers);
    let mut pattern = names.next().unwrap_or_default();
    if !pattern.contains('*') {
        return Pattern::escape(file);
    }
    // As many directories as it takes to name something.
    while let Some(directory) = names.next().filter(|_| !pattern.contains(char::is_alphabetic)) {
        pattern = format!("{directory}/{pattern}");
    }
    match pattern.contains('/') {
        _ if !pattern.contains(char::is_alphabetic) => Pattern::escape(file),
        true => format!("*/{pattern}"),
        false => pattern,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_pattern_leaves_out_only_serial_numbers() {
        for (file, pattern) in [
            ("/data/15/pg_wal/00000001000000000000000A", "*/pg_wal/*"),
            ("/data/base/5/pg_internal.init.4711", "pg_internal.init.*"),
            ("/data/base/5/16384", "*/base/*/*"),
            ("/tmp/a[1]/cafe.db", "/tmp/a[[]1[]]/cafe.db"),
            ("/1/2", "/1/2"),
        ] {
            assert_eq!(super::pattern_for(file), pattern);
            assert!(crate::model::fits_any(&[pattern.into()], file.as_ref()), "{file}");
        }
    }
}
