//! No file that a program execs makes the core panic.
#![no_main]

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use mvx_host::image::{Image, libraries};

static FILE: LazyLock<File> = LazyLock::new(|| tempfile::tempfile_in("/dev/shm").unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    FILE.set_len(bytes.len() as u64).and_then(|()| FILE.write_all_at(bytes, 0)).unwrap();
    Image::read(&FILE).map(|image| image.preload_obstacle());
    libraries(&FILE);
});
