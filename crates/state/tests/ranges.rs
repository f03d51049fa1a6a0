//! Free ranges and file mappings against a model that has one entry for each address.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;
use mvx_abi::request::FileId;
use mvx_state::file_mappings::{FileMapping, FileMappings};
use mvx_state::ranges::FreeRanges;

const END: u64 = 64;

fn any_range(rng: &mut Rng) -> Range<u64> {
    let start = rng.u64(0..END);
    start..(start + rng.u64(0..16)).min(END)
}

#[test]
fn free_ranges_give_the_highest_place() {
    for seed in 0..200 {
        let (mut rng, whole) = (Rng::with_seed(seed), 8..56);
        let mut free = FreeRanges::new(whole.clone());
        let mut model: Vec<_> = (0..END).map(|address| whole.contains(&address)).collect();
        for _ in 0..100 {
            let (range, frees) = (any_range(&mut rng), rng.bool());
            if frees {
                free.insert(&range)
            } else {
                free.remove(&range)
            }
            range.for_each(|address| model[address as usize] = frees && whole.contains(&address));

            let is_free = |range: Range<u64>| range.into_iter().all(|address| model[address as usize]);
            let length = rng.u64(1..20);
            assert_eq!(free.highest(length), (0..=END - length).rfind(|at| is_free(*at..at + length)), "seed {seed}");
            let probe = any_range(&mut rng);
            assert!(free.within(&probe).flatten().eq(probe.clone().filter(|at| model[*at as usize])), "seed {seed}");
            assert!(probe.is_empty() || free.contains(&probe) == is_free(probe), "seed {seed}");
        }
    }
}

#[test]
fn each_address_keeps_its_offset_in_its_file() {
    for seed in 0..200 {
        let (mut rng, mut files, mut model) = (Rng::with_seed(seed), FileMappings::NONE, [None; END as usize]);
        for step in 0..60 {
            let (range, id, offset, is_shared) = (any_range(&mut rng), FileId([step, 0]), rng.u64(0..999), rng.bool());
            let maps = rng.bool();
            if maps {
                files.insert(FileMapping { range: range.clone(), id, offset, is_shared, ..Default::default() });
            } else {
                files.remove(&range);
            }
            let before = model;
            range.zip(offset..).for_each(|(at, offset)| model[at as usize] = maps.then_some((id, offset, is_shared)));

            let found: Vec<_> = (0..END)
                .map(|at| files.at(at).map(|it| (it.id, it.offset + at - it.range.start, it.is_shared)))
                .collect();
            assert_eq!(found, model, "seed {seed}");
            let probe = any_range(&mut rng);
            let has_shared = probe.clone().any(|at| matches!(model[at as usize], Some((_, _, true))));
            assert_eq!(files.within(&probe).any(|it| it.is_shared), has_shared, "seed {seed}");
            let ids =
                |model: &[Option<(FileId, u64, bool)>]| BTreeSet::from_iter(model.iter().flatten().map(|it| it.0));
            let unmapped = BTreeSet::from_iter(std::iter::from_fn(|| files.take_unmapped()));
            assert_eq!(unmapped, &ids(&before) - &ids(&model), "seed {seed}");
        }
    }
}
