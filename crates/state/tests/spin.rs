//! Which runs of samples count as spinning.

use fastrand::Rng;
use mvx_state::spin::{Activity, SpinDetector};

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
