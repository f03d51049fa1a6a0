//! Small crates with a known circle, or none, which show that the test finds what it should.

use anyhow::{Result, ensure};

use crate::{graph, source};

pub struct Case {
    pub name: &'static str,
    /// `lib.rs`, then `a.rs` and `b.rs`.
    files: [&'static str; 3],
    circle: Option<&'static str>,
}

const ROOT: &str = "mod a; mod b;";
const USES_B: &str = "use crate::b::B; pub struct A; pub fn f() {}";

const fn circle(name: &'static str, root: &'static str, b: &'static str) -> Case {
    Case { name, files: [root, USES_B, b], circle: Some("a -> b -> a") }
}

const fn none(name: &'static str, root: &'static str, b: &'static str) -> Case {
    Case { circle: None, ..circle(name, root, b) }
}

pub const CASES: &[Case] = &[
    circle("use", ROOT, "use crate::{a::{self, A}};"),
    circle("use_in_a_function", ROOT, "fn g() { use super::a::A; }"),
    circle("inline_path", ROOT, "fn g() -> Vec<super::a::A> {}"),
    circle("from_a_submodule", ROOT, "mod inner { fn g() { super::super::a::f() } }"),
    circle("in_assembly", ROOT, r#"core::arch::global_asm!("call {}", sym crate::a::f);"#),
    circle("in_a_macro_definition", ROOT, "macro_rules! m { () => { use $crate::{a::A}; } }"),
    circle("re_export", "mod a; mod b; pub use a::A as Renamed;", "use crate::Renamed;"),
    circle("glob_re_export", "mod a; mod b; pub use a::*;", "fn g() { crate::f() }"),
    circle("glob_import", "mod a; mod b; use a::A;", "use super::*; struct B(A);"),
    circle("other_architecture", "mod a; cfg_select! { windows => { mod b; } }", "use crate::a::A;"),
    Case {
        name: "three_modules",
        files: ["mod a; mod b; mod c { use crate::a::A; }", USES_B, "use crate::c::C;"],
        circle: Some("a -> b -> c -> a"),
    },
    Case {
        name: "within_a_directory",
        files: [ROOT, "", "mod x { use super::Y; } mod y { pub struct Y(super::x::X); } pub use y::Y;"],
        circle: Some("b::x -> b::y -> b::x"),
    },
    none("one_way", ROOT, "pub struct B;"),
    none("unused_part_of_a_glob", "mod a; mod b; pub use a::*;", "use super::*; fn g(a: u8) -> u8 { a }"),
    none("unit_tests", ROOT, "#[cfg(test)] mod tests { use crate::a::A; }"),
    none("comments_and_strings", ROOT, r#"/** [crate::a::A] */ const S: &str = "crate::a::A";"#),
];

impl Case {
    pub fn run(&self) -> Result<()> {
        let directory = tempfile::tempdir()?;
        for (name, text) in ["lib.rs", "a.rs", "b.rs"].into_iter().zip(self.files) {
            std::fs::write(directory.path().join(name), text)?;
        }
        let circles = graph::circles(&source::read_crate(&directory.path().join("lib.rs"))?);
        let found: Vec<_> = circles.iter().map(|circle| circle.modules.as_str()).collect();
        ensure!(found == self.circle.as_slice(), "found {found:?}, not {:?}", self.circle);
        Ok(())
    }
}
