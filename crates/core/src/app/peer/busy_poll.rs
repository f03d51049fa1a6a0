//! Keeps a peer awake while a leader's round trips follow closely on each other. Waking a process on an idle processor
//! costs more than the work that it is woken for.

use std::time::{Duration, Instant};

/// It polls after work that has come this soon after the work before.
const WINDOW: Duration = Duration::from_millis(1);
/// And for this long. Any more would take the processor from the follower.
const PATIENCE: Duration = Duration::from_micros(100);
/// A yield that takes this long shows a busy neighbour, from which a process that sleeps gets the processor sooner.
const LONG_YIELD: Duration = Duration::from_micros(200);
/// For so many pieces of work it then sleeps.
const CROWDED: u32 = 16;

#[derive(Default)]
pub struct BusyPoll {
    last_work: Option<Instant>,
    is_on: bool,
    crowded: u32,
}

impl BusyPoll {
    pub fn is_on(&self) -> bool {
        self.is_on
    }

    pub fn note_work(&mut self) {
        let now = Instant::now();
        self.crowded = self.crowded.saturating_sub(1);
        self.is_on = self.last_work.replace(now).is_some_and(|last| now - last < WINDOW) && self.crowded == 0;
    }

    /// After a look that has found nothing. Gives the processor to whoever can use it.
    pub fn note_no_work(&mut self) {
        let start = Instant::now();
        self.is_on &= self.last_work.is_some_and(|last| start - last < PATIENCE);
        std::thread::yield_now();
        if start.elapsed() > LONG_YIELD {
            (self.is_on, self.crowded) = (false, CROWDED);
        }
    }
}
