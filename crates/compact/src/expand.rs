//! The follower's host's half: turns pieces back into frames.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use mvx_abi::record::{DIGEST_START, HEAD_SIZE, Head, MAX_PAYLOAD, Tag};
use mvx_ring::pages::LOG_CAPACITY;

use crate::recent::Recent;
use crate::{BLOCK, DigestKey, FileNumber, Gap, MAX_FILES, Piece, hash, packing};

/// What no honest leader or core writes.
#[derive(Debug, PartialEq, Eq)]
pub struct Malformed;

/// This host's copies of the static files, and of recent payloads.
pub struct Copies {
    key: DigestKey,
    paths: HashMap<FileNumber, PathBuf>,
    recent: Recent,
}

impl Copies {
    pub fn new(key: DigestKey) -> Self {
        Self { key, paths: HashMap::new(), recent: Recent::default() }
    }

    pub fn name(&mut self, file: FileNumber, path: PathBuf) -> Result<(), Malformed> {
        if usize::from(file) >= MAX_FILES || path.as_os_str().len() > 2 * libc::PATH_MAX as usize {
            return Err(Malformed);
        }
        self.paths.insert(file, path);
        Ok(())
    }

    fn read_numbered(&self, file: FileNumber, offset: u64, wanted: &[u8; 32], room: &mut [u8]) -> Option<()> {
        self.read(self.paths.get(&file)?, offset, wanted, room)
    }

    /// Fills `room` from the file, and succeeds if that gives the leader's bytes.
    ///
    /// The other host learns whether it did. So that it cannot find out a file byte by byte, only whole blocks are
    /// compared, and only in files that every user may read.
    pub fn read(&self, path: &Path, offset: u64, wanted: &[u8; 32], room: &mut [u8]) -> Option<()> {
        // Really opening a device or a pipe could act or block.
        let handle = File::options().read(true).custom_flags(libc::O_PATH).open(path).ok()?;
        let status = handle.metadata().ok().filter(|status| status.is_file() && status.mode() & libc::S_IROTH != 0)?;
        let end = offset.checked_add(room.len() as u64).filter(|end| *end <= status.len())?;
        let is_edge = |at: u64| at.is_multiple_of(BLOCK as u64);
        if room.len() < BLOCK || !is_edge(offset) || !is_edge(end) && end != status.len() {
            return None;
        }
        File::open(format!("/proc/self/fd/{}", handle.as_raw_fd())).ok()?.read_exact_at(room, offset).ok()?;
        (hash(&self.key, room) == *wanted).then_some(())
    }
}

struct Batch {
    position: u64,
    bytes: Vec<u8>,
    calls: u64,
    gaps: VecDeque<Gap>,
}

/// The part of one log that has arrived, and waits for its gaps or those before it to be filled.
#[derive(Default)]
pub struct Backlog {
    batches: VecDeque<Batch>,
    end: u64,
}

