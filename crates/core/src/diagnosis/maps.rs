//! Reads a process's memory map.
//!
//! The program chooses the paths in it, and the parser of the `procfs` crate fails on one that is not UTF-8.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Enough for the 65,530 mappings that a process may have by default.
const MAX_LISTING: u64 = 16 << 20;

#[derive(Clone, Debug)]
pub struct Region {
    pub addresses: Range<u64>,
    pub is_accessible: bool,
    pub is_writable: bool,
    pub is_executable: bool,
    pub is_shared: bool,
    pub offset: u64,
    /// 0 for anonymous memory.
    pub inode: u64,
    pub path: PathBuf,
    /// The path no longer leads to the file.
    pub is_deleted: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Maps(pub Vec<Region>);

impl Maps {
    pub fn read(directory: &str) -> io::Result<Self> {
        let mut listing = Vec::new();
        File::open(format!("{directory}/maps"))?.take(MAX_LISTING).read_to_end(&mut listing)?;
        Ok(Self(listing.split(|byte| *byte == b'\n').filter_map(Region::parse).collect()))
    }

    pub fn at(&self, address: u64) -> Option<&Region> {
        let region = self.0.get(self.0.partition_point(|region| region.addresses.end <= address))?;
        region.addresses.contains(&address).then_some(region)
    }
}

impl Region {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let ((start, end), rights, offset, _device, inode) =
            (text()?.split_once('-')?, text()?, text()?, text()?, text()?);
        let name = fields.next().unwrap_or_default().trim_ascii_start();
        let path = name.strip_suffix(b" (deleted)");
        Some(Self {
            addresses: hex(start)?..hex(end)?,
            is_accessible: !rights.starts_with("---"),
            is_writable: rights.contains('w'),
            is_executable: rights.contains('x'),
            is_shared: rights.contains('s'),
            offset: hex(offset)?,
            inode: inode.parse().ok()?,
            path: OsStr::from_bytes(path.unwrap_or(name)).into(),
            is_deleted: path.is_some(),
        })
    }

    pub fn file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }
}
