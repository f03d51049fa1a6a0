//! The report of a run. Its JSON is a fixed interface: fields are added, never changed.

use std::fmt;

use serde::{Deserialize, Serialize};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DivergenceKind {
    /// The variants made different calls.
    Call,
    /// They made the same call with different arguments.
    Argument,
    /// One faulted or died, and the others did not.
    Crash,
    /// One stayed away from a call that another had reached.
    Timeout,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Divergence {
    pub kind: DivergenceKind,
    /// What happened, in a sentence.
    pub summary: String,
    /// The leader's call, or else the only one that was made.
    pub syscall: Option<String>,
    pub argument: Option<String>,
    /// The first byte of the argument that differs.
    pub offset: Option<u64>,
    /// The process and thread, by their ids in the leader.
    pub pid: u32,
    pub tid: Option<u32>,
    pub variants: Vec<Witness>,
    /// The calls that led up to it, oldest first.
    pub history: Vec<String>,
    pub hint: Option<String>,
}

/// What one variant did.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Witness {
    pub index: usize,
    pub call: String,
    /// Of the argument that differs; of a buffer, a window around the difference.
    pub value: Option<String>,
}

impl Report {
    pub(crate) fn new() -> Self {
        let (variants, divergences, notes) = Default::default();
        Self { format: 1, outcome: Outcome::Failed, variants, calls: Calls::default(), divergences, error: None, notes }
    }
}

pub(crate) fn variant_name(index: usize) -> String {
    if index == 0 { "the leader".into() } else { format!("follower {index}") }
}

impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "variants diverged in process {}", self.pid)?;
        if let Some(tid) = self.tid.filter(|tid| *tid != self.pid) {
            write!(f, ", thread {tid}")?;
        }
        write!(f, ": {}", self.summary)?;
        let label = |witness: &Witness| variant_name(witness.index).replace("the ", "") + ":";
        for witness in &self.variants {
            write!(f, "\n  {:<12} {}", label(witness), witness.call)?;
        }
        if let Some(argument) = &self.argument {
            write!(
                f,
                "\n  {argument}{}:",
                self.offset.map_or(String::new(), |offset| format!(", around byte {offset}"))
            )?;
        }
        for (witness, value) in self.variants.iter().filter_map(|witness| Some((witness, witness.value.as_ref()?))) {
            write!(f, "\n    {:<12} {value}", label(witness))?;
        }
        if !self.history.is_empty() {
            write!(f, "\n  the calls before it:\n    {}", self.history.join("\n    "))?;
        }
        self.hint.iter().try_for_each(|hint| write!(f, "\n  hint: {hint}"))
    }
}
