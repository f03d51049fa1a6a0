//! What a host and a program allow mvx to do, and how to fix what they do not. Nothing here changes the host.

pub mod exec;
pub mod image;
pub mod kernel;
mod program;
mod quirks;
pub mod randomization;
mod system;

use serde::Serialize;

pub use program::examine_program;
pub use system::{emulator, examine_host};

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// An option is not available, or may be needed.
    Note,
    /// A protection is missing.
    Warning,
    /// The program cannot run under mvx.
    Error,
}

/// One fact about a host or a program.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub name: String,
    pub level: Level,
    pub state: String,
    /// What is lost.
    pub effect: Option<&'static str>,
    pub fix: Option<&'static str>,
}

impl Finding {
    fn ok(name: impl Into<String>, state: impl Into<String>) -> Self {
        Self { name: name.into(), level: Level::Ok, state: state.into(), effect: None, fix: None }
    }

    fn lacking(self, level: Level, effect: &'static str, fix: &'static str) -> Self {
        Self { level, effect: Some(effect), fix: Some(fix), ..self }
    }

    fn unless(self, is_fine: bool, level: Level, effect: &'static str, fix: &'static str) -> Self {
        if is_fine { self } else { self.lacking(level, effect, fix) }
    }
}
