//! The rules that the call table must keep, and that its macro cannot enforce.

use std::collections::HashSet;

use mvx_abi::arch::{Names, Number, Struct};
use mvx_abi::canonical::translate_result;
use mvx_abi::generated::constants::{ERRORS, O_DIRECTORY, OPEN_FLAGS};
use mvx_abi::generated::numbers;
use mvx_abi::table::TABLE;
use mvx_abi::table::kinds::{Element, Kind};
use mvx_abi::table::legacy::LEGACY;
use mvx_abi::{Arch, Class};

fn kinds() -> impl Iterator<Item = (&'static str, Kind)> {
    TABLE.iter().flat_map(|spec| spec.arguments.iter().map(|argument| (spec.name, argument.kind)))
}

fn pairs() -> impl Iterator<Item = (Arch, Arch)> {
    Arch::ALL.into_iter().flat_map(|from| Arch::ALL.map(|to| (from, to)))
}

#[test]
fn every_x86_64_call_is_described() {
    let described: HashSet<_> = TABLE.iter().map(|spec| spec.name).chain(LEGACY.iter().map(|it| it.name)).collect();
    let calls = numbers::ALL.iter().filter(|(_, number)| number.on(Arch::X86_64).is_some());
    assert!(calls.clone().count() > 300);
    let missing: Vec<_> = calls.map(|(name, _)| *name).filter(|name| !described.contains(name)).collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn a_leader_of_any_architecture_can_make_every_call() {
    let can_lead = |arch: &Arch| arch.word() == 8;
    for spec in
        TABLE.iter().filter(|spec| spec.number != Number::NONE && !matches!(spec.class, Class::Local | Class::Refused))
    {
        let is_everywhere = Arch::ALL.iter().filter(|arch| can_lead(arch)).all(|arch| spec.number.on(*arch).is_some());
        // No libc has made this one for years.
        assert!(is_everywhere || spec.name == "getdents", "{}", spec.name);
    }
}

#[test]
fn lines_of_one_name_are_adjacent_and_only_the_last_fits_anything() {
    let mut seen = HashSet::new();
    for lines in TABLE.chunk_by(|left, right| left.name == right.name) {
        let (last, earlier) = lines.split_last().unwrap();
        assert!(seen.insert(last.name), "{} is described in two places", last.name);
        assert_eq!(last.selectors, 0, "{} can fall through to the next call", last.name);
        assert!(earlier.iter().all(|line| line.selectors != 0), "{} has a line that is never reached", last.name);
    }
}

#[test]
fn a_refused_call_has_a_reason() {
    for spec in TABLE.iter().filter(|spec| spec.class == Class::Refused) {
        assert!(spec.refusal.is_some_and(|(reason, error)| !reason.is_empty() && error > 0), "{}", spec.name);
    }
}

fn structs(kind: Kind) -> Vec<&'static Struct> {
    let shapes = match kind {
        Kind::InThrough(layout, _) | Kind::OutThrough(layout) => return vec![layout],
        Kind::In(shape) | Kind::Out(shape) | Kind::Remainder(shape) => vec![shape],
        Kind::Update(read, written) => vec![read, written],
        _ => vec![],
    };
    shapes.iter().filter_map(|shape| if let Element::Fields(it) = shape.element { Some(it) } else { None }).collect()
}

#[test]
fn every_struct_fits_the_buffers_of_the_encoder() {
    // The sizes of `batch` and `native` in canonical/fields.rs.
    const WORDS: usize = 64;
    const BYTES: usize = 256;
    for (name, layout) in kinds().flat_map(|(name, kind)| structs(kind).into_iter().map(move |it| (name, it))) {
        assert!((1..=WORDS).contains(&layout.words()), "{name}");
        for arch in Arch::ALL {
            assert!((1..=BYTES).contains(&layout.size(arch)), "{name}");
            for field in layout.fields {
                assert!(field.offset(arch) + field.size(arch) <= layout.size(arch), "{name}: {}", field.name);
                assert!(field.size(arch) <= 8 * field.words(), "{name}: {}", field.name);
            }
        }
    }
}

#[test]
fn flags_round_trip_between_architectures() {
    let sets = kinds().filter_map(|(name, kind)| match kind {
        Kind::Flags(names) | Kind::Has(names, _) => Some((name, names)),
        _ => None,
    });
    for ((name, names), (from, to)) in sets.flat_map(|set| pairs().map(move |pair| (set, pair))) {
        for flag in names.constants {
            assert_eq!(names.translate_flags(flag.on(from), from, to), flag.on(to), "{name}: {}", flag.name);
        }
        for value in (0..32).flat_map(|high| (0..=high).map(move |low| 1 << high | 1 << low)) {
            assert_eq!(names.translate_flags(names.translate_flags(value, from, to), to, from), value, "{name}");
        }
    }
    let directory = O_DIRECTORY.canonical();
    assert_ne!(OPEN_FLAGS.translate_flags(directory, Arch::X86_64, Arch::Aarch64), directory);
}

#[test]
fn names_and_errors_translate_by_name() {
    let sets: Vec<&Names> =
        kinds().filter_map(|(_, kind)| if let Kind::Named(names) = kind { Some(names) } else { None }).collect();
    for (from, to) in pairs() {
        for (names, constant) in sets.iter().flat_map(|names| names.constants.iter().map(move |it| (names, it))) {
            assert_eq!(names.translate(constant.on(from), from, to), constant.on(to), "{}", constant.name);
        }
        for error in ERRORS.constants {
            assert_eq!(translate_result(-error.on(from), from, to), -error.on(to), "{}", error.name);
        }
    }
}
