//! Which runs of samples count as spinning.

use fastrand::Rng;
use mvx_state::spin::{Activity, Position, PositionSearch, SpinDetector};

fn samples_until_spinning(mut next: impl FnMut() -> (u64, bool)) -> Option<usize> {
    let mut detector = SpinDetector::default();
    (1..10_000).find(|_| {
        let (state, is_at_hint) = next();
        detector.add(state, is_at_hint) == Activity::Spinning
    })
}

#[test]
fn a_loop_that_changes_nothing_is_found_soon() {
    for (seed, (states, limit)) in (0..).zip([(1, 4), (3, 12), (100, 200)]) {
        let mut rng = Rng::with_seed(seed);
        assert!(samples_until_spinning(|| (rng.u64(..states), false)).is_some_and(|count| count <= limit), "{states}");
    }
}

#[test]
fn a_loop_that_counts_spins_only_if_it_mostly_pauses() {
    let mut rng = Rng::with_seed(0);
    assert_eq!(samples_until_spinning(|| (rng.u64(..), true)), Some(6));
    assert_eq!(samples_until_spinning(|| (rng.u64(..), false)), None);
    assert_eq!(samples_until_spinning(|| (rng.u64(..), rng.u32(..20) == 0)), None);
}

/// In a function of 20 instructions, as one of three callers has called it. The variants' addresses and canaries differ.
fn position(variant: u64, state: u64) -> Position {
    let (instruction, caller) = (state % 20, state / 20);
    let (code, stack) = (0x5000_0000 << variant, (0x7000_0000 << variant) + 16 * variant);
    Position::new(code + instruction, stack, [code + 100 * caller, stack + 8, 77 * variant].into_iter())
}

#[test]
fn steps_stop_at_the_same_instruction_in_the_same_call() {
    for (start, wanted) in (0..60).flat_map(|start| (0..60).map(move |wanted| (start, wanted))) {
        let (mut search, leaders) = (PositionSearch::default(), position(0, wanted));
        let mut states = (start..start + 121).map(|state| state % 60);
        assert_eq!(states.find(|at| search.after_step(*at, position(1, *at).distance(&leaders, false))), Some(wanted));
    }
}

/// The samples that a follower takes, and where it stops.
fn sample(rng: &mut Rng, leaders: Position) -> (usize, u64) {
    let mut search = PositionSearch::default();
    let mut stops = |own: Position| search.after_sample(own.place, own.distance(&leaders, false));
    std::iter::repeat_with(|| rng.u64(..60)).enumerate().find(|(_, at)| stops(position(1, *at))).unwrap()
}

#[test]
fn samples_mostly_do() {
    let mut rng = Rng::with_seed(0);
    let right = (0..1000).filter(|_| sample(&mut rng, position(0, 47)).1 == 47).count();
    assert!(right > 980, "{right}");
}

#[test]
fn another_build_stops_in_the_end() {
    assert!(sample(&mut Rng::with_seed(0), Position { place: 999, ..position(0, 0) }).0 < 1000);
}
