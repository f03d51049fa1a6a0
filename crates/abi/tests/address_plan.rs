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
    for (top, random) in TOPS.into_iter().flat_map(|top| RANDOM.map(|random| (top, random))) {
        let start = DataRange::choose_start(top - 1, 4096, random);
        let ranges_of = |index: usize| {
            let data = DataRange::new(Layout::Shifted, index as u32, start, RANDOM[index % 4]).unwrap();
            let arena = arena_start(top, index, RANDOM[index % 4]);
            [data.heap().start..data.stack_top(), arena..arena + arena_size(arena)]
        };
        let mut ranges: Vec<Range<u64>> = (0..MAX_VARIANTS).flat_map(ranges_of).collect();
        ranges.sort_by_key(|range| range.start);
        assert!(ranges.windows(2).all(|pair| pair[0].end <= pair[1].start), "{ranges:#x?}");
    }
}
