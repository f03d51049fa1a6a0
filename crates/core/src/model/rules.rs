//! The options that every shim obeys, on any host.

use mvx_abi::control;
use serde::{Deserialize, Serialize};

/// Which calls wait until every follower has agreed to them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// Every checked call.
    Strict = control::Policy::Strict as isize,
    /// Output and critical calls.
    #[default]
    Safe = control::Policy::Safe as isize,
    /// Critical calls. Output leaves at once, and is compared afterwards.
    Fast = control::Policy::Fast as isize,
}

/// How the threads of one process run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Threads {
    /// One at a time, in the leader's order. Right for any program.
    #[default]
    Serial,
    /// At once, taking locks in the leader's order. Only for programs that share data under pthread locks alone.
    Parallel,
}

/// How the variants' data addresses relate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    /// A follower's heap and mappings are the leader's plus a random multiple of 4 GiB.
    #[default]
    Shifted = control::Layout::Shifted as isize,
    /// The kernel chooses them for each variant.
    Independent = control::Layout::Independent as isize,
    /// Heap, mappings and stacks have the same addresses, so a leaked data pointer goes unnoticed.
    SameData = control::Layout::SameData as isize,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub policy: Policy,
    pub threads: Threads,
    /// See `Settings::control`.
    pub control: u8,
}

impl Rules {
    pub(crate) fn settings(self) -> control::Settings {
        let parallel_threads = (self.threads == Threads::Parallel).into();
        control::Settings { policy: self.policy as u32, parallel_threads, control: self.control, ..Default::default() }
    }
}
