//! The options for mvx's own log file.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// How each entry of the log is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LogFormat {
    /// A line of text.
    #[default]
    Text,
    /// A line with one JSON object.
    Json,
}

/// The least severe entries that the log keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LogLevel {
    /// Divergences and failures.
    Error,
    /// Also warnings, and lost protection.
    Warn,
    /// Also starts, restarts and ends.
    #[default]
    Info,
    /// Also each process, and each change of leader.
    Debug,
}

/// The log of what mvx itself does. Without a file there is none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Logging {
    pub file: Option<PathBuf>,
    pub format: LogFormat,
    pub level: LogLevel,
}

impl Logging {
    /// What to change, if these settings have no effect.
    pub fn advice(&self) -> Option<&'static str> {
        let is_set = (self.format, self.level) != Default::default();
        (is_set && self.file.is_none())
            .then_some("there is no log for --log-format or --log-level; add --log-file, which may be /dev/stderr")
    }
}
