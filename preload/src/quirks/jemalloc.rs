//! jemalloc reads the clock to age its free pages, at points that it draws from an address. With no ageing, it
//! does not.
#![allow(unsafe_code)]

/// jemalloc's weak symbol for options. A program's own definition, and `MALLOC_CONF`, still win.
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
static malloc_conf: &[u8; 34] = b"dirty_decay_ms:0,muzzy_decay_ms:0\0";
