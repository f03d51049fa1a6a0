//! Why a run could not start or go on.

use std::fmt::Display;
use std::io;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The program does not exist.
    NotFound,
    /// The program exists, but could not be run without mvx either.
    NotExecutable,
    /// The program is static, setuid or foreign, so the shim cannot be loaded into it.
    Unmonitorable,
    /// The options contradict each other, or name something that cannot be used.
    Options,
    /// A follower could not be reached, refused the run, or was lost.
    Follower,
    /// The host denied mvx something that it needs.
    System,
}

/// A failure of mvx's own, as opposed to a divergence.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: super::escape::printable(&message.to_string()) }
    }

    pub(crate) fn options(message: impl Display) -> Self {
        Self::new(ErrorKind::Options, message)
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The status with which `mvx exec` ends.
    pub fn exit_code(&self) -> u8 {
        match self.kind {
            ErrorKind::NotFound => 127,
            ErrorKind::NotExecutable => 126,
            _ => 125,
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind {
            ErrorKind::NotFound => io::ErrorKind::NotFound,
            ErrorKind::NotExecutable => io::ErrorKind::PermissionDenied,
            ErrorKind::Unmonitorable => io::ErrorKind::Unsupported,
            ErrorKind::Options => io::ErrorKind::InvalidInput,
            ErrorKind::Follower | ErrorKind::System => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

pub(crate) trait Doing<T> {
    /// Says what could not be done.
    fn doing(self, what: &str) -> Result<T, Error>;
}

impl<T, E: Display> Doing<T> for Result<T, E> {
    fn doing(self, what: &str) -> Result<T, Error> {
        self.map_err(|error| Error::new(ErrorKind::System, format_args!("cannot {what}: {error}")))
    }
}
