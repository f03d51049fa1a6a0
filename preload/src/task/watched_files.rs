//! The mappings of which a follower has a copy, and that the leader watches for changes by outsiders.

use mvx_abi::request::FileId;
use mvx_state::file_mappings::FileMapping;

use crate::prelude::*;
use crate::sys::Lock;

/// A static, as the address space is.
pub static WATCHED: Lock<Watched> = Lock::new(Watched { all: Vec::new(), count: 0 });
/// Set in every variant at the first such mapping, and at the first into which the run may store.
pub static HAS_ANY: AtomicBool = AtomicBool::new(false);
pub static HAS_WRITTEN: AtomicBool = AtomicBool::new(false);

pub struct Watched {
    /// The smallest first.
    pub all: Vec<Watch>,
    /// How many there have been.
    pub count: u32,
}

pub struct Watch {
    /// The same in every variant.
    pub serial: u32,
    pub file: FileMapping,
    /// In the leader, what a small mapping held at the last look.
    pub seen: Vec<u8>,
    /// In the leader, the `file_version` of a lazy one at the last look.
    pub version: u32,
    /// In a follower: a process outside the run is known to write it.
    pub has_outsider: bool,
}

/// The run itself has changed the file.
pub fn set_version(id: FileId, version: u32) {
    WATCHED.lock().all.iter_mut().filter(|watch| watch.file.id == id).for_each(|watch| watch.version = version);
}
