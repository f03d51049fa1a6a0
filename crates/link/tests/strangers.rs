//! Peers without the key, on either side, get nowhere and keep nobody out.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use mvx_link::{CONNECT_TIMEOUT, Error, HANDSHAKE_TIMEOUT, Key, Listener, MAX_HANDSHAKES, Transport, connect};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};

async fn listen(transport: Transport) -> (Listener, Key) {
    let key = Key::generate().unwrap();
    (Listener::bind(transport, "127.0.0.1:0", &key).await.unwrap(), key)
}

async fn assert_serves(listener: &mut Listener, transport: Transport, key: &Key) {
    let (mut sender, _near) = connect(transport, &listener.local_addr().to_string(), key).await.unwrap().split();
    sender.send("real").await.unwrap();
    let connection = loop {
        if let Ok(connection) = listener.accept().await {
            break connection;
        }
    };
    assert_eq!(connection.split().1.recv::<String>().await.unwrap().as_deref(), Some("real"));
}

/// Sends `bytes` as a stranger, and checks that the listener refuses that stranger by name.
async fn assert_refuses(listener: &mut Listener, bytes: &[u8]) -> Error {
    let mut stranger = TcpStream::connect(listener.local_addr()).await.unwrap();
    stranger.write_all(bytes).await.unwrap();
    let error = listener.accept().await.unwrap_err();
    assert!(error.to_string().contains(&stranger.local_addr().unwrap().to_string()), "{error}");
    error
}

#[tokio::test]
async fn garbage_over_tcp_is_refused() {
    let (mut listener, key) = listen(Transport::Tcp).await;
    for garbage in [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0; 4096], b"\x16\x03\x03\xff\xff"] {
        assert!(matches!(assert_refuses(&mut listener, garbage).await, Error::Handshake { .. }));
    }
    assert_serves(&mut listener, Transport::Tcp, &key).await;
}

#[tokio::test]
async fn a_replayed_stream_is_refused() {
    let (mut listener, key) = listen(Transport::Tcp).await;
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, target) = (relay.local_addr().unwrap().to_string(), listener.local_addr());
    let recorder = tokio::spawn(async move {
        let (mut from_near, mut to_near) = relay.accept().await.unwrap().0.into_split();
        let (mut from_far, mut to_far) = TcpStream::connect(target).await.unwrap().into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_far, &mut to_near).await });
        let (mut recording, mut relayed) = (Vec::new(), 0);
        while from_near.read_buf(&mut recording).await.unwrap() > 0 {
            to_far.write_all(&recording[relayed..]).await.unwrap();
            relayed = recording.len();
        }
        recording
    });
    let (mut sender, _) = connect(Transport::Tcp, &address, &key).await.unwrap().split();
    sender.send("confidential").await.unwrap();
    sender.close().await.unwrap();
    let (_far, mut receiver) = listener.accept().await.unwrap().split();
    assert_eq!(receiver.recv::<String>().await.unwrap().as_deref(), Some("confidential"));

    let recording = recorder.await.unwrap();
    assert!(!recording.windows(12).any(|window| window == b"confidential"));
    assert!(matches!(assert_refuses(&mut listener, &recording).await, Error::Handshake { .. }));
    assert_serves(&mut listener, Transport::Tcp, &key).await;
}

#[tokio::test]
async fn a_silent_peer_is_dropped_in_time() {
    let (mut listener, _) = listen(Transport::Tcp).await;
    let start = Instant::now();
    assert!(matches!(assert_refuses(&mut listener, b"").await, Error::Timeout { .. }));
    assert!((HANDSHAKE_TIMEOUT..HANDSHAKE_TIMEOUT * 2).contains(&start.elapsed()));
}

#[tokio::test]
async fn a_thousand_silent_connections_keep_nobody_out() {
    let (mut listener, key) = listen(Transport::Tcp).await;
    let start = Instant::now();
    let mut silent = std::collections::VecDeque::new();
    for _ in 0..1000 {
        silent.push_back(TcpStream::connect(listener.local_addr()).await.unwrap());
        if silent.len() > MAX_HANDSHAKES {
            // The listener has let go of the oldest, so its descriptors stay bounded.
            assert_eq!(silent.pop_front().unwrap().read(&mut [0]).await.unwrap(), 0);
        }
    }
    assert_serves(&mut listener, Transport::Tcp, &key).await;
    assert!(start.elapsed() < HANDSHAKE_TIMEOUT, "room was made only by the time limit");

    let refusals = Vec::from_iter(std::iter::from_fn(|| listener.accept().now_or_never()));
    assert!(refusals.len() <= 64 && matches!(refusals[0], Err(Error::Crowded { .. })), "{refusals:?}");
}

#[tokio::test]
async fn garbage_and_replayed_datagrams_start_no_quic_handshake() {
    let (mut listener, key) = listen(Transport::Quic).await;
    let stranger = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let address = stranger.local_addr().unwrap().to_string();
    let mut initial = Vec::with_capacity(2048);
    let capture = async {
        while initial.len() < 1200 {
            initial.clear();
            stranger.recv_buf(&mut initial).await.unwrap();
        }
    };
    tokio::select! {
        outcome = connect(Transport::Quic, &address, &key) => panic!("{outcome:?}"),
        () = capture => {}
    }

    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..4 * MAX_HANDSHAKES {
        let garbage = Vec::from_iter((0..random.usize(..1400)).map(|_| random.u8(..)));
        stranger.send_to(&garbage, listener.local_addr()).await.unwrap();
        stranger.send_to(&initial, listener.local_addr()).await.unwrap();
        tokio::task::yield_now().await;
    }
    assert_serves(&mut listener, Transport::Quic, &key).await;
    assert!(listener.accept().now_or_never().is_none());
}

#[tokio::test]
async fn a_silent_listener_times_out() {
    let key = Key::generate().unwrap();
    let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let (tcp_address, udp_address) = (tcp.local_addr().unwrap().to_string(), udp.local_addr().unwrap().to_string());
    let start = Instant::now();
    let outcomes =
        tokio::join!(connect(Transport::Tcp, &tcp_address, &key), connect(Transport::Quic, &udp_address, &key));
    assert!(matches!(outcomes, (Err(Error::Timeout { .. }), Err(Error::Timeout { .. }))), "{outcomes:?}");
    assert!(start.elapsed() < CONNECT_TIMEOUT + Duration::from_secs(2));
}

#[tokio::test]
async fn a_hang_up_during_the_handshake_is_tried_again() {
    let (mut listener, key) = listen(Transport::Tcp).await;
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, target) = (relay.local_addr().unwrap().to_string(), listener.local_addr());
    tokio::spawn(async move {
        drop(relay.accept().await?);
        tokio::io::copy_bidirectional(&mut relay.accept().await?.0, &mut TcpStream::connect(target).await?).await
    });
    let _near = connect(Transport::Tcp, &address, &key).await.unwrap();
    listener.accept().await.unwrap();
}
