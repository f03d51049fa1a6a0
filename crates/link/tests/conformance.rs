//! What every transport must do. The `rdma` cases need a device, which the lab guest has:
//!
//! ```sh
//! CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER=$PWD/tests/lab/rdma \
//!     cargo test -p mvx-link --features rdma --lib --test conformance
//! ```

use std::cell::Cell;
use std::future::pending;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::join_all;
use mvx_link::{
    CONNECT_TIMEOUT, Error, Key, Listener, MAX_FRAME, Packet, Receiver, Sender, Session, Sessions, Transport, connect,
};
use tokio::sync::mpsc;
use tokio::time::timeout;

/// Generous, for emulated guests.
const LIMIT: Duration = Duration::from_secs(120);

macro_rules! suite {
    ($($case:ident),* $(,)?) => {
        suite!(@ tcp Tcp $($case)*);
        suite!(@ quic Quic $($case)*);
        #[cfg(feature = "rdma")]
        suite!(@ rdma Rdma $($case)*);
    };
    (@ $module:ident $transport:ident $($case:ident)*) => {
        mod $module {
            $(#[tokio::test]
            async fn $case() {
                super::timeout(super::LIMIT, super::$case(super::Transport::$transport)).await.expect("timed out");
            })*
        }
    };
}

suite![
    round_trips,
    a_batch_arrives_in_order,
    both_directions_stream_at_once,
    the_largest_frame_passes_and_a_larger_is_refused,
    a_bad_frame_is_never_skipped,
    close_ends_one_direction,
    close_delivers_though_the_sender_exits,
    close_succeeds_though_the_receiver_exits,
    a_dropped_peer_is_no_clean_end,
    a_stalled_reader_holds_the_sender_back,
    cancelled_calls_lose_nothing,
    both_ends_learn_of_a_wrong_key,
    nobody_listening_is_named,
    a_taken_port_is_named,
    many_peers_connect_at_once,
    connections_outlive_their_listener,
    a_session_survives_cuts,
];

type End = (Sender, Receiver);

async fn listen(transport: Transport) -> (Listener, String, Key) {
    let key = Key::generate().unwrap();
    let listener =
        Listener::bind(transport, &format!("{}:0", mvx_link::own_ip(transport).unwrap()), &key).await.unwrap();
    let address = listener.local_addr().to_string();
    (listener, address, key)
}

/// The listener is gone by the time that this returns.
async fn pair(transport: Transport) -> (End, End) {
    let (mut listener, address, key) = listen(transport).await;
    let near = connect(transport, &address, &key).await.unwrap();
    assert_eq!(near.peer_addr(), listener.local_addr());
    let far = listener.accept().await.unwrap();
    assert_eq!(far.peer_addr().ip(), listener.local_addr().ip());
    (near.split(), far.split())
}

/// A message that shows any loss, repetition or swap of its parts.
fn text(number: usize, size: usize) -> String {
    let mut text = format!("{number:06},").repeat(size / 7 + 1);
    text.truncate(size);
    text
}

async fn send_all(sender: &mut Sender, count: usize, size: usize) {
    for number in 0..count {
        sender.send(&text(number, size)).await.unwrap();
    }
    sender.close().await.unwrap();
}

async fn expect_all(receiver: &mut Receiver, count: usize, size: usize) {
    for number in 0..count {
        assert!(receiver.recv().await.unwrap() == Some(text(number, size)), "message {number} differs");
    }
    assert_eq!(receiver.recv::<String>().await.unwrap(), None);
}

async fn round_trips(transport: Transport) {
    let ((mut sender, mut receiver), (mut echo, mut heard)) = pair(transport).await;
    tokio::spawn(async move {
        while let Some(number) = heard.recv::<u32>().await.unwrap() {
            echo.send(&(number + 1)).await.unwrap();
        }
    });
    for number in 0..200u32 {
        sender.send(&number).await.unwrap();
        assert_eq!(receiver.recv().await.unwrap(), Some(number + 1));
    }
}

async fn a_batch_arrives_in_order(transport: Transport) {
    let ((mut sender, _near), (_far, mut receiver)) = pair(transport).await;
    for number in 0..5000 {
        sender.queue(&text(number, 50)).unwrap();
    }
    assert_eq!(sender.queued(), 5000 * (4 + 1 + 50));
    tokio::join!(async { sender.close().await.unwrap() }, expect_all(&mut receiver, 5000, 50));
    assert_eq!(sender.queued(), 0);
}

async fn both_directions_stream_at_once(transport: Transport) {
    let (near, far) = pair(transport).await;
    let tasks = [near, far].map(|(mut sender, mut receiver)| {
        [
            tokio::spawn(async move { send_all(&mut sender, 50, 100_000).await }),
            tokio::spawn(async move { expect_all(&mut receiver, 50, 100_000).await }),
        ]
    });
    for task in tasks.into_iter().flatten() {
        task.await.unwrap();
    }
}

