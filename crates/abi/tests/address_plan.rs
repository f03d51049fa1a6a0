//! No address belongs to two variants, or to two purposes.

use std::ops::Range;

use mvx_abi::address_plan::{CodePlan, DataRange, arena_size, arena_start};
use mvx_abi::control::{Layout, MAX_VARIANTS};

const TOPS: [u64; 2] = [1 << 47, 1 << 48];
const RANDOM: [u64; 4] = [0, 255, 0x9e37_79b9_7f4a_7c15, u64::MAX];

#[test]
fn no_two_variants_may_have_code_at_one_address() {
    for top in TOPS {
        let plans: Vec<_> =
            (0..MAX_VARIANTS).map(|index| CodePlan::new(top, index, MAX_VARIANTS - 1).unwrap()).collect();
        for address in (0..top).step_by(1 << 36) {
            assert!(plans.iter().filter(|plan| plan.is_own(address)).count() <= 1, "{address:#x}");
        }
        for (plan, random) in plans[1..].iter().zip(RANDOM.iter().cycle()) {
            assert!(plan.is_own(top - plan.stack_limit(*random).unwrap() - 1));
        }
    }
}

#[test]
fn data_and_arenas_do_not_overlap() {
    let cases = TOPS.into_iter().flat_map(|top| RANDOM.map(|random| (top, random)));
    for ((top, random), variants) in cases.flat_map(|case| (1..=MAX_VARIANTS).map(move |variants| (case, variants))) {
        let start = DataRange::choose_start(top - 1, 4096, random);
        let ranges_of = |index: usize| {
            let data = DataRange::new(Layout::Shifted, [index as u32, variants as u32 - 1], start, RANDOM[index % 4]);
            let arena = arena_start(top, index, RANDOM[index % 4]);
            [data.unwrap().heap().start..data.unwrap().stack_top(), arena..arena + arena_size(arena)]
        };
        let mut ranges: Vec<Range<u64>> = (0..variants).flat_map(ranges_of).collect();
        ranges.sort_by_key(|range| range.start);
        assert!(ranges.windows(2).all(|pair| pair[0].end <= pair[1].start), "{ranges:#x?}");
    }
}

#[test]
fn an_address_has_as_many_digits_in_every_variant() {
    let (top, last) = (TOPS[0], MAX_VARIANTS - 1);
    let digits = |address: u64| (format!("{address:x}").len(), address.to_string().len());
    for (random, layout) in RANDOM.into_iter().zip([Layout::Shifted, Layout::SameData].into_iter().cycle()) {
        let start = DataRange::choose_start(top - 1, 4096, random);
        let highest = DataRange::new(layout, [last as u32; 2], start, 255).unwrap().stack_top();
        assert_eq!([digits(start), digits(highest)], [(12, 14); 2]);
    }
    let plan = CodePlan::new(top, last, last).unwrap();
    let lowest_library = (top / 2..top).step_by(1 << 30).find(|address| plan.is_own(*address)).unwrap();
    assert_eq!(digits(lowest_library), digits(top - 1));
}

#[test]
fn the_mappings_of_go_variants_are_apart_in_one_block() {
    for (followers, random) in (1..16).flat_map(|followers| RANDOM.map(|random| (followers, random))) {
        let start = DataRange::choose_start(u64::MAX, 4096, random);
        let range_of = |variant| DataRange::for_go(Layout::Shifted, [variant, followers], start, random).unwrap();
        for (one, other) in (0..=followers).flat_map(|one| (0..=followers).map(move |other| (one, other))) {
            let mappings = range_of(one).mappings();
            for address in [mappings.start, mappings.end - 1] {
                assert_eq!(address >> 37, range_of(other).mappings().start >> 37);
                assert_eq!(range_of(other).contains(address), one == other);
            }
        }
    }
}
