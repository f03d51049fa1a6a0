//! The report of a run. Its JSON is a fixed interface: fields are added, never changed.

mod divergence;
mod trial;

use serde::{Deserialize, Serialize};

pub use divergence::*;
pub use trial::{Difference, Findings};

/// The status with which `mvx exec` ends after a divergence.
pub const DIVERGED: u8 = 123;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    pub format: u32,
    pub outcome: Outcome,
    pub variants: Vec<Variant>,
    pub calls: Calls,
    pub divergences: Vec<Divergence>,
    /// Why mvx failed, if it did.
    pub error: Option<String>,
    /// Warnings, and whatever made the checking weaker.
    pub notes: Vec<String>,
    /// Each option or profile in force that checks less than the defaults do, and where addresses were let through.
    #[serde(default)]
    pub relaxations: Vec<String>,
    /// The leader has gone on with no follower left to check it.
    #[serde(default)]
    pub unprotected: bool,
    /// How often all variants were started again. `variants` are those of the last start.
    #[serde(default)]
    pub restarts: u32,
    /// How often the leader's role has passed to a follower.
    #[serde(default)]
    pub hand_overs: u64,
    /// How many addresses were masked.
    #[serde(default)]
    pub masked: u64,
    /// How many processes were killed under `--on-divergence contain`.
    #[serde(default)]
    pub contained: u64,
    /// What `mvx trial` has found.
    #[serde(default)]
    pub trial: Option<Findings>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    Exited,
    Signalled,
    Diverged,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Variant {
    pub index: usize,
    pub role: Role,
    pub host: String,
    pub arch: String,
    /// Of its first process, on its own host.
    pub pid: u32,
    pub program: String,
    /// The protections that this variant lacks, because of its host or its program.
    #[serde(default)]
    pub missing: Vec<String>,
    /// Why the run went on without this variant, if it did.
    #[serde(default)]
    pub dropped: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Leader,
    Follower,
}

/// The leader's calls, by how they were checked.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Calls {
    pub lockstep: u64,
    pub held: u64,
    pub r#async: u64,
    pub local: u64,
}

/// What the leader's shim counts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub calls: Calls,
    pub masked: u64,
    /// Of `calls`, those that no follower has compared.
    pub unchecked: u64,
}

impl Report {
    pub(crate) fn new() -> Self {
        Self {
            format: 1,
            outcome: Outcome::Failed,
            variants: Vec::new(),
            calls: Calls::default(),
            divergences: Vec::new(),
            error: None,
            notes: Vec::new(),
            relaxations: Vec::new(),
            unprotected: false,
            restarts: 0,
            hand_overs: 0,
            masked: 0,
            contained: 0,
            trial: None,
        }
    }

    pub(crate) fn counts(&self) -> Counts {
        Counts { calls: self.calls, masked: self.masked, unchecked: 0 }
    }

    pub(crate) fn set_counts(&mut self, counts: Counts) {
        (self.calls, self.masked) = (counts.calls, counts.masked);
        if let Some(trial) = &mut self.trial {
            trial.calls = self.calls.lockstep.saturating_add(self.calls.held).saturating_add(self.calls.r#async);
            trial.unchecked_calls = counts.unchecked.min(trial.calls);
        }
    }
}
