//! A divergence, as the report holds it.

use serde::{Deserialize, Serialize};

use super::Response;
pub use mvx_unwind::{Backtrace, Frame};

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
    /// The program that the leader's process runs, and the name of the thread.
    #[serde(default)]
    pub program: Option<String>,
    #[serde(default)]
    pub thread: Option<String>,
    /// Those that the calls in dispute name.
    #[serde(default)]
    pub descriptors: Vec<Descriptor>,
    /// Numbers in the leader's value, at the difference, that may be addresses.
    #[serde(skip)]
    pub(crate) suspects: Vec<u64>,
}

/// A descriptor of the leader's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Descriptor {
    pub number: i32,
    /// A path, both ends of a connection, or why that is unknown.
    pub target: String,
}

/// What one variant did.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Witness {
    pub index: usize,
    pub call: String,
    /// Of the argument that differs; of a buffer, a window around the difference.
    pub value: Option<String>,
    #[serde(default)]
    pub backtrace: Backtrace,
    /// Set if the leader had not waited at the call: how many more it had made when its backtrace was taken.
    #[serde(default)]
    pub calls_ahead: Option<u64>,
}
