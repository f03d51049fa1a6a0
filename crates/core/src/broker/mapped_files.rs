//! The files that a run has mapped. Each lasts while some process of some variant has it mapped, or has yet to map it.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet, btree_map};
use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;

use mvx_abi::request::FileId;
use mvx_ring::pages::VariantPage;

use super::file_copy::FileCopy;
use super::file_source::Source;
use crate::model::{LogId, VariantId};
use crate::os::shared::Shared;

/// A process of a variant. For a follower on another host, `LINK` stands for all its processes.
pub type Holder = (LogId, VariantId);
pub const LINK: LogId = 0;

#[derive(Default)]
pub struct MappedFile {
    /// `None` on a follower's host, and for a System V segment.
    pub source: Option<Source>,
    pub copies: BTreeMap<VariantId, FileCopy>,
    pub is_written: bool,
    pub is_copied: bool,
    /// On a follower's host, how many mappings the leader's has announced.
    pub announced: u64,
    holds: u64,
}

impl MappedFile {
    pub fn copy(&mut self, variant: VariantId) -> io::Result<&mut FileCopy> {
        Ok(match self.copies.entry(variant) {
            btree_map::Entry::Occupied(copy) => copy.into_mut(),
            btree_map::Entry::Vacant(place) => {
                place.insert(FileCopy::new(self.source.is_none() && self.announced == 0)?)
            }
        })
    }
}

#[derive(Default)]
struct Holds {
    mapped: HashSet<FileId>,
    /// How many times its leader has mapped each file, and it has not yet.
    expected: HashMap<FileId, u64>,
}

#[derive(Default)]
pub struct MappedFiles {
    files: HashMap<FileId, MappedFile>,
    holders: HashMap<Holder, Holds>,
    /// Of the variants that may lead.
    pub pages: Vec<Rc<Shared<VariantPage>>>,
    /// On a follower's host, the files that have ended, each with its `announced`.
    pub ended: Vec<(FileId, u64)>,
}

impl MappedFiles {
    pub fn get(&mut self, id: FileId) -> Option<&mut MappedFile> {
        self.files.get_mut(&id)
    }

    fn hold(&mut self, id: FileId) -> &mut MappedFile {
        let file = self.files.entry(id).or_insert_with(|| {
            for page in &self.pages {
                page.mapped_files.mapped.set(id.inode(), true);
                page.mapped_files.has_any.store(1, SeqCst);
            }
            MappedFile::default()
        });
        file.holds += 1;
        file
    }

    fn release(&mut self, id: FileId, count: u64) {
        let Entry::Occupied(mut entry) = self.files.entry(id) else { return };
        entry.get_mut().holds -= count;
        if entry.get().holds == 0 {
            let MappedFile { is_copied, announced, .. } = entry.remove();
            for page in &self.pages {
                page.mapped_files.mapped.set(id.inode(), false);
                is_copied.then(|| page.mapped_files.copied.set(id.inode(), false));
            }
            self.ended.extend((announced > 0).then_some((id, announced)));
        }
    }

    pub fn set_copied(&mut self, id: FileId) {
        if self.get(id).is_some_and(|file| !std::mem::replace(&mut file.is_copied, true)) {
            self.pages.iter().for_each(|page| page.mapped_files.copied.set(id.inode(), true));
        }
    }

    pub fn map(&mut self, holder: Holder, id: FileId) {
        if self.holders.entry(holder).or_default().mapped.insert(id) {
            self.hold(id);
        }
    }

    /// Whether the process has the file mapped, or its leader has.
    pub fn is_for(&self, holder: Holder, id: FileId) -> bool {
        self.holders.get(&holder).is_some_and(|holds| holds.mapped.contains(&id) || holds.expected.contains_key(&id))
    }

    pub fn unmap(&mut self, holder: Holder, id: FileId) {
        if self.holders.get_mut(&holder).is_some_and(|holds| holds.mapped.remove(&id)) {
            self.release(id, 1);
        }
    }

    /// The holder's leader has mapped the file.
    pub fn expect(&mut self, holder: Holder, id: FileId) -> &mut MappedFile {
        *self.holders.entry(holder).or_default().expected.entry(id).or_default() += 1;
        self.hold(id)
    }

    /// The holder has come to so many of those mappings.
    pub fn fulfil(&mut self, holder: Holder, id: FileId, count: u64) {
        let Some(Entry::Occupied(mut left)) = self.holders.get_mut(&holder).map(|it| it.expected.entry(id)) else {
            return;
        };
        let count = count.min(*left.get());
        *left.get_mut() -= count;
        if *left.get() == 0 {
            left.remove();
        }
        self.release(id, count);
    }

    /// At a fork.
    pub fn inherit(&mut self, parent: Holder, child: Holder) {
        let mapped = self.holders.get(&parent).map(|holds| holds.mapped.clone());
        mapped.into_iter().flatten().for_each(|id| self.map(child, id));
    }

    /// At an exec.
    pub fn unmap_all(&mut self, holder: Holder) {
        let mapped = self.holders.get_mut(&holder).map(|holds| std::mem::take(&mut holds.mapped));
        mapped.into_iter().flatten().for_each(|id| self.release(id, 1));
    }

    pub fn forget(&mut self, holder: Holder) {
        self.unmap_all(holder);
        self.holders
            .remove(&holder)
            .into_iter()
            .flat_map(|holds| holds.expected)
            .for_each(|(id, count)| self.release(id, count));
    }

    /// Those of a process that have been written since they were first mapped.
    pub fn changed_paths(&self, holder: Holder) -> impl Iterator<Item = PathBuf> {
        let mapped = self.holders.get(&holder).into_iter().flat_map(|holds| &holds.mapped);
        mapped.filter_map(|id| self.files.get(id)?.source.as_ref()?.changed_path())
    }
}
