//! Tells a thread that waits in a loop from one that computes, by samples of its registers, and finds where
//! in that loop a follower has to stop.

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
    has_repeated: bool,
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
        Self { states: [0; HISTORY], samples: 0, score: 0, has_repeated: false }
    }
}

impl SpinDetector {
    /// Whether every sample has been new.
    pub fn counts(&self) -> bool {
        !self.has_repeated
    }

    /// `state` is a hash of the registers. `is_at_hint` says that the thread is at a `pause` or the like.
    pub fn add(&mut self, state: u64, is_at_hint: bool) -> Activity {
        let is_repeat = self.states[..self.samples.min(HISTORY)].contains(&state);
        self.has_repeated |= is_repeat;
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

/// Where a thread is, in terms that are the same in every variant of one build.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// The instruction's offset in its page.
    pub place: u32,
    /// A byte for each of some registers and stack slots. They tell apart the calls of one function, such as a lock's.
    pub words: [u8; 32],
}

impl Position {
    pub fn new(instruction: u64, stack_pointer: u64, mut words: impl Iterator<Item = u64>) -> Self {
        const PAGE: u64 = 4096;
        /// The kernel starts each variant's main stack at another offset in its page.
        const STACK: u64 = 8 << 20;
        let digest = |word: u64| {
            let offset = word.wrapping_sub(if word.abs_diff(stack_pointer) < STACK { stack_pointer } else { 0 }) % PAGE;
            (offset ^ offset >> 8) as u8
        };
        Self { place: (instruction % PAGE) as u32, words: [(); 32].map(|()| words.next().map_or(0, digest)) }
    }

    /// The words of a loop that `counts` are unlike the other's wherever it is.
    pub fn distance(&self, other: &Self, counts: bool) -> u32 {
        let words = self.words.iter().zip(other.words).filter(|(own, other)| !counts && *own != other).count();
        (words + usize::from(self.place != other.place) * (self.words.len() + 1)) as u32
    }
}

/// A follower's search for the leader's position in a loop. Elsewhere in it, the thread may hold other locks.
///
/// With a stack canary among the words, or in another build, nothing equals the leader's position. The nearest will do.
#[derive(Clone, Copy, Default)]
pub struct PositionSearch {
    least_distance: Option<u32>,
    /// The state from which the thread has been single-stepped, and whether it has come back to that.
    start: Option<(u64, bool)>,
    steps: u32,
    /// A bit for each instruction sampled, by its hash: a measure of the loop's length.
    places: u64,
    samples: u32,
}

impl PositionSearch {
    const MOST_STEPS: u32 = 4096;

    /// Whether to go on by single steps, where the processor has them. Some instructions are hardly ever sampled.
    pub fn wants_step(&self) -> bool {
        self.steps < Self::MOST_STEPS
    }

    /// Whether to stop after a single step, `distance` from the leader. One pass finds the least, and the next stops there.
    pub fn after_step(&mut self, state: u64, distance: u32) -> bool {
        let least = self.least(distance);
        let (start, has_passed) =
            self.start.map_or((state, false), |(start, passed)| (start, passed || start == state));
        (self.start, self.steps) = (Some((start, has_passed)), self.steps + 1);
        distance == 0 || has_passed && distance == least
    }

    /// The same after a sample at `place`.
    pub fn after_sample(&mut self, place: u32, distance: u32) -> bool {
        const SAMPLES_FOR_EACH_PLACE: u32 = 16;
        self.places |= 1 << (place.wrapping_mul(0x9e37_79b9) >> 26);
        self.samples = self.samples.saturating_add(1);
        let rounds = self.samples / (SAMPLES_FOR_EACH_PLACE * self.places.count_ones());
        distance == 0 || distance < self.least(distance) + rounds
    }

    fn least(&mut self, distance: u32) -> u32 {
        *self.least_distance.insert(distance.min(self.least_distance.unwrap_or(distance)))
    }
}
