//! What leaves the held queue is what entered it, in the same order, and none of it before its call is agreed.

use fastrand::Rng;
use mvx_state::fd_table::FileKind;
use mvx_state::held_queue::{Action, File, HeldQueue, LARGEST_SEND};

#[test]
fn bytes_and_options_keep_the_programs_order() {
    for seed in 0..100 {
        let (mut rng, mut queue) = (Rng::with_seed(seed), HeldQueue::default());
        for _ in 0..3 {
            // Each byte, with its socket, what is done with it, and the call that queued it.
            let mut entered = Vec::new();
            for call in (1..).take(rng.usize(0..400)) {
                if queue.is_full() {
                    break;
                }
                let socket = File { fd: rng.i32(3..5), kind: FileKind::Tcp, inode: rng.u64(0..2) };
                let action = if rng.u8(0..5) == 0 { Action::SetOption { level: 6, name: 1 } } else { SEND };
                let bytes: Vec<_> = (0..rng.usize(1..40)).map(|_| rng.u8(..)).collect();
                // A send that is given up half-way leaves nothing behind.
                queue.spare(rng.usize(0..80)).unwrap().fill(0xee);
                queue.spare(bytes.len()).unwrap().copy_from_slice(&bytes);
                queue.push(socket, bytes.len(), action, call);
                entered.extend(bytes.into_iter().map(|byte| ((socket, action, byte), call)));
            }
            let left: Vec<_> = queue
                .iter()
                .flat_map(|(entry, bytes)| bytes.iter().map(|byte| ((entry.file, entry.action, *byte), entry.calls)))
                .collect();
            assert_eq!((left.len(), queue.length()), (entered.len(), entered.len()), "seed {seed}");
            assert!(left.iter().zip(&entered).all(|(left, entered)| left.0 == entered.0 && left.1 >= entered.1));
            let on_socket = entered.iter().filter(|((socket, ..), _)| socket.inode == 1).count();
            assert_eq!(queue.lengths_for(1).sum::<usize>(), on_socket, "seed {seed}");
            queue.clear();
        }
    }
}

const SEND: Action = Action::Send { flags: 0 };
const SOCKET: File = File { fd: 3, kind: FileKind::Tcp, inode: 1 };

#[test]
fn options_are_never_merged() {
    let mut queue = HeldQueue::default();
    for action in [SEND, SEND, Action::SetOption { level: 6, name: 3 }, Action::SetOption { level: 6, name: 3 }, SEND] {
        queue.spare(4).unwrap();
        queue.push(SOCKET, 4, action, 1);
    }
    assert_eq!(queue.lengths_for(1).collect::<Vec<_>>(), [8, 4, 4, 4]);
}

#[test]
fn the_queue_is_bounded_in_size_and_in_polls() {
    let mut queue = HeldQueue::default();
    assert!(queue.spare(LARGEST_SEND + 1).is_none() && !queue.allows_poll());
    while !queue.is_full() {
        queue.spare(LARGEST_SEND).unwrap();
        queue.push(SOCKET, LARGEST_SEND, SEND, 9);
    }
    assert!(queue.length() <= 1 << 20);
    let polls: Vec<_> = std::iter::from_fn(|| queue.allows_poll().then(|| queue.count_poll())).take(99).collect();
    assert_eq!(polls, [9; 4]);
}
