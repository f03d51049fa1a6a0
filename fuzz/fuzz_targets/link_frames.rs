//! Any bytes are a message, an incomplete frame or an error, and a message survives being encoded again.
#![no_main]

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use mvx_compact::{Gap, Piece};
use mvx_link::{Packet, decode_frame, encode_frame};

/// Every kind of field that the cores' messages have.
type Message = Packet<Result<(Vec<Piece>, u64), (Vec<OsString>, Option<PathBuf>, Duration, Gap, String)>>;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(Some((message, used))) = decode_frame::<Message>(bytes) else { return };
    assert!(used <= bytes.len());
    let mut again = Vec::new();
    encode_frame(&message, &mut again).unwrap();
    let (decoded, _) = decode_frame::<Message>(&again).unwrap().unwrap();
    assert_eq!(format!("{decoded:?}"), format!("{message:?}"));
});
