//! Decides how long to wait before a restart, and when to give up.

use std::time::Duration;

const FIRST_DELAY: Duration = Duration::from_millis(25);
const LONGEST_DELAY: Duration = Duration::from_secs(10);
/// Variants that have run for this long end a series of restarts.
const SETTLED: Duration = Duration::from_secs(60);

/// The delay doubles, so that an attacker cannot try layouts at speed.
pub struct Backoff {
    limit: u32,
    in_a_row: u32,
}

impl Backoff {
    pub fn new(limit: u32) -> Self {
        Self { limit, in_a_row: 0 }
    }

    /// The delay before the next start, if there may be one after variants that have `lasted` this long.
    pub(super) fn after(&mut self, lasted: Duration) -> Option<Duration> {
        let before = if lasted >= SETTLED { 0 } else { self.in_a_row };
        self.in_a_row = before.saturating_add(1);
        (before < self.limit).then(|| FIRST_DELAY.saturating_mul(2u32.saturating_pow(before)).min(LONGEST_DELAY))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_the_limit() {
        let mut backoff = Backoff::new(3);
        let delays = [(); 4].map(|()| backoff.after(Duration::ZERO).map(|delay| delay.as_millis()));
        assert_eq!(delays, [Some(25), Some(50), Some(100), None]);
    }

    #[test]
    fn a_run_that_lasts_starts_a_new_series() {
        let mut backoff = Backoff::new(1);
        assert_eq!([Duration::ZERO, SETTLED].map(|lasted| backoff.after(lasted)), [Some(FIRST_DELAY); 2]);
    }

    #[test]
    fn the_delay_is_bounded() {
        let mut backoff = Backoff::new(u32::MAX);
        assert_eq!((0..100).filter_map(|_| backoff.after(Duration::ZERO)).last(), Some(LONGEST_DELAY));
    }
}
