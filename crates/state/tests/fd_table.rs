//! The descriptor table against a model of the kernel's.

use std::collections::BTreeMap;

use fastrand::Rng;
use mvx_state::fd_table::{FdTable, Special, Status};

#[test]
fn numbers_lead_to_the_files_that_the_kernel_has() {
    for seed in 0..200 {
        let (mut rng, mut table) = (Rng::with_seed(seed), FdTable::default());
        // Each number's file, named by the step that opened it. Every third file is special.
        let mut model = BTreeMap::<i32, u64>::new();
        for step in 1..300 {
            let (fd, other) = (rng.i32(0..150), rng.i32(0..150));
            match rng.u8(0..6) {
                0..3 => {
                    table.open(fd).unwrap().unwritten = step;
                    if step % 3 == 0 {
                        table.set_special(fd, Special::Signalfd);
                    }
                    model.insert(fd, step);
                }
                3 | 4 if fd != other && model.contains_key(&fd) => {
                    table.duplicate(fd, other);
                    model.insert(other, model[&fd]);
                }
                _ => {
                    let (range, mut released) = (fd as u32..=fd as u32 + rng.u32(0..8), Vec::new());
                    table.close(range.clone(), |file| released.push(file.unwritten));
                    let mut gone: Vec<_> =
                        model.extract_if(.., |fd, _| range.contains(&(*fd as u32))).map(|(_, file)| file).collect();
                    gone.retain(|file| !model.values().any(|other| other == file));
                    gone.sort_unstable();
                    gone.dedup();
                    released.sort_unstable();
                    assert_eq!(released, gone, "seed {seed}");
                }
            }
            let found: BTreeMap<_, _> = table.iter().map(|(fd, file)| (fd, file.unwritten)).collect();
            assert_eq!(found, model, "seed {seed}");
            let special = model.iter().filter(|(_, file)| *file % 3 == 0);
            assert_eq!(table.special_bits(), special.fold(0, |bits, (fd, _)| bits | 1 << (fd % 64)), "seed {seed}");
        }
    }
}

#[test]
fn a_fork_shares_every_file_and_no_view() {
    let mut parent = FdTable::default();
    parent.open(3).unwrap().status = Some(Status::default());
    parent.set_special(3, Special::Addresses);
    parent.open(4).unwrap().is_read_only = true;
    let mut child = parent.fork();
    assert!(parent.iter().chain(child.iter()).all(|(_, file)| !file.is_private));
    assert_eq!((parent.special_bits(), child.special_bits()), (1 << 3, 0));
    assert!(child.get(3).unwrap().status.is_none() && child.get(4).unwrap().is_read_only);
}

#[test]
fn an_inherited_descriptor_and_its_duplicate_are_one_file() {
    let mut table = FdTable::default();
    table.duplicate(1, 70);
    table.get(1).unwrap().is_epoll = true;
    assert!(table.get(70).is_some_and(|file| file.is_epoll && !file.is_private));
}

#[test]
fn absurd_numbers_cost_nothing() {
    let mut table = FdTable::default();
    assert!(table.open(-1).is_none() && table.open(i32::MAX).is_none());
    table.duplicate(-1, 0);
    table.close(0..=u32::MAX, |_| panic!("nothing was open"));
}
