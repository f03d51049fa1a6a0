//! `mvx syscalls`: the call table for people and for scripts.

use mvx_abi::table::kinds::Kind;
use mvx_abi::table::legacy::LEGACY;
use mvx_abi::table::{Handler, TABLE};
use mvx_abi::{Arch, Class, Spec};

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
            let classes = [Class::Critical, Class::Output, Class::Input, Class::Local, Class::Refused]
                .into_iter()
                .filter_map(|class| {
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

pub fn table(markdown: bool) -> String {
    let row = |Entry { name, number, class, note }: &Entry| match markdown {
        true => format!("| `{name}` | {number} | {} | {note} |\n", class.name()),
        false => format!("{name:<24} {number:>3}  {:<9} {note}", class.name()).trim_end().to_owned() + "\n",
    };
    let heading = "# System calls\n\n`mvx syscalls --markdown` writes this page from the call table. [Architecture](architecture.md#classes-and-policies) \
        explains the classes.\nWhere the class depends on the arguments, the strictest is given first. A call that is not listed fails with `ENOSYS` and one \
        warning.\n\n| call | number | class | note |\n| --- | --- | --- | --- |\n";
    [if markdown { heading } else { "" }.to_owned()].into_iter().chain(entries().iter().map(row)).collect()
}
