//! What a process has had of the processors.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub used: Duration,
    /// One of its threads waits for a processor or a disk, or runs.
    pub is_runnable: bool,
}
