//! Masks and alternate stacks behave as sigprocmask(2) and sigaltstack(2) say.

use fastrand::Rng;
use linux_raw_sys::errno::{EINVAL, ENOMEM, EPERM};
use linux_raw_sys::general::*;
use mvx_state::signals::{AltStack, SignalMask, bit, signals_in};

#[test]
fn each_signal_is_blocked_as_asked() {
    for seed in 0..100 {
        let (mut rng, mut mask) = (Rng::with_seed(seed), SignalMask::default());
        for _ in 0..50 {
            let (before, set, how) = (mask.get(), rng.u64(..), [SIG_BLOCK, SIG_UNBLOCK, SIG_SETMASK][rng.usize(0..3)]);
            mask.is_stale = false;
            mask.set(mask.changed(how, Some(set)).unwrap());
            let is_blocked = |signal: &u32| match (*signal, how, set & bit(*signal) != 0) {
                (SIGKILL | SIGSTOP, ..) | (_, SIG_UNBLOCK, true) | (_, SIG_SETMASK, false) => false,
                (_, _, is_named) => is_named || before & bit(*signal) != 0,
            };
            assert!(signals_in(mask.get()).eq((1..=64).filter(is_blocked)), "seed {seed}");
            assert_eq!(mask.is_stale, mask.get() != before);
        }
        assert_eq!((mask.changed(99, Some(0)), mask.changed(99, None)), (None, Some(mask.get())));
    }
}

#[test]
fn a_local_change_never_lets_in_what_was_blocked() {
    let mut mask = SignalMask::default();
    mask.set(bit(SIGINT));
    mask.end_checked_call();
    assert!(!mask.count_local_change(bit(SIGTERM)));
    assert_eq!((0..999).take_while(|_| mask.count_local_change(bit(SIGINT) | bit(SIGTERM))).count(), 255);
    mask.end_checked_call();
    assert!(mask.count_local_change(bit(SIGINT)));
}

#[test]
fn an_alternate_stack_cannot_change_while_it_is_in_use() {
    let (mut stack, new) = (AltStack::default(), AltStack { base: 0x10000, flags: 0, size: 0x8000 });
    assert_eq!(stack.as_seen_from(0).flags, SS_DISABLE);
    assert_eq!(stack.set(AltStack { size: 1, ..new }, 0), Err(ENOMEM));
    assert_eq!(stack.set(AltStack { flags: 4, ..new }, 0), Err(EINVAL));
    stack.set(new, 0).unwrap();
    assert_eq!([0x10000, 0x18000].map(|pointer| stack.as_seen_from(pointer).flags), [0, SS_ONSTACK]);
    assert_eq!(stack.set(new, 0x14000), Err(EPERM));
    stack.set(AltStack { flags: SS_AUTODISARM, ..new }, 0).unwrap();
    assert_eq!(stack.set(AltStack { flags: SS_DISABLE, ..new }, 0x14000), Ok(()));
    assert_eq!(stack, AltStack::default());
}
