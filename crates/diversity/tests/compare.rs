//! Compares builds of `sample.c` by several compilers.

use std::path::{Path, PathBuf};
use std::process::Command;

use mvx_diversity::{Comparison, compare};
use tempfile::TempDir;

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sample.c");
const STRUCTS: [&str; 8] = ["anonymous", "bits", "bytes", "flags", "outer", "pointers", "swapped", "wide"];

struct Builds(TempDir);

impl Builds {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn run(&self, line: &str) {
        let words: Vec<_> = line.split(' ').map(|word| if word == "SOURCE" { SOURCE } else { word }).collect();
        assert!(
            Command::new(words[0]).args(&words[1..]).current_dir(&self.0).status().expect(line).success(),
            "{line}"
        );
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn build(&self, name: &str, compiler: &str) -> PathBuf {
        self.run(&format!("{compiler} -nostdlib SOURCE -o {name}"));
        self.path(name)
    }

    fn compare(&self, first: &str, second: &str) -> Comparison {
        compare(&self.build("first", first), &self.build("second", second)).unwrap()
    }
}

fn different_structs(comparison: &Comparison) -> Vec<&'static str> {
    let share = comparison.struct_layouts.as_ref().expect("no structs");
    assert_eq!(share.compared, STRUCTS.len(), "{share:?}");
    STRUCTS.into_iter().filter(|name| !share.same.iter().any(|same| same == name)).collect()
}

fn refusal(path: &Path) -> String {
    compare(path, path).unwrap_err().to_string()
}

#[test]
fn a_shift_by_256_keeps_the_lowest_byte() {
    for (shift, offsets, low_bytes) in [(0, 0, 0), (256, 1, 0), (16, 1, 1)] {
        let comparison = Builds::new().compare("gcc", &format!("gcc -DSHIFT={shift}"));
        assert_eq!(comparison.function_offsets.compared, 2);
        assert_eq!(
            (comparison.function_offsets.different, comparison.function_low_bytes.different),
            (offsets, low_bytes)
        );
    }
}

#[test]
fn offsets_count_from_the_start_of_the_image() {
    let comparison = Builds::new().compare("gcc -no-pie", "gcc -no-pie -Wl,-Ttext-segment=0x800000");
    assert_eq!(comparison.function_offsets.different, 0);
    assert!(comparison.to_string().contains("neither build is position-independent"));
}

#[test]
fn the_way_of_describing_a_layout_is_no_difference() {
    let others = ["clang -g", "gcc -gdwarf-2", "gcc -gdwarf-4 -fdebug-types-section", "gcc -g -fdebug-types-section"];
    for other in others.into_iter().chain(["gcc -g -gz", "gcc -g -Wl,--compress-debug-sections=zstd"]) {
        assert_eq!(different_structs(&Builds::new().compare("gcc -g", other)), [""; 0], "{other}");
    }
}

#[test]
fn members_that_move_within_the_same_size_are_a_difference() {
    assert_eq!(different_structs(&Builds::new().compare("gcc -g", "clang -g -DSWAP")), ["flags", "swapped"]);
}

#[test]
fn architectures_differ_where_their_types_do() {
    let cases: [(_, _, &[&str]); 3] = [
        ("aarch64-linux-gnu", "aarch64", &[]),
        ("arm-linux-gnueabihf", "arm", &["anonymous", "pointers"]),
        ("i686-linux-gnu", "i386", &["anonymous", "pointers", "wide"]),
    ];
    for (triplet, arch, different) in cases {
        let comparison = Builds::new().compare("x86_64-linux-gnu-gcc -g", &format!("{triplet}-gcc -g"));
        assert_eq!(comparison.builds.each_ref().map(|build| &*build.arch), ["x86_64", arch]);
        assert_eq!(different_structs(&comparison), different, "{arch}");
    }
}

#[test]
fn a_separate_debug_file_is_used_only_if_it_fits() {
    let builds = Builds::new();
    let whole = builds.build("whole", "gcc -g");
    builds.run("objcopy --only-keep-debug --compress-debug-sections whole part.debug");
    builds.run("objcopy --strip-all --add-gnu-debuglink=part.debug whole part");
    let comparison = compare(&whole, &builds.path("part")).unwrap();
    assert_eq!((comparison.function_offsets.same.len(), different_structs(&comparison).len()), (2, 0));

    builds.build("part.debug", "gcc -g -DSWAP");
    assert!(refusal(&builds.path("part")).contains("is stripped"));
}

#[test]
fn without_debug_information_only_functions_are_compared() {
    let comparison = Builds::new().compare("gcc -g", "gcc");
    assert!(comparison.struct_layouts.is_none() && comparison.function_offsets.compared == 2);
    assert!(comparison.to_string().contains("second\" has no debug information"), "{comparison}");
}

#[test]
fn bad_files_get_their_reason() {
    let builds = Builds::new();
    builds.run("mkfifo pipe");
    std::fs::write(builds.path("cut"), &std::fs::read(builds.build("whole", "gcc")).unwrap()[..100]).unwrap();
    let cases = [
        (builds.build("stripped", "gcc -s"), "is stripped"),
        (builds.build("object", "gcc -c"), "neither a program nor a shared library"),
        (SOURCE.into(), "not an ELF file"),
        (builds.path("cut"), "damaged ELF file"),
        (builds.path("pipe"), "not a regular file"),
        (builds.path("missing\x1b"), "missing\\u{1b}\": No such file"),
    ];
    for (path, reason) in cases {
        assert!(refusal(&path).contains(reason), "{}", refusal(&path));
    }
}

#[test]
fn no_damage_causes_a_panic() {
    let builds = Builds::new();
    let whole = builds.build("whole", "gcc -g -Wl,-z,noseparate-code,-z,norelro");
    let (bytes, damaged) = (std::fs::read(&whole).unwrap(), builds.path("damaged"));
    let outcomes = (0..bytes.len()).step_by(3).map(|at| {
        let mut bytes = bytes.clone();
        bytes[at] = !bytes[at];
        std::fs::write(&damaged, bytes).unwrap();
        compare(&damaged, &whole).is_ok()
    });
    assert_eq!(outcomes.collect::<std::collections::HashSet<_>>().len(), 2, "some damage matters, and some does not");
}
