//! The files of `/proc/PID` that hold addresses: how to take a process's addresses out of their text, and how to put a
//! variant's own in.

use alloc::vec::Vec;

use bytemuck::{CheckedBitPattern, Contiguous, NoUninit, Pod, Zeroable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous, NoUninit, CheckedBitPattern)]
#[repr(u32)]
pub enum AddressFile {
    Maps,
    Smaps,
    SmapsRollup,
    NumaMaps,
    Stat,
    Auxv,
    Syscall,
    /// In these two the position is an address, and the contents are memory or describe it.
    Mem,
    Pagemap,
    /// A directory, whose entries are named by addresses.
    MapFiles,
}

/// What the core has found an open file to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Default, Pod, Zeroable)]
#[repr(C)]
pub struct ProcFile {
    /// An `AddressFile`.
    pub kind: u32,
    /// Nonzero if it describes the process that has opened it.
    pub is_own: u32,
    /// As the core knows them, or 0. `tid` is 0 outside `task/`.
    pub pid: u32,
    pub tid: u32,
}

/// The fields of `stat`, counted from 1, from `startcode` to `kstkeip` and from `start_data` to `env_end`.
fn is_address_field(number: usize) -> bool {
    matches!(number, 26..=30 | 45..=51)
}

/// `AT_PHDR`, `AT_BASE`, `AT_ENTRY`, the two platforms, `AT_RANDOM`, `AT_EXECFN` and the vDSO's two.
const ADDRESS_KEYS: [usize; 9] = [3, 7, 9, 15, 24, 25, 31, 32, 33];

impl AddressFile {
    pub const fn name(self) -> &'static str {
        ["maps", "smaps", "smaps_rollup", "numa_maps", "stat", "auxv", "syscall", "mem", "pagemap", "map_files"]
            [self as usize]
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        (0..=Self::MAX_VALUE).filter_map(Self::from_integer).find(|kind| kind.name().as_bytes() == name)
    }

    /// Whether it also holds figures that programs report, such as times and sizes. All variants get the leader's.
    pub const fn has_counters(self) -> bool {
        matches!(self, Self::Smaps | Self::SmapsRollup | Self::Stat)
    }

    /// The text with a zero for every address.
    pub fn mask(self, text: &[u8]) -> Vec<u8> {
        let mut masked = text.to_vec();
        match self {
            Self::Maps | Self::Smaps | Self::SmapsRollup | Self::NumaMaps => {
                masked.split_mut(|byte| *byte == b'\n').for_each(mask_range);
            }
            Self::Stat => return with_stat_addresses(text, |_| Some(b"0")),
            Self::Auxv => {
                for entry in masked.chunks_mut(2 * size_of::<usize>()) {
                    let (key, value) = entry.split_at_mut(size_of::<usize>().min(entry.len()));
                    if ADDRESS_KEYS.iter().any(|address_key| address_key.to_ne_bytes() == *key) {
                        value.fill(0);
                    }
                }
            }
            Self::Syscall => {
                let digits = masked.split_mut(u8::is_ascii_whitespace).filter(|word| word.starts_with(b"0x"));
                digits.for_each(|word| word[2..].fill(b'0'));
            }
            Self::Mem | Self::Pagemap | Self::MapFiles => masked.clear(),
        }
        masked
    }

    /// The counters of the leader's `masked` text, with the addresses of this variant's `own`.
    pub fn merge(self, masked: &[u8], own: &[u8]) -> Vec<u8> {
        match self {
            Self::Stat => with_stat_addresses(masked, |number| stat_fields(own).1.nth(number - FIRST_AFTER_NAME)),
            _ => merge_mappings(masked, own),
        }
    }
}

/// The length of the address or range that `line` starts with. The name of a counter has a capital letter.
pub fn range_length(line: &[u8]) -> Option<usize> {
    let word = line.split(|byte| b" \0".contains(byte)).next()?;
    (!word.is_empty() && word.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'-'))).then_some(word.len())
}