async fn the_largest_frame_passes_and_a_larger_is_refused(transport: Transport) {
    // bincode spends five bytes on the length of such a string.
    let largest = MAX_FRAME - 5;
    let ((mut sender, _near), (_far, mut receiver)) = pair(transport).await;
    let error = sender.queue(&text(0, largest + 1)).unwrap_err();
    assert!(matches!(error, Error::Oversized { size, .. } if size == MAX_FRAME + 1), "{error}");
    assert_eq!(sender.queued(), 0);
    tokio::join!(send_all(&mut sender, 1, largest), expect_all(&mut receiver, 1, largest));
}

async fn a_bad_frame_is_never_skipped(transport: Transport) {
    let ((mut sender, _near), (_far, mut receiver)) = pair(transport).await;
    sender.send(&7u8).await.unwrap();
    sender.send(&true).await.unwrap();
    for _ in 0..2 {
        assert!(matches!(receiver.recv::<bool>().await, Err(Error::Malformed { .. })));
    }
}

async fn close_ends_one_direction(transport: Transport) {
    let (mut near, mut far) = pair(transport).await;
    send_all(&mut near.0, 1, 10).await;
    near.0.close().await.unwrap();
    assert!(matches!(near.0.send("late").await, Err(Error::Lost { .. })));
    expect_all(&mut far.1, 1, 10).await;
    send_all(&mut far.0, 3, 10).await;
    expect_all(&mut near.1, 3, 10).await;
}

/// Runs `main` on a runtime that ends with it, background tasks and all.
fn like_a_process(main: impl Future<Output = ()> + Send + 'static) -> tokio::task::JoinHandle<()> {
    tokio::task::spawn_blocking(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(main);
    })
}

async fn close_delivers_though_the_sender_exits(transport: Transport) {
    let (mut listener, address, key) = listen(transport).await;
    let exiting = like_a_process(async move {
        let (mut sender, mut receiver) = connect(transport, &address, &key).await.unwrap().split();
        // The second message stays unread.
        assert_eq!(receiver.recv().await.unwrap(), Some(true));
        send_all(&mut sender, 30, 100_000).await;
    });
    let (mut sender, mut receiver) = listener.accept().await.unwrap().split();
    sender.send(&true).await.unwrap();
    sender.send(&text(0, 200_000)).await.unwrap();
    expect_all(&mut receiver, 30, 100_000).await;
    exiting.await.unwrap();
}

async fn close_succeeds_though_the_receiver_exits(transport: Transport) {
    let (mut listener, address, key) = listen(transport).await;
    let exiting = like_a_process(async move {
        let (mut sender, mut receiver) = connect(transport, &address, &key).await.unwrap().split();
        sender.send(&true).await.unwrap();
        expect_all(&mut receiver, 0, 0).await;
    });
    let (mut sender, mut receiver) = listener.accept().await.unwrap().split();
    assert_eq!(receiver.recv().await.unwrap(), Some(true));
    sender.close().await.unwrap();
    exiting.await.unwrap();
}

async fn a_dropped_peer_is_no_clean_end(transport: Transport) {
    let (near, (mut sender, mut receiver)) = pair(transport).await;
    drop(near);
    let error = receiver.recv::<u8>().await.unwrap_err();
    assert!(matches!(error, Error::Lost { .. }), "{error}");
    while sender.send(&0u8).await.is_ok() {
        tokio::task::yield_now().await;
    }
}

async fn a_stalled_reader_holds_the_sender_back(transport: Transport) {
    const SIZE: usize = 256 << 10;
    let ((mut sender, _near), (_far, mut receiver)) = pair(transport).await;
    let mut count = 0;
    loop {
        sender.queue(&text(count, SIZE)).unwrap();
        count += 1;
        assert!(count * SIZE < 32 << 20, "the link buffers without bound");
        match timeout(Duration::from_millis(500), sender.flush()).await {
            Ok(flushed) => flushed.unwrap(),
            Err(_) => break,
        }
    }
    tokio::join!(async { sender.close().await.unwrap() }, expect_all(&mut receiver, count, SIZE));
}

/// Polls a fresh future once each turn, so that every wait is a cancellation.
macro_rules! cancelling {
    ($call:expr) => {
        loop {
            match $call.now_or_never() {
                Some(outcome) => break outcome.unwrap(),
                None => tokio::task::yield_now().await,
            }
        }
    };
}

async fn cancelled_calls_lose_nothing(transport: Transport) {
    let (mut listener, address, key) = listen(transport).await;
    let sending = async {
        let (mut sender, _receiver) = connect(transport, &address, &key).await.unwrap().split();
        for number in 0..10 {
            sender.queue(&text(number, 300_000)).unwrap();
        }
        cancelling!(sender.close());
        pending().await
    };
    let receiving = async {
        let (_sender, mut receiver) = cancelling!(listener.accept()).split();
        for number in 0..10 {
            assert!(cancelling!(receiver.recv()) == Some(text(number, 300_000)));
        }
        assert_eq!(cancelling!(receiver.recv::<String>()), None);
    };
    tokio::select! { () = sending => {}, () = receiving => {} }
}

