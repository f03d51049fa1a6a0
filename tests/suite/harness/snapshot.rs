//! Describes the files under a directory, so that two runs' effects can be compared.

use anyhow::{Result, bail};
use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Type, permissions, owner and contents of each file. Times are left out: they differ between runs.
pub struct Snapshot(BTreeMap<PathBuf, String>);

impl Snapshot {
    pub(super) fn of(root: &Path) -> Result<Self> {
        let mut files = BTreeMap::new();
        let mut pending = vec![root.to_owned()];
        while let Some(path) = pending.pop() {
            let metadata = path.symlink_metadata()?;
            let mut description = format!("mode {:o}, owner {}:{}", metadata.mode(), metadata.uid(), metadata.gid());
            if metadata.is_dir() {
                for entry in path.read_dir()? {
                    pending.push(entry?.path());
                }
            } else if metadata.is_symlink() {
                description += &format!(", to {}", path.read_link()?.display());
            } else if metadata.is_file() {
                let mut hasher = DefaultHasher::new();
                hasher.write(&fs::read(&path)?);
                description +=
                    &format!(", {} links, {} bytes, {:x}", metadata.nlink(), metadata.len(), hasher.finish());
            }
            files.insert(path.strip_prefix(root)?.to_owned(), description);
        }
        Ok(Self(files))
    }

    /// Fails with the first file that is not as in `expected`.
    pub fn expect(&self, expected: &Self) -> Result<()> {
        match self.0.keys().chain(expected.0.keys()).find(|path| self.0.get(*path) != expected.0.get(*path)) {
            Some(path) => bail!("file {path:?}: expected {:?}, found {:?}", expected.0.get(path), self.0.get(path)),
            None => Ok(()),
        }
    }
}
