//! Decides whether a divergence can be kept to its process.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{Finding, Standing};
use crate::model::report::DivergenceKind;

/// A forked process has its parent's addresses, so each that is replaced gives an attacker one more guess at them.
const MOST: usize = 64;
const PERIOD: Duration = Duration::from_secs(3600);
/// For so long after missed turns, a difference in a process that shares memory is put down to that memory.
const DOUBT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Containment {
    recent: VecDeque<Instant>,
    pub missed_turns_at: Option<Instant>,
}

impl Containment {
    /// Counts the divergence, or says why the whole run must end.
    pub fn admit(&mut self, finding: &Finding, now: Instant) -> Result<(), String> {
        self.recent.retain(|time| now - *time < PERIOD);
        let is_in_doubt = finding.shares_memory && self.missed_turns_at.is_some_and(|time| now - time < DOUBT);
        if finding.standing == Standing::Root {
            Err("this process has no parent in the run that could replace it".into())
        } else if is_in_doubt && finding.divergence.kind == DivergenceKind::Argument {
            Err("it shares memory with a contained process, and that memory can no longer be trusted to agree".into())
        } else if self.recent.len() == MOST {
            Err(format!("{MOST} processes have been contained within an hour, which is the limit"))
        } else {
            self.recent.push_back(now);
            Ok(())
        }
    }
}
