//! `mvx trial`: counts the differences of a run by their kind, and works out which options would cure them.
//!
//! Beside the followers that the options ask for runs a control follower, whose data has the leader's addresses. What
//! differs in the others but never in that one is cured by `same-data`.

pub mod config;
mod cure;

use std::collections::BTreeMap;

use crate::model::report::{Destination, Difference, Divergence, DivergenceKind, Findings};
use crate::model::{Profile, VariantId};
use cure::Cure;

const MAX_KINDS: usize = 256;

/// One follower's finding of a difference.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub by: VariantId,
    /// The control follower checks this process too, and is not the one that has found it.
    pub spares_control: bool,
}

/// What differences have in common that count as one.
#[derive(PartialEq)]
struct Key {
    program: Option<String>,
    kind: DivergenceKind,
    call: Option<String>,
    argument: Option<String>,
    destination: Option<Destination>,
    files: Option<String>,
    is_in_text: bool,
}

struct Entry {
    key: Key,
    example: Divergence,
    counts: BTreeMap<VariantId, u64>,
    spares_control: bool,
}

pub struct Tally {
    entries: Vec<Entry>,
    unlisted: u64,
    /// The user's, which the suggestions add to.
    sections: Vec<Profile>,
}

impl Key {
    fn of(divergence: &Divergence) -> Self {
        let Divergence { program, kind, syscall, argument, destination, .. } = divergence.clone();
        let (files, is_in_text) = (divergence.file().map(cure::pattern_for), divergence.is_in_text());
        // Bytes from a random generator look like text now and then.
        let is_in_text = is_in_text && destination == Some(Destination::Log);
        Self { program, kind, call: syscall, argument, destination, files, is_in_text }
    }
}

impl Entry {
    fn judge(&self) -> (String, Option<Cure>) {
        cure::judge(&self.example, self.spares_control)
    }
}

impl Tally {
    pub fn new(sections: &[Profile]) -> Self {
        Self { entries: Vec::new(), unlisted: 0, sections: sections.to_vec() }
    }

    /// The first of a kind needs one, and so does the first that `same-data` would leave.
    pub fn wants_diagnosis(&self, located: &Divergence, seen: Sighting) -> bool {
        let key = Key::of(located);
        match self.entries.iter().find(|entry| entry.key == key) {
            Some(entry) => entry.spares_control && !seen.spares_control,
            None => self.entries.len() < MAX_KINDS,
        }
    }

    /// Returns whether it is the first of its kind.
    pub fn add(&mut self, located: &Divergence, explained: Option<Divergence>, seen: Sighting) -> bool {
        let (key, Sighting { by, spares_control }) = (Key::of(located), seen);
        match (self.entries.iter_mut().find(|entry| entry.key == key), explained) {
            (Some(entry), explained) => {
                *entry.counts.entry(by).or_default() += 1;
                entry.spares_control &= spares_control;
                explained.into_iter().for_each(|example| entry.example = example);
            }
            (None, Some(example)) => {
                self.entries.push(Entry { key, example, counts: [(by, 1)].into(), spares_control });
                return true;
            }
            (None, None) => self.unlisted += 1,
        }
        false
    }

    pub fn list(&self, findings: &mut Findings) {
        let difference = |entry: &Entry| {
            let (Divergence { program, summary, destination, output, .. }, (cause, cure)) =
                (entry.example.clone(), entry.judge());
            let (count, target) = (entry.counts.values().copied().max().unwrap_or(0), output.and_then(|it| it.target));
            Difference { count, program, summary, destination, target, cause, cure: cure.as_ref().map(Cure::line) }
        };
        (findings.differences, findings.unlisted) = (self.entries.iter().map(difference).collect(), self.unlisted);
    }

    pub fn config(&self) -> String {
        let cures = self.entries.iter().filter_map(|entry| entry.key.program.as_deref().zip(entry.judge().1));
        config::text(&self.sections, cures)
    }
}
