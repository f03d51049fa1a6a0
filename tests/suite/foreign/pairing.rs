//! The ways to give an x86-64 leader a foreign follower.

use super::architecture::Architecture;
use super::guest::Guest;
use crate::harness::Mode;
use anyhow::Result;
use std::fmt;

#[derive(Clone, Copy)]
pub enum Pairing {
    /// On this host, with `--sysroot`.
    Emulated(Architecture),
    /// Under `mvx follow` on an arm64 kernel, over TCP.
    Guest,
}

impl Pairing {
    pub const ALL: [Self; 4] = [
        Self::Emulated(Architecture::ARM64),
        Self::Emulated(Architecture::ARMHF),
        Self::Emulated(Architecture::I386),
        Self::Guest,
    ];

    pub fn architecture(self) -> Architecture {
        match self {
            Self::Emulated(architecture) => architecture,
            Self::Guest => Architecture::ARM64,
        }
    }

    /// Lets a follower on another host find `file` at `path`.
    pub fn give(self, file: &str, path: &str) -> Result<()> {
        match self {
            Self::Emulated(_) => Ok(()),
            Self::Guest => Guest::get()?.give(file, path),
        }
    }

    /// The mode in which the program at `leader` is followed by the foreign `build`.
    pub fn following(self, leader: &str, build: &str) -> Result<Mode> {
        self.give(build, leader)?;
        self.mode(|_| build.into())
    }

    /// The mode in which the program at `path` is followed by that of the foreign package.
    pub fn following_installed(self, path: &str) -> Result<Mode> {
        self.mode(|root| format!("{root}{path}"))
    }

    fn mode(self, variant: impl FnOnce(&str) -> String) -> Result<Mode> {
        let Self::Emulated(architecture) = self else { return Ok(Guest::get()?.mode()) };
        let root = architecture.root()?;
        Ok(Mode::Monitored(Vec::new()).with(&["--sysroot", root, "--variant", &variant(root)]))
    }
}

impl fmt::Display for Pairing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Emulated(architecture) => architecture.name,
            Self::Guest => "guest",
        })
    }
}
