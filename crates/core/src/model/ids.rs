//! The ids of logs and variants, and which variant has which role.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Each process has a log, and so has each thread under `--threads parallel`.
pub type LogId = u32;
pub const FIRST_LOG: LogId = 1;

/// A variant's index in the report. It never changes, whichever role the variant has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VariantId(pub usize);

/// How messages call the variant with this number.
pub fn variant_name(number: usize) -> String {
    if number == 0 { "the leader".into() } else { format!("follower {number}") }
}

struct Entry {
    id: VariantId,
    is_local: bool,
    is_dropped: bool,
}

/// The variants that a core knows of, by role number: 0 is the leader's.
///
/// A variant's number is its id until a hand-over. Only the shims and the text of a divergence use the numbers.
pub struct Roster(BTreeMap<usize, Entry>);

impl Roster {
    /// Takes each variant, and whether this core runs it.
    pub fn new(variants: impl IntoIterator<Item = (VariantId, bool)>) -> Self {
        Self(variants.into_iter().map(|(id, is_local)| (id.0, Entry { id, is_local, is_dropped: false })).collect())
    }

    /// In the order of their numbers, dropped ones included.
    pub fn all(&self) -> impl Iterator<Item = VariantId> {
        self.0.values().map(|entry| entry.id)
    }

    /// A peer knows only its own follower, and takes variant 0 for the leader.
    pub fn leader(&self) -> VariantId {
        self.with_number(0).unwrap_or_default()
    }

    /// Those that have not been dropped.
    pub fn followers(&self) -> impl Iterator<Item = VariantId> {
        self.0.range(1..).filter(|(_, entry)| !entry.is_dropped).map(|(_, entry)| entry.id)
    }

    pub fn local_followers(&self) -> impl Iterator<Item = VariantId> {
        self.followers().filter(|id| self.is_local(*id))
    }

    pub fn with_number(&self, number: usize) -> Option<VariantId> {
        self.0.get(&number).map(|entry| entry.id)
    }

    pub fn number(&self, id: VariantId) -> usize {
        self.0.iter().find(|(_, entry)| entry.id == id).map_or(id.0, |(number, _)| *number)
    }

    pub fn is_local(&self, id: VariantId) -> bool {
        self.0.values().any(|entry| entry.id == id && entry.is_local)
    }

    pub fn is_dropped(&self, id: VariantId) -> bool {
        self.0.values().any(|entry| entry.id == id && entry.is_dropped)
    }

    pub fn set_dropped(&mut self, id: VariantId) {
        self.0.values_mut().for_each(|entry| entry.is_dropped |= entry.id == id);
    }

    /// Swaps the numbers of the leader and of `successor`, which are both local.
    pub fn promote(&mut self, successor: VariantId) {
        for (number, id) in [(self.number(successor), self.leader()), (0, successor)] {
            self.0.entry(number).and_modify(|entry| entry.id = id);
        }
    }
}
