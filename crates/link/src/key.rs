//! The secret that both hosts hold, and its file.

use std::fmt;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};
use zeroize::{ZeroizeOnDrop, Zeroizing};

use crate::Error;

const MAGIC: &str = "mvx-key";
const FORMAT: u32 = 1;
const DIGITS: usize = 64;
/// Keeps a wrong path, such as `/dev/zero`, from being read without end.
const MAX_FILE: usize = 4096;

/// A shared secret of 256 bits. Its serialized form is the secret itself.
#[derive(Clone, Serialize, Deserialize, ZeroizeOnDrop)]
pub struct Key([u8; 32]);

impl Key {
    /// Makes a new secret in memory.
    pub fn generate() -> Result<Self, Error> {
        let mut key = Self([0; 32]);
        SystemRandom::new().fill(&mut key.0).map_err(|_| Error::NoRandomness)?;
        Ok(key)
    }

    /// Makes a new secret and writes it to a new file that only its owner can read.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let key = Self::generate()?;
        let failed = |cause: io::Error| match cause.kind() {
            io::ErrorKind::AlreadyExists => Error::KeyExists { path: path.to_owned() },
            _ => Error::KeyWrite { path: path.to_owned(), cause },
        };
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path).map_err(failed)?;
        let digits = Zeroizing::new(hex::encode(key.0));
        if let Err(cause) = writeln!(file, "{MAGIC} {FORMAT}\n{}", *digits).and_then(|()| file.sync_all()) {
            // Half a key would block the next attempt.
            let _ = fs::remove_file(path);
            return Err(failed(cause));
        }
        Ok(key)
    }

    /// Reads a file that [`Key::create`] wrote. White space and letter case do not matter.
    pub fn load(path: &Path) -> Result<Self, Error> {
        // Sized up front, since growing would leave a copy of the secret behind.
        let mut text = Zeroizing::new(Vec::with_capacity(2 * MAX_FILE));
        File::open(path)
            .and_then(|file| file.take(MAX_FILE as u64 + 1).read_to_end(&mut text))
            .map_err(|cause| Error::KeyRead { path: path.to_owned(), cause })?;
        Self::parse(&text).map_err(|cause| Error::KeyFormat { path: path.to_owned(), cause })
    }

    /// Derives an independent secret for the purpose that `context` names. Both hosts get the same one.
    pub fn derive(&self, context: &str) -> [u8; 32] {
        self.subkey("derive", context)
    }

    /// HMAC-SHA-256 of `domain`, a zero byte and `context`. Domains keep [`Key::derive`] away from the TLS identities.
    pub(crate) fn subkey(&self, domain: &str, context: &str) -> [u8; 32] {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), format!("{domain}\0{context}").as_bytes());
        let mut subkey = [0; 32];
        subkey.copy_from_slice(tag.as_ref());
        subkey
    }

    /// A cause never quotes the file, which may hold a secret.
    fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() > MAX_FILE {
            return Err(format!("it is longer than {MAX_FILE} bytes"));
        }
        let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text")?;
        let mut words = text.trim_start_matches('\u{feff}').split_whitespace();
        if !words.next().ok_or("it is empty")?.eq_ignore_ascii_case(MAGIC) {
            return Err(format!("it does not start with `{MAGIC}`"));
        }
        let format: u32 = words.next().and_then(|word| word.parse().ok()).ok_or("its format version is missing")?;
        if format != FORMAT {
            return Err(format!("it has format {format} and this mvx reads format {FORMAT}"));
        }
        let digits = words.next().ok_or("its secret is missing")?;
        if !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err("its secret is not hexadecimal".into());
        }
        let mut key = Self([0; 32]);
        hex::decode_to_slice(digits, &mut key.0)
            .map_err(|_| format!("its secret has {} digits instead of {DIGITS}", digits.len()))?;
        match words.next() {
            None => Ok(key),
            Some(_) => Err("it has more text after the secret".into()),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}
