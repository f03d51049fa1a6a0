//! Key files, and what derives from a key.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use mvx_link::{Error, Key, decode_frame, encode_frame};

const SECRET: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";

fn load(text: impl AsRef<[u8]>) -> Result<Key, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    Key::load(file.path())
}

#[test]
fn a_created_key_is_private_and_loads_again() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("key");
    let key = Key::create(&path).unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(matches!(Key::create(&path), Err(Error::KeyExists { .. })));
    assert_eq!(Key::load(&path).unwrap().derive("test"), key.derive("test"));
    assert_ne!(Key::generate().unwrap().derive("test"), key.derive("test"));
}

#[test]
fn bad_paths_are_refused() {
    let directory = tempfile::tempdir().unwrap();
    let (link, missing) = (directory.path().join("link"), directory.path().join("missing"));
    symlink(&missing, &link).unwrap();
    assert!(matches!(Key::create(&link), Err(Error::KeyExists { .. })));
    assert!(matches!(Key::create(&missing.join("key")), Err(Error::KeyWrite { .. })));
    assert!(matches!(Key::load(&missing), Err(Error::KeyRead { .. })));
    assert!(matches!(Key::load(directory.path()), Err(Error::KeyRead { .. })));
}

#[test]
fn spelling_does_not_change_the_key() {
    let upper = SECRET.to_uppercase();
    for text in [format!("mvx-key 1\n{SECRET}"), format!("\u{feff}\r\n  MVX-KEY\t1 \r\n\r\n {upper} \r\n\r\n")] {
        // HMAC-SHA-256 of "derive\0test", from another implementation.
        assert_eq!(
            hex::encode(load(text).unwrap().derive("test")),
            "99a433d3a517521438d4080bf16f743e46d8a20b527afc83543b1a678d93d375"
        );
    }
}

#[test]
fn a_damaged_file_names_its_fault_and_not_its_secret() {
    for (text, cause) in [
        (String::new(), "empty"),
        (SECRET.into(), "does not start"),
        (format!("mvx-key\n{SECRET}"), "version is missing"),
        (format!("mvx-key 2\n{SECRET}"), "format 2"),
        ("mvx-key 1\n".into(), "secret is missing"),
        (format!("mvx-key 1\n{}", &SECRET[..63]), "63 digits"),
        (format!("mvx-key 1\n{}é", &SECRET[..62]), "not hexadecimal"),
        (format!("mvx-key 1\n{SECRET}\n{SECRET}"), "more text"),
        (SECRET.repeat(100), "longer than"),
    ] {
        let message = load(text).unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains(&SECRET[..16]), "{message}");
    }
    assert!(load([0xff, 0xfe]).unwrap_err().to_string().contains("UTF-8"));
}

#[test]
fn a_key_travels_by_serde_but_not_by_debug() {
    let key = Key::generate().unwrap();
    let mut frame = Vec::new();
    encode_frame(&key, &mut frame).unwrap();
    assert_eq!(decode_frame::<Key>(&frame).unwrap().unwrap().0.derive("a"), key.derive("a"));
    assert_ne!(key.derive("a"), key.derive("b"));
    assert_eq!(format!("{key:?}"), "Key(..)");
}
