//! A divergence, as the report holds it and as a person reads it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Response, variant_name};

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
    /// What mvx did about it.
    #[serde(default)]
    pub response: Response,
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
        self.hint.iter().try_for_each(|hint| write!(f, "\n  hint: {hint}"))?;
        self.response.fmt(f)
    }
}