impl Backlog {
    /// Adds a batch, and returns the payloads to ask for.
    pub fn expand(&mut self, pieces: &[Piece], calls: u64, copies: &mut Copies) -> Result<Vec<Gap>, Malformed> {
        let waiting = self.batches.front().map_or(0, |first| (self.end - first.position) as usize);
        // Growing it would copy it, again and again.
        let (mut bytes, mut gaps) = (Vec::with_capacity(likely_size(pieces)), Vec::new());
        let fits = |bytes: &[u8]| (waiting + bytes.len() <= LOG_CAPACITY).then_some(()).ok_or(Malformed);
        for piece in pieces {
            match piece {
                Piece::Frames(packed) => {
                    let mut packed = &packed[..];
                    while !packed.is_empty() {
                        packing::unpack(&mut packed, &mut bytes).ok_or(Malformed)?;
                        fits(&bytes)?;
                    }
                }
                Piece::Kept { head, payload } => {
                    add_whole_frame(&mut bytes, Head(*head), [&[], payload])?;
                    copies.recent.add(payload);
                }
                Piece::Repeat { head, start, number } => {
                    add_whole_frame(&mut bytes, Head(*head), [start, copies.recent.get(*number).ok_or(Malformed)?])?
                }
                Piece::Digest { start, .. } if start.len() != DIGEST_START => return Err(Malformed),
                Piece::Digest { head, start, hash } => {
                    let room = add_frame(&mut bytes, Head(*head).with_tag(Tag::Digest))?;
                    room.iter_mut().zip(start.iter().chain(hash)).for_each(|(slot, byte)| *slot = *byte);
                }
                &Piece::Range { head, file, offset, ref hash } => {
                    let position = self.end + (bytes.len() + HEAD_SIZE) as u64;
                    let room = add_frame(&mut bytes, Head(head))?;
                    if copies.read_numbered(file, offset, hash, room).is_none() {
                        gaps.push(Gap { position, length: room.len(), file });
                    }
                }
            }
            fits(&bytes)?;
        }
        let position = self.end;
        self.end += bytes.len() as u64;
        match self.batches.back_mut() {
            // Or empty batches could pile up without bound.
            Some(last) if bytes.is_empty() => last.calls = calls,
            _ => self.batches.push_back(Batch { position, bytes, calls, gaps: gaps.iter().copied().collect() }),
        }
        Ok(gaps)
    }

    /// Fills the oldest gap: answers come in the order of the questions.
    pub fn fill(&mut self, payload: &[u8]) -> Result<(), Malformed> {
        let batch = self.batches.iter_mut().find(|batch| !batch.gaps.is_empty()).ok_or(Malformed)?;
        let gap = batch.gaps.pop_front_if(|gap| gap.length == payload.len()).ok_or(Malformed)?;
        batch.bytes[(gap.position - batch.position) as usize..][..gap.length].copy_from_slice(payload);
        Ok(())
    }

    /// The next batch if it is whole, with the number of calls that the log then holds.
    pub fn take(&mut self) -> Option<(Vec<u8>, u64)> {
        self.batches.pop_front_if(|batch| batch.gaps.is_empty()).map(|batch| (batch.bytes, batch.calls))
    }

    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }
}

fn likely_size(pieces: &[Piece]) -> usize {
    let size = |piece: &Piece| match piece {
        Piece::Frames(packed) => 4 * packed.len(),
        Piece::Digest { head, .. }
        | Piece::Kept { head, .. }
        | Piece::Repeat { head, .. }
        | Piece::Range { head, .. } => Head(*head).size(),
    };
    pieces.iter().map(size).fold(0, usize::saturating_add).min(LOG_CAPACITY)
}

fn add_whole_frame(bytes: &mut Vec<u8>, head: Head, parts: [&[u8]; 2]) -> Result<(), Malformed> {
    if !(BLOCK..=MAX_PAYLOAD).contains(&head.length()) || parts[0].len() + parts[1].len() != head.length() {
        return Err(Malformed);
    }
    let end = bytes.len() + head.size();
    [&head.0.to_le_bytes(), parts[0], parts[1]].into_iter().for_each(|part| bytes.extend_from_slice(part));
    bytes.resize(end, 0);
    Ok(())
}

/// Adds a long frame, and returns its payload, which is zero.
fn add_frame(bytes: &mut Vec<u8>, head: Head) -> Result<&mut [u8], Malformed> {
    if !(BLOCK..=MAX_PAYLOAD).contains(&head.length()) {
        return Err(Malformed);
    }
    let start = bytes.len();
    bytes.extend_from_slice(&head.0.to_le_bytes());
    bytes.extend_from_slice(&ZEROS[..head.size() - HEAD_SIZE]);
    Ok(&mut bytes[start + HEAD_SIZE..][..head.length()])
}

static ZEROS: [u8; MAX_PAYLOAD] = [0; MAX_PAYLOAD];
