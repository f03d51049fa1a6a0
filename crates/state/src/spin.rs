//! Tells a thread that waits in a loop from one that computes, by samples of its registers.

const HISTORY: usize = 64;
/// A state that was seen before counts twice as much as an instruction for waiting, since a loop may count those.
const REPEAT: u32 = 2;
const HINT: u32 = 1;
const ENOUGH: u32 = 6;

#[derive(Clone, Copy)]
pub struct SpinDetector {
    states: [u64; HISTORY],
    samples: usize,
    score: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Computing,
    /// More samples will tell.
    MaybeSpinning,
    Spinning,
}

impl Default for SpinDetector {
    fn default() -> Self {
        Self { states: [0; HISTORY], samples: 0, score: 0 }
    }
}

impl SpinDetector {
    /// `state` is a hash of the registers. `is_at_hint` says that the thread is at a `pause` or the like.
    pub fn add(&mut self, state: u64, is_at_hint: bool) -> Activity {
        let is_repeat = self.states[..self.samples.min(HISTORY)].contains(&state);
        self.states[self.samples % HISTORY] = state;
        self.samples = self.samples.wrapping_add(1);
        if !is_repeat && !is_at_hint {
            self.score = self.score.saturating_sub(1);
            return Activity::Computing;
        }
        self.score = ENOUGH.min(self.score + if is_repeat { REPEAT } else { HINT });
        if self.score == ENOUGH { Activity::Spinning } else { Activity::MaybeSpinning }
    }
}
