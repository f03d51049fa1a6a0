//! Any log keeps its positions through the compact form, and no pieces make the other host panic.
#![no_main]

use mvx_compact::{Backlog, Copies, Descriptors, Piece, Shrinker};

const KEY: [u8; 32] = [7; 32];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // It is told of no file, so it reads none.
    let mut copies = Copies::new(KEY);
    let mut shrinker = Shrinker::new(KEY, vec!["/".into()]);
    if let Ok(pieces) = shrinker.shrink(bytes, &mut Descriptors::default(), 0) {
        let mut backlog = Backlog::default();
        for gap in backlog.expand(&pieces, 0, &mut copies).unwrap() {
            backlog.fill(&bytes[gap.position as usize..][..gap.length]).unwrap();
        }
        assert_eq!(backlog.take().unwrap().0.len(), bytes.len());
    }
    if let Ok(Some((pieces, used))) = mvx_link::decode_frame::<Vec<Piece>>(bytes) {
        let mut backlog = Backlog::default();
        let _ = backlog.expand(&pieces, 0, &mut copies);
        let _ = backlog.fill(&bytes[used..]);
        backlog.take();
    }
});
