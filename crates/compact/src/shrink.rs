//! The leader's host's half: turns frames into pieces.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use mvx_abi::record::{self, DIGEST_START, MAX_PAYLOAD, Tag};

use crate::recent::RecentIndex;
use crate::{BLOCK, Descriptors, DigestKey, FileNumber, MAX_FILES, Malformed, Piece, hash, packing};

/// How long a file is shipped after the other host's copy was found to differ.
const SHIPPING_TIME: Duration = Duration::from_secs(10);
const SHARED_BUFFER: usize = 32 << 10;
const USUAL_PIECES: usize = 48;

/// What is known of one follower's host.
pub struct Shrinker {
    key: DigestKey,
    roots: Vec<PathBuf>,
    numbers: HashMap<Rc<Path>, FileNumber>,
    /// By number: when the file last differed.
    differed: Vec<Option<Instant>>,
    unannounced: Vec<(FileNumber, PathBuf)>,
    recent: RecentIndex,
    /// Empty between batches, and kept for its room.
    packed: Vec<u8>,
    /// The rest of a buffer that many pieces share: allocating one for each took a quarter of the time.
    spare: BytesMut,
}

impl Shrinker {
    /// `roots` are the static paths, and are absolute.
    pub fn new(key: DigestKey, roots: Vec<PathBuf>) -> Self {
        Self {
            key,
            roots,
            numbers: HashMap::new(),
            differed: Vec::new(),
            unannounced: Vec::new(),
            recent: RecentIndex::default(),
            packed: Vec::new(),
            spare: BytesMut::new(),
        }
    }

    /// Converts the next frames of the log of process `pid`.
    pub fn shrink(&mut self, bytes: &[u8], descriptors: &mut Descriptors, pid: u32) -> Result<Vec<Piece>, Malformed> {
        // Only between batches, so that a number has one meaning in each.
        if self.numbers.len() == MAX_FILES {
            self.numbers.clear();
            self.differed.clear();
        }
        let (mut pieces, mut packed, mut at) = (Vec::with_capacity(USUAL_PIECES), std::mem::take(&mut self.packed), 0);
        for frame in record::frames(bytes) {
            let head = frame.head;
            if head.tag() == Tag::Digest || head.length() > MAX_PAYLOAD {
                return Err(Malformed);
            }
            at += head.size();
            let (source, is_long) = (descriptors.see(frame, &self.roots, pid), head.length() >= BLOCK);
            let piece = if let Some((number, start)) = is_long.then(|| self.recent.find(frame.payload)).flatten() {
                Piece::Repeat { head: head.0, start: self.copy(&frame.payload[..start]), number }
            } else if is_long && head.tag() == Tag::Bytes && descriptors.is_entering() {
                let start = self.copy(&frame.payload[..DIGEST_START]);
                Piece::Digest { head: head.0, start, hash: self.hash(frame.payload) }
            } else if let Some((path, offset)) = source.filter(|(_, at)| is_long && at.is_multiple_of(BLOCK as u64))
                && let Some(file) = self.number(path)
            {
                Piece::Range { head: head.0, file, offset, hash: self.hash(frame.payload) }
            } else if is_long {
                self.recent.add(frame.payload);
                Piece::Kept { head: head.0, payload: self.copy(frame.payload) }
            } else {
                packing::pack(frame, &mut packed);
                continue;
            };
            pieces.extend(self.take_frames(&mut packed));
            pieces.push(piece);
        }
        pieces.extend(self.take_frames(&mut packed));
        self.packed = packed;
        if at == bytes.len() { Ok(pieces) } else { Err(Malformed) }
    }

    /// None while the file is to be shipped.
    fn number(&mut self, path: Rc<Path>) -> Option<FileNumber> {
        if let Some(&number) = self.numbers.get(&path) {
            let differed = self.differed.get(usize::from(number))?;
            return differed.is_none_or(|time| time.elapsed() > SHIPPING_TIME).then_some(number);
        }
        let number = (self.numbers.len() < MAX_FILES).then_some(self.numbers.len() as FileNumber)?;
        self.unannounced.push((number, path.to_path_buf()));
        self.numbers.insert(path, number);
        self.differed.push(None);
        Some(number)
    }

    /// The numbers that the other host must be sent before it gets the pieces.
    pub fn new_files(&mut self) -> Vec<(FileNumber, PathBuf)> {
        std::mem::take(&mut self.unannounced)
    }

    pub fn note_difference(&mut self, file: FileNumber) {
        if let Some(differed) = self.differed.get_mut(usize::from(file)) {
            *differed = Some(Instant::now());
        }
    }

    pub fn hash(&self, payload: &[u8]) -> [u8; 32] {
        hash(&self.key, payload)
    }

    fn take_frames(&mut self, packed: &mut Vec<u8>) -> Option<Piece> {
        let piece = (!packed.is_empty()).then(|| Piece::Frames(self.copy(packed)));
        packed.clear();
        piece
    }

    fn copy(&mut self, bytes: &[u8]) -> Bytes {
        if self.spare.capacity() < bytes.len() {
            self.spare = BytesMut::with_capacity(bytes.len().max(SHARED_BUFFER));
        }
        self.spare.extend_from_slice(bytes);
        self.spare.split().freeze()
    }
}