pub fn mask_range(line: &mut [u8]) {
    let length = range_length(line).unwrap_or(0);
    line[..length].iter_mut().filter(|byte| **byte != b'-').for_each(|digit| *digit = b'0');
}

const FIRST_AFTER_NAME: usize = 3;

/// The text up to the end of the name, which may hold any byte, and the fields after it.
fn stat_fields(text: &[u8]) -> (&[u8], impl Iterator<Item = &[u8]>) {
    let (head, rest) = text.split_at(text.iter().rposition(|byte| *byte == b')').map_or(0, |end| end + 1));
    (head, rest.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty()))
}

fn with_stat_addresses<'a>(text: &'a [u8], address: impl Fn(usize) -> Option<&'a [u8]>) -> Vec<u8> {
    let (head, fields) = stat_fields(text);
    let mut line = Vec::with_capacity(2 * text.len());
    line.extend_from_slice(head);
    for (number, field) in (FIRST_AFTER_NAME..).zip(fields) {
        line.push(b' ');
        line.extend_from_slice(is_address_field(number).then(|| address(number)).flatten().unwrap_or(field));
    }
    line.extend((!line.is_empty()).then_some(b'\n'));
    line
}

/// One entry of `smaps`: its line of `maps`, and the lines of counters below that.
#[derive(Clone, Copy)]
struct Entry<'a> {
    header: &'a [u8],
    counters: &'a [u8],
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

fn entries(mut text: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    core::iter::from_fn(move || {
        let header = text.split_off(..lines(text).next()?.len())?;
        let length = lines(text).take_while(|line| range_length(line).is_none()).map(<[u8]>::len).sum();
        Some(Entry { header, counters: text.split_off(..length)? })
    })
}

impl Entry<'_> {
    /// What one mapping has in common across variants: its size, its rights and its name.
    fn key(&self) -> [Option<&[u8]>; 3] {
        let mut fields = self.header.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty());
        [lines(self.counters).find(|line| line.starts_with(b"Size:")), fields.nth(1), fields.nth(3)]
    }
}

/// Variants do not have quite the same mappings. One that only this variant has counts nothing, and one that only the
/// leader has comes last, masked. So every sum of what is in use is the leader's.
fn merge_mappings(masked: &[u8], own: &[u8]) -> Vec<u8> {
    let mut leaders: Vec<_> = entries(masked).map(|entry| (entry, false)).collect();
    leaders.sort_by(|(left, _), (right, _)| left.key().cmp(&right.key()));
    let mut text = Vec::with_capacity(masked.len() + own.len());
    for entry in entries(own) {
        text.extend_from_slice(entry.header);
        // Among equal keys, those that are taken come first.
        let next = leaders.partition_point(|(other, is_taken)| (other.key(), !is_taken) < (entry.key(), true));
        match leaders.get_mut(next).filter(|(other, _)| other.key() == entry.key()) {
            Some((other, is_taken)) => (*is_taken, ()) = (true, text.extend_from_slice(other.counters)),
            None => lines(entry.counters).for_each(|line| push_unused(&mut text, line)),
        }
    }
    for (entry, _) in leaders.iter().filter(|(_, is_taken)| !is_taken) {
        text.extend([entry.header, entry.counters].into_iter().flatten());
    }
    text
}

/// Adds a line of counters for a mapping of which nothing is in use.
fn push_unused(text: &mut Vec<u8>, line: &[u8]) {
    let name = line.split_inclusive(|byte| *byte == b':').next().unwrap_or(line);
    if name.ends_with(b"Size:") || !line.ends_with(b" kB\n") {
        return text.extend_from_slice(line);
    }
    const ZERO: &[u8] = b" 0 kB\n";
    text.extend_from_slice(name);
    text.extend(core::iter::repeat_n(b' ', line.len().saturating_sub(name.len() + ZERO.len())));
    text.extend_from_slice(ZERO);
}
