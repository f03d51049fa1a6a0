//! A core's timers. Time is counted in ticks, so that it stands still while the core is stopped.

use std::time::Duration;

use tokio::time::{Interval, MissedTickBehavior};

pub enum Tick {
    /// Look for variants that are late.
    Watch,
    /// Clean up after dead leaders, and look again at whatever is undecided.
    Tidy,
    /// Send what leaders have logged since the last batch.
    Relay,
}

pub struct Clock {
    watch: Interval,
    tidy: Interval,
    relay: Interval,
}

impl Clock {
    pub fn new(timeout: Duration) -> Self {
        let every = |period: Duration| {
            let mut interval = tokio::time::interval_at(tokio::time::Instant::now() + period, period);
            interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
            interval
        };
        let period = (timeout / 16).clamp(Duration::from_millis(5), Duration::from_millis(250));
        Self { watch: every(period), tidy: every(Duration::from_millis(5)), relay: every(Duration::from_millis(1)) }
    }

    /// Cancel-safe.
    pub async fn next(&mut self, tidies: bool, relays: bool) -> Tick {
        tokio::select! {
            _ = self.watch.tick() => Tick::Watch,
            _ = self.tidy.tick(), if tidies => Tick::Tidy,
            _ = self.relay.tick(), if relays => Tick::Relay,
        }
    }

    pub fn span(&self, ticks: u32) -> Duration {
        self.period().saturating_mul(ticks)
    }

    /// The time between two `Watch` ticks.
    pub fn period(&self) -> Duration {
        self.watch.period()
    }
}
