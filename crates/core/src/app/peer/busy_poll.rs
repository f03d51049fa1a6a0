//! Keeps a peer awake while a leader's round trips follow closely on each other. Waking a process on an idle processor
//! costs more than the work that it is woken for.

use std::time::{Duration, Instant};

/// How long it stays awake after its last work, if that came this soon after the work before.
const WINDOW: Duration = Duration::from_micros(300);

#[derive(Default)]
pub struct BusyPoll {
    last_work: Option<Instant>,
    is_on: bool,
}

impl BusyPoll {
    pub fn is_on(&self) -> bool {
        self.is_on
    }

    pub fn note_work(&mut self) {
        let now = Instant::now();
        self.is_on = self.last_work.replace(now).is_some_and(|last| now - last < WINDOW);
    }

    /// After a look that has found nothing. Gives the processor to whoever can use it.
    pub fn note_no_work(&mut self) {
        self.is_on &= self.last_work.is_some_and(|last| last.elapsed() < WINDOW);
        std::thread::yield_now();
    }
}
