//! `mvx syscalls`: the call table for people and for scripts.

use std::collections::BTreeMap;

use mvx_abi::table::kinds::Kind;
use mvx_abi::table::legacy::LEGACY;
use mvx_abi::table::{Handler, TABLE};
use mvx_abi::{Arch, Class, Spec};

const CLASSES: [Class; 5] = [Class::Critical, Class::Output, Class::Input, Class::Local, Class::Refused];
const LONGEST_NOTE: usize = 240;
const INTRODUCTION: &str = "# System calls

`mvx syscalls --markdown` writes this page from the call table. Each call stands under the strictest
[class](architecture.md#classes-and-policies) that it can have. An old call is checked as the modern one in brackets.
A call that is not listed fails with `ENOSYS` and one warning.
";

struct Entry {
    name: &'static str,
    number: u32,
    /// The strictest that any use of the call has.
    class: Class,
    note: String,
}

fn entries() -> Vec<Entry> {
    let calls: Vec<&[Spec]> = TABLE.chunk_by(|left, right| left.name == right.name).collect();
    let entry = |lines: &[Spec]| {
        let class = lines.iter().map(|line| line.class).min_by_key(|class| *class as u8)?;
        Some(Entry { name: lines[0].name, number: lines[0].number.on(Arch::NATIVE)?, class, note: note(lines) })
    };
    let legacy = LEGACY.iter().filter_map(|legacy| {
        let modern = entry(calls.iter().find(|lines| lines[0].number == legacy.modern)?)?;
        let (number, note) = (legacy.number.on(Arch::NATIVE)?, format!("as {}", modern.name));
        Some(Entry { name: legacy.name, number, note, ..modern })
    });
    let mut entries: Vec<_> = calls.iter().filter_map(|lines| entry(lines)).chain(legacy).collect();
    entries.sort_by_key(|entry| entry.name);
    entries
}

fn note(lines: &[Spec]) -> String {
    match lines {
        [Spec { refusal: Some((reason, _)), .. }] => (*reason).into(),
        [Spec { handler: Handler::Absent, .. }] => "fails with ENOSYS, so that libc takes its other way".into(),
        _ if lines.iter().all(|line| line.class == lines[0].class) => String::new(),
        _ => {
            let classes = CLASSES.into_iter().filter_map(|class| {
                let conditions: Vec<_> = lines.iter().filter(|line| line.class == class).map(condition).collect();
                (!conditions.is_empty()).then(|| format!("{}: {}", class.name(), conditions.join(", ")))
            });
            classes.collect::<Vec<_>>().join("; ")
        }
    }
}

fn condition(line: &Spec) -> String {
    let parts = line.arguments.iter().filter_map(|argument| match argument.kind() {
        Kind::Is(constants) | Kind::Operation(constants) | Kind::Has(_, constants) => {
            Some(constants.iter().map(|constant| constant.name()).collect::<Vec<_>>().join(", "))
        }
        Kind::Null => Some(format!("no {}", argument.name)),
        _ => None,
    });
    Some(parts.collect::<Vec<_>>().join(" with ")).filter(|text| !text.is_empty()).unwrap_or("any other".into())
}

pub fn json() -> String {
    let object = |entry: &Entry| {
        let key = if entry.class == Class::Refused { "reason" } else { "note" };
        serde_json::json!({ "name": entry.name, "number": entry.number, "class": entry.class.name(), key: entry.note })
    };
    format!("{:#}\n", entries().iter().map(object).collect::<serde_json::Value>())
}

pub fn table() -> String {
    let row = |Entry { name, number, class, note }: &Entry| {
        format!("{name:<24} {number:>3}  {:<9} {note}", class.name()).trim_end().to_owned() + "\n"
    };
    entries().iter().map(row).collect()
}

/// For each class, a list of its calls, and a table of those with a note.
pub fn markdown() -> String {
    let (entries, mut page) = (entries(), String::from(INTRODUCTION));
    for class in CLASSES {
        let mut groups: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for Entry { name, note, .. } in entries.iter().filter(|entry| entry.class == class) {
            let (note, name) = match note.strip_prefix("as ") {
                Some(modern) => ("", format!("`{name}` (`{modern}`)")),
                None if note.len() > LONGEST_NOTE => ("many forms, which `mvx syscalls` lists", format!("`{name}`")),
                None => (note.as_str(), format!("`{name}`")),
            };
            groups.entry(note).or_default().push(name);
        }
        page += &format!("\n## {}\n", class.name());
        page.extend(groups.remove("").map(|names| format!("\n{}\n", names.join(", "))));
        page.extend((!groups.is_empty()).then_some("\n| calls | note |\n| --- | --- |\n"));
        page.extend(groups.iter().map(|(note, names)| format!("| {} | {note} |\n", names.join(", "))));
    }
    page
}
