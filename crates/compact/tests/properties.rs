//! Seeded properties: a log arrives as the leader wrote it, and no pieces upset the host that expands them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use bytes::Bytes;
use fastrand::Rng;
use mvx_abi::record::{self, DIGEST_START, Frame, Head, MAX_PAYLOAD, Sink, Tag};
use mvx_abi::table::TABLE;
use mvx_compact::{Backlog, Copies, Descriptors, Malformed, Piece, Shrinker};
use mvx_ring::pages::LOG_CAPACITY;

const KEY: [u8; 32] = [7; 32];

#[derive(Default)]
struct Log(Vec<u8>);

impl Sink for Log {
    fn frame(&mut self, frame: Frame<'_>) {
        let start = self.0.len();
        self.0.resize(start + frame.head.size(), 0);
        frame.write(&mut self.0[start..]).unwrap();
    }
}

impl Log {
    fn call(&mut self, name: &str, words: &[u64], input: &[u8], result: usize, output: &[u8]) {
        let line = TABLE.iter().position(|spec| spec.name == name).unwrap();
        self.words(Head::new(Tag::Enter, 0, line, 1), words);
        self.data(Head::new(Tag::Bytes, 1, 0, 0), input);
        self.frame(Frame::END);
        self.words(Head::new(Tag::Leave, 0, line, 1), &[result as u64]);
        self.data(Head::new(Tag::Bytes, 1, 0, 0), output);
    }
}

fn random_bytes(rng: &mut Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    rng.fill(&mut bytes);
    bytes
}

fn publish(path: &Path, contents: &[u8]) {
    fs::write(path, contents).unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o644)).unwrap();
}

#[test]
fn a_log_arrives_whatever_the_copy_holds() {
    let directory = tempfile::tempdir().unwrap();
    let (path, mut references, mut misses) = (directory.path().join("file"), 0, 0);
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let (file, mut log) = (random_bytes(rng, 100_000), Log::default());
        let mut copy = file[..if rng.bool() { file.len() } else { rng.usize(1..file.len()) }].to_vec();
        let changed = rng.usize(..copy.len());
        copy[changed] ^= rng.u8(..2);
        publish(&path, &copy);
        log.call("openat", &[0, 1, 0], path.as_os_str().as_encoded_bytes(), 3, &[]);
        for _ in 0..5 {
            let start = 512 * rng.usize(..150);
            let data = &file[start..file.len().min(start + 512 * rng.usize(..150))];
            log.call("pread64", &[3, 1, data.len() as u64, start as u64], &[], data.len(), data);
            log.call("write", &[1, 1, data.len() as u64], data, data.len(), &[]);
        }

        let (mut shrinker, mut descriptors) =
            (Shrinker::new(KEY, vec![directory.path().into()]), Descriptors::default());
        let (mut copies, mut backlog, mut gaps) = (Copies::new(KEY), Backlog::default(), Vec::new());
        let mut rest = Bytes::from(log.0.clone());
        while !rest.is_empty() {
            let size = record::frames(&rest).take(rng.usize(..6)).map(|frame| frame.head.size()).sum();
            let pieces = shrinker.shrink(&rest.split_to(size), &mut descriptors, 0).unwrap();
            references += pieces.iter().filter(|piece| matches!(piece, Piece::Range { .. })).count();
            shrinker.new_files().into_iter().for_each(|(file, path)| copies.name(file, path).unwrap());
            gaps.extend(backlog.expand(&pieces, 0, &mut copies).unwrap());
        }
        misses += gaps.len();
        gaps.iter().for_each(|gap| backlog.fill(&log.0[gap.position as usize..][..gap.length]).unwrap());
        let arrived: Vec<u8> = std::iter::from_fn(|| backlog.take()).flat_map(|(bytes, _)| bytes).collect();

        assert_eq!(arrived.len(), log.0.len(), "seed {seed}");
        for (sent, got) in record::frames(&log.0).zip(record::frames(&arrived)) {
            if got.head.tag() == Tag::Digest {
                let digest = [&sent.payload[..DIGEST_START], &shrinker.hash(sent.payload)].concat();
                assert!(got.head.with_tag(Tag::Bytes) == sent.head && got.payload.starts_with(&digest), "seed {seed}");
            } else {
                assert!(sent == got, "seed {seed}: {:?}", sent.head);
            }
        }
    }
    assert!(0 < misses && misses < references, "{misses} of {references} references missed");
}

