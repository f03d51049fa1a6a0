//! What a trial has found, as the report holds it and as a person reads it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Destination;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Findings {
    pub differences: Vec<Difference>,
    /// How many more there were, once the list was full.
    pub unlisted: u64,
    /// The leader's calls that are subject to checking, and those of them that no follower has compared.
    pub calls: u64,
    pub unchecked_calls: u64,
    pub unchecked_processes: u64,
    /// The file that holds the suggested profiles.
    pub config: Option<String>,
}

/// All differences that look alike. Its texts were escaped when they were made.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Difference {
    pub count: u64,
    pub program: Option<String>,
    /// Of the first.
    pub summary: String,
    pub destination: Option<Destination>,
    /// The path or the peer to which the first was going.
    pub target: Option<String>,
    pub cause: String,
    /// A line of configuration for the program, if any can cure it.
    pub cure: Option<String>,
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.differences.len() {
            0 => write!(f, "the trial found no difference")?,
            1 => write!(f, "the trial found 1 distinct difference")?,
            count => write!(f, "the trial found {count} distinct differences")?,
        }
        for (number, difference) in (1..).zip(&self.differences) {
            write!(f, "\n  {number}. {difference}")?;
        }
        if self.unlisted > 0 {
            write!(f, "\n  {} more differences did not fit into this list", self.unlisted)?;
        }
        let checked = self.calls - self.unchecked_calls;
        let percent = if self.unchecked_calls == 0 { 100 } else { u128::from(checked) * 100 / u128::from(self.calls) };
        write!(f, "\n  {percent}% of the run stayed checked: {checked} of {} calls", self.calls)?;
        if self.unchecked_processes > 0 {
            write!(f, "; processes that went unchecked: {}", self.unchecked_processes)?;
        }
        match (&self.config, self.differences.iter().any(|it| it.cure.is_some())) {
            (Some(path), true) => write!(f, "\n  next step: read {path}, and try again with --config {path}"),
            (None, true) => write!(f, "\n  next step: add --write-config FILE, to get these cures as a profile"),
            _ if self.differences.is_empty() => write!(f, "\n  next step: run it under `mvx exec`, with these options"),
            _ => write!(f, "\n  next step: add --report FILE, and look at each backtrace for a bug in the program"),
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (times, program) = (if self.count == 1 { "time" } else { "times" }, self.program.as_deref());
        write!(f, "{} {times} in {}: {}", self.count, program.unwrap_or("a process that has ended"), self.summary)?;
        if let Some(destination) = self.destination {
            write!(f, "\n     destination: {}", format!("{destination:?}").to_lowercase())?;
            self.target.iter().try_for_each(|target| write!(f, ", {target}"))?;
        }
        write!(f, "\n     cause:       {}", self.cause)?;
        write!(f, "\n     cure:        {}", self.cure.as_deref().unwrap_or("none that mvx can suggest"))
    }
}
