//! How much two builds of a program differ: an exploit that depends on a difference cannot work in both.
//!
//! Functions and structs are matched by name. Where a name stands for several, as a `static` function's may, it counts
//! as different only if none of them agree.

mod program;
mod structs;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use program::Program;

/// What each name stands for in one build.
type Named<T> = BTreeMap<String, BTreeSet<T>>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot read {path:?}: {cause}")]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{0:?} is neither a program nor a shared library")]
    NotLinked(PathBuf),
    #[error(
        "{0:?} is stripped, so its functions have no names: build it with -g and without -s, or install its debug symbols"
    )]
    Stripped(PathBuf),
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    pub format: u32,
    pub builds: [Build; 2],
    /// Functions by their distance from the start of the image.
    pub function_offsets: Share,
    /// Functions by the lowest byte of their address, which a partial overwrite of a pointer relies on.
    pub function_low_bytes: Share,
    /// Structs by their size and the offsets of their members. `None` unless both builds describe their types.
    pub struct_layouts: Option<Share>,
    /// What was left out and why, and what the figures do not show.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Build {
    pub path: String,
    pub arch: String,
    pub position_independent: bool,
    pub functions: usize,
    pub structs: Option<usize>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Share {
    /// The names that both builds have.
    pub compared: usize,
    pub different: usize,
    /// `None` if nothing could be compared.
    pub percent: Option<f64>,
    /// The names that do not differ.
    pub same: Vec<String>,
}

impl Share {
    fn of<T>(builds: [&Named<T>; 2], agree: impl Fn(&T, &T) -> bool) -> Self {
        let common = builds[0].iter().filter_map(|(name, first)| Some((name, first, builds[1].get(name)?)));
        let compared = common.clone().count();
        let same = common.filter(|(_, first, second)| first.iter().any(|a| second.iter().any(|b| agree(a, b))));
        let same: Vec<_> = same.map(|(name, ..)| name.clone()).collect();
        let different = compared - same.len();
        let percent = (compared > 0).then(|| 100.0 * different as f64 / compared as f64);
        Self { compared, different, percent, same }
    }
}

/// Compares two ELF programs or shared libraries, of one architecture or two.
pub fn compare(first: &Path, second: &Path) -> Result<Comparison, Error> {
    let programs = [Program::read(first)?, Program::read(second)?];
    let functions = programs.each_ref().map(|program| &program.functions);
    let function_offsets = Share::of(functions, u64::eq);
    let structs = programs[0].structs.as_ref().ok().zip(programs[1].structs.as_ref().ok());

    let mut notes: Vec<_> = programs.iter().filter_map(|program| program.structs.as_ref().err().cloned()).collect();
    if 2 * function_offsets.compared < functions[0].len().min(functions[1].len()) {
        notes.push("most functions are in only one build, so these may be different programs".into());
    }
    if programs.iter().all(|program| !program.build.position_independent) {
        notes.push("neither build is position-independent, so equal offsets are likely to be equal addresses".into());
    }
    notes.dedup();
    Ok(Comparison {
        format: 1,
        function_offsets,
        // Images are loaded at page boundaries, so an offset's lowest byte is the address's.
        function_low_bytes: Share::of(functions, |a, b| *a as u8 == *b as u8),
        struct_layouts: structs.map(|structs| Share::of(structs.into(), PartialEq::eq)),
        notes,
        builds: programs.map(|program| program.build),
    })
}