#[test]
fn no_pieces_make_more_than_a_log_wait() {
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let (mut copies, mut backlog) = (Copies::new(KEY), Backlog::default());
        let mut wanted = Vec::new();
        for _ in 0..200 {
            let head = Head(rng.u64(..)).with_length(rng.usize(..MAX_PAYLOAD + 4000)).0;
            let length = DIGEST_START + rng.usize(..2);
            let piece = match rng.u8(..5) {
                3 => Piece::Kept { head, payload: random_bytes(rng, Head(head).length()).into() },
                4 => Piece::Repeat { head, start: random_bytes(rng, length).into(), number: rng.u64(..4) },
                0 => Piece::Frames(random_bytes(rng, length).into()),
                1 => Piece::Digest { head, start: random_bytes(rng, length).into(), hash: KEY },
                _ => Piece::Range { head, file: rng.u16(..), offset: rng.u64(..), hash: KEY },
            };
            wanted.extend(backlog.expand(&[piece], 0, &mut copies).unwrap_or_default());
            while wanted.is_empty() && backlog.take().is_some() {}
        }
        for gap in wanted {
            assert_eq!(backlog.fill(&vec![0; gap.length + 1]), Err(Malformed));
            backlog.fill(&vec![0; gap.length]).unwrap();
        }
        let waiting: usize = std::iter::from_fn(|| backlog.take()).map(|(bytes, _)| bytes.len()).sum();
        assert!(waiting <= LOG_CAPACITY && backlog.is_empty(), "seed {seed}");
    }
}

#[test]
fn a_copy_confirms_only_whole_blocks() {
    let directory = tempfile::tempdir().unwrap();
    let (path, file) = (directory.path().join("file"), random_bytes(&mut Rng::with_seed(1), 5000));
    publish(&path, &file);
    let (shrinker, mut copies) = (Shrinker::new(KEY, Vec::new()), Copies::new(KEY));
    copies.name(0, path).unwrap();
    let mut confirms = |start: usize, end: usize| {
        let (head, hash) =
            (Head::new(Tag::Bytes, 1, 0, 0).with_length(end - start).0, shrinker.hash(&file[start..end]));
        let piece = Piece::Range { head, file: 0, offset: start as u64, hash };
        Backlog::default().expand(&[piece], 0, &mut copies).is_ok_and(|gaps| gaps.is_empty())
    };
    assert!(confirms(0, 1024) && confirms(3072, 5000));
    assert!(!confirms(0, 1025) && !confirms(1, 2048) && !confirms(4096, 5000));
}

#[test]
fn a_leader_cannot_log_a_digest_or_half_a_frame() {
    let mut log = Log::default();
    log.frame(Frame::new(Head::new(Tag::Digest, 1, 0, 0), &[0; 2048]));
    for bytes in [log.0.clone(), log.0[..100].to_vec()] {
        let outcome = Shrinker::new(KEY, Vec::new()).shrink(&bytes, &mut Descriptors::default(), 0);
        assert_eq!(outcome.err(), Some(Malformed));
    }
}

#[test]
fn a_payload_crosses_once_until_it_is_forgotten() {
    let (mut shrinker, mut descriptors) = (Shrinker::new(KEY, Vec::new()), Descriptors::default());
    let (mut copies, mut backlog) = (Copies::new(KEY), Backlog::default());
    let mut is_sent = |seed: u64| {
        let (page, mut log) = (random_bytes(&mut Rng::with_seed(seed), 30_000), Log::default());
        log.call("read", &[3, 1, 30_000], &[], page.len(), &page);
        log.call("write", &[4, 1, 30_006], &[b"header", &page[..]].concat(), 30_006, &[]);
        let pieces = shrinker.shrink(&log.0, &mut descriptors, 0).unwrap();
        assert!(backlog.expand(&pieces, 0, &mut copies).unwrap().is_empty());
        assert!(record::frames(&backlog.take().unwrap().0).eq(record::frames(&log.0)), "page {seed} arrived changed");
        pieces.iter().any(|piece| matches!(piece, Piece::Kept { .. }))
    };
    assert!((0..10).all(&mut is_sent) && !(0..10).any(&mut is_sent));
    assert!((10..300).all(&mut is_sent) && is_sent(0));
}
