//! `Turn` and `Tickets` among real threads.
#![cfg(not(loom))]

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};
use std::sync::{Condvar, Mutex};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use mvx_ring::pages::VariantPage;
use mvx_ring::turn::Futex;

const PATIENCE: Duration = Duration::from_secs(30);

/// The sleepers, oldest first, each with the address of its word.
static QUEUE: Mutex<Vec<(usize, ThreadId)>> = Mutex::new(Vec::new());
static CHANGED: Condvar = Condvar::new();

struct Queue;

impl Futex for Queue {
    fn wait(word: &AtomicU32, seen: u32, limit: Option<Duration>) -> bool {
        let (mut queue, own) = (QUEUE.lock().unwrap(), (word.as_ptr().addr(), thread::current().id()));
        if word.load(SeqCst) != seen {
            return false;
        }
        queue.push(own);
        let (mut queue, wait) =
            CHANGED.wait_timeout_while(queue, limit.unwrap_or(PATIENCE), |queue| queue.contains(&own)).unwrap();
        queue.retain(|sleeper| *sleeper != own);
        drop(queue);
        assert!(limit.is_some() || !wait.timed_out(), "a wake-up was lost");
        wait.timed_out()
    }

    fn wake(word: &AtomicU32, count: u32) -> bool {
        let mut queue = QUEUE.lock().unwrap();
        let woken = queue.extract_if(.., |sleeper| sleeper.0 == word.as_ptr().addr()).take(count as usize).count();
        CHANGED.notify_all();
        woken > 0
    }
}

#[expect(unsafe_code)]
fn page() -> Box<VariantPage> {
    // SAFETY: a page is valid whatever its bytes.
    unsafe { Box::new_zeroed().assume_init() }
}

fn until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "the condition never held");
        thread::yield_now();
    }
}

#[test]
fn one_thread_holds_the_turn_at_a_time() {
    let (turn, count) = (&page().turn, &AtomicU32::new(0));
    thread::scope(|scope| {
        for id in 1..=4 {
            scope.spawn(move || {
                for round in 0..200 {
                    turn.take::<Queue>(id);
                    let seen = count.load(Relaxed);
                    thread::yield_now();
                    assert_eq!(turn.holder(), Some(id));
                    count.store(seen + 1, Relaxed);
                    if round % 3 == 0 { turn.offer::<Queue>() } else { turn.release::<Queue>() }
                }
            });
        }
    });
    assert_eq!((count.load(Relaxed), turn.holder()), (800, None));
}

#[test]
fn a_holder_that_yields_only_when_its_slice_is_spent_starves_nobody() {
    let (turn, has_run) = (&page().turn, AtomicBool::new(false));
    turn.take::<Queue>(1);
    assert!(!turn.is_slice_spent());
    thread::scope(|scope| {
        scope.spawn(|| {
            turn.take::<Queue>(2);
            has_run.store(true, Relaxed);
            turn.release::<Queue>();
        });
        until(|| {
            if turn.is_slice_spent() {
                turn.release::<Queue>();
                turn.take::<Queue>(1);
            }
            has_run.load(Relaxed)
        });
    });
}

#[test]
fn an_offer_to_nobody_frees_the_turn() {
    struct Alone;
    impl Futex for Alone {
        fn wait(_: &AtomicU32, _: u32, _: Option<Duration>) -> bool {
            panic!("the only thread waits");
        }
        fn wake(_: &AtomicU32, _: u32) -> bool {
            false
        }
    }
    let turn = &page().turn;
    turn.take::<Alone>(1);
    turn.offer::<Alone>();
    assert_eq!(turn.holder(), None);
    turn.take::<Alone>(1);
    assert_eq!(turn.holder(), Some(1));
}

#[test]
fn tickets_are_used_in_order_across_the_wrap() {
    let (tickets, order) = (&page().tickets, &Mutex::new(Vec::new()));
    let all: Vec<u32> = (0..300).map(|index| (u32::MAX - 150).wrapping_add(index)).collect();
    tickets.advance::<Queue>(all[0] - 1);
    assert!(tickets.is_next(all[0]) && !tickets.is_used(all[0]) && !tickets.is_next(all[299]));
    thread::scope(|scope| {
        for own in (0..3).rev().map(|first| all[first..].iter().step_by(3)) {
            scope.spawn(move || {
                for &ticket in own {
                    tickets.wait_for::<Queue>(ticket);
                    order.lock().unwrap().push(ticket);
                    tickets.advance::<Queue>(ticket);
                }
            });
        }
    });
    assert_eq!(*order.lock().unwrap(), all);
    assert!(tickets.is_used(all[0]));
}
