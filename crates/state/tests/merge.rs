//! What a follower takes from the leader's view of a mapped file, and what it keeps.

use bytemuck::{cast_slice, cast_slice_mut};
use mvx_state::merge::Change;

const LEADERS: u64 = 0x1234_5678_9abc;
const OWN: u64 = 0x3234_5678_9abc;

fn change<'a>(old: &'a [u64], new: &'a [u64], own: &'a mut [u64]) -> Change<'a> {
    Change { old: cast_slice(old), new: cast_slice(new), own: cast_slice_mut(own) }
}

#[test]
fn stores_of_the_program_show_no_outsider_even_if_they_differ() {
    assert!(!change(&[0, 0, 0, 5], &[1, LEADERS, 7, 5], &mut [1, OWN, 8, 5]).shows_outsider());
    assert!(change(&[0, 0], &[LEADERS, 1], &mut [OWN, 0]).shows_outsider());
}

#[test]
fn an_outsider_wins_but_for_own_addresses_and_words_that_have_not_changed() {
    let mut own = [0, 1, OWN, 8, 0];
    change(&[0, 0, 0, 7, 0], &[3, 2, LEADERS, 7, LEADERS], &mut own).apply();
    assert_eq!(own, [3, 2, OWN, 8, LEADERS]);
}