async fn both_ends_learn_of_a_wrong_key(transport: Transport) {
    let (mut listener, address, key) = listen(transport).await;
    let error = connect(transport, &address, &Key::generate().unwrap()).await.unwrap_err();
    assert!(matches!(&error, Error::WrongKey { peer } if *peer == address), "{error}");
    let error = listener.accept().await.unwrap_err();
    assert!(matches!(error, Error::WrongKey { .. }), "{error}");
    assert!(error.to_string().contains(&listener.local_addr().ip().to_string()));

    let _peer = connect(transport, &address, &key).await.unwrap();
    listener.accept().await.unwrap();
}

async fn nobody_listening_is_named(transport: Transport) {
    let (listener, address, key) = listen(transport).await;
    drop(listener);
    // The port is freed when the runtime next has a turn.
    tokio::task::yield_now().await;
    tokio::task::yield_now().await;
    let start = Instant::now();
    let error = connect(transport, &address, &key).await.unwrap_err();
    assert!(matches!(error, Error::Unreachable { .. }) && error.to_string().contains(&address), "{error}");
    assert!(start.elapsed() < CONNECT_TIMEOUT);
}

async fn a_taken_port_is_named(transport: Transport) {
    let (_listener, address, key) = listen(transport).await;
    let error = Listener::bind(transport, &address, &key).await.unwrap_err();
    assert!(matches!(error, Error::Listen { .. }) && error.to_string().contains("in use"), "{error}");
}

async fn many_peers_connect_at_once(transport: Transport) {
    const PEERS: usize = 6;
    let (mut listener, address, key) = listen(transport).await;
    let connections = join_all((0..PEERS).map(|_| connect(transport, &address, &key))).await;
    let mut senders = Vec::from_iter(connections.into_iter().map(|connection| connection.unwrap().split().0));
    for (number, sender) in senders.iter_mut().enumerate() {
        sender.send(&number).await.unwrap();
    }
    let mut numbers = Vec::new();
    for _ in 0..PEERS {
        numbers.extend(listener.accept().await.unwrap().split().1.recv::<usize>().await.unwrap());
    }
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..PEERS));
}

async fn connections_outlive_their_listener(transport: Transport) {
    let (mut listener, address, key) = listen(transport).await;
    let (mut sender, _near) = connect(transport, &address, &key).await.unwrap().split();
    let (_far, mut receiver) = listener.accept().await.unwrap().split();
    drop(listener);
    tokio::join!(send_all(&mut sender, 3, 10), expect_all(&mut receiver, 3, 10));
}

/// Passes frames on, and drops both connections after a random number of them.
async fn cut_again_and_again(
    mut relay: Listener,
    (transport, address, key): (Transport, &str, &Key),
    cuts: &Cell<u32>,
) {
    let mut random = fastrand::Rng::with_seed(7);
    let pass = async |mut from: Receiver, mut to: Sender, frames: u32| {
        for _ in 0..frames {
            match from.recv::<Packet<u32>>().await? {
                Some(packet) => to.send(&packet).await?,
                None => return to.close().await,
            }
        }
        Ok(())
    };
    loop {
        let Ok(near) = relay.accept().await.map(mvx_link::Connection::split) else { continue };
        let far = connect(transport, address, key).await.unwrap().split();
        tokio::select! {
            _ = pass(near.1, far.0, random.u32(0..600)) => {}
            _ = pass(far.1, near.0, random.u32(0..600)) => {}
        }
        cuts.set(cuts.get() + 1);
    }
}

async fn a_session_survives_cuts(transport: Transport) {
    const COUNT: u32 = 1000;
    let ((mut listener, address, key), cuts) = (listen(transport).await, Cell::new(0));
    let relay = Listener::bind(transport, &format!("{}:0", listener.local_addr().ip()), &key).await.unwrap();
    let (through, sessions) = (relay.local_addr().to_string(), Sessions::default());
    let (admitted, mut new_sessions) = mpsc::unbounded_channel();
    let admit = async {
        loop {
            if let Ok(Some(session)) = async { sessions.admit(listener.accept().await?).await }.await {
                assert!(admitted.send(session).is_ok());
            }
        }
    };
    let echo = async {
        let (answers, outgoing) = mpsc::unbounded_channel();
        new_sessions.recv().await.unwrap().run(outgoing, async |number: u32| answers.send(number).unwrap()).await
    };
    let count = async {
        let ((numbers, outgoing), mut echoed) = (mpsc::unbounded_channel(), Vec::new());
        (0..50).for_each(|number| numbers.send(number).unwrap());
        let mut numbers = Some(numbers);
        let note = async |number: u32| {
            echoed.push(number);
            numbers.take_if(|_| number + 1 == COUNT);
            numbers.iter().filter(|_| number + 50 < COUNT).for_each(|numbers| numbers.send(number + 50).unwrap());
        };
        Session::dial(transport, &through, &key, LIMIT).await.unwrap().run(outgoing, note).await.unwrap();
        echoed
    };
    let others = async { tokio::join!(admit, echo, cut_again_and_again(relay, (transport, &address, &key), &cuts)) };
    tokio::select! {
        echoed = count => assert_eq!(echoed, Vec::from_iter(0..COUNT)),
        _ = others => unreachable!(),
    }
    assert!(cuts.get() >= 3, "it was cut only {} times", cuts.get());
}
