//! Names, IPv6, and addresses that cannot work.

use mvx_link::{Error, Key, Listener, Transport, connect};

#[tokio::test]
async fn names_and_ipv6_work() {
    let key = Key::generate().unwrap();
    for transport in [Transport::Tcp, Transport::Quic] {
        for (local, host) in [("127.0.0.1", "localhost"), ("localhost", "localhost"), ("[::1]", "[::1]")] {
            let mut listener = Listener::bind(transport, &format!("{local}:0"), &key).await.unwrap();
            let near = connect(transport, &format!("{host}:{}", listener.local_addr().port()), &key).await.unwrap();
            assert_eq!(near.peer_addr(), listener.local_addr());
            listener.accept().await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_malformed_address_is_named_in_one_line() {
    let key = Key::generate().unwrap();
    for address in ["", "localhost", "127.0.0.1:", "127.0.0.1:65536", "[::1]", "127.0.0.1:1\n"] {
        let connecting = connect(Transport::Tcp, address, &key).await.unwrap_err();
        let binding = Listener::bind(Transport::Tcp, address, &key).await.unwrap_err();
        for error in [connecting, binding] {
            assert!(matches!(error, Error::Address { .. }) && !error.to_string().contains('\n'), "{error}");
        }
    }
}

/// Loopback has no RDMA device on any host.
#[tokio::test]
async fn rdma_says_whether_the_feature_or_the_device_is_missing() {
    let key = Key::generate().unwrap();
    let connecting = connect(Transport::Rdma, "127.0.0.1:1", &key).await.unwrap_err();
    let binding = Listener::bind(Transport::Rdma, "127.0.0.1:0", &key).await.unwrap_err();
    for error in [connecting, binding].into_iter().chain(mvx_link::own_ip(Transport::Rdma).err()) {
        match error {
            Error::NoRdmaDevice { .. } if cfg!(feature = "rdma") => {}
            Error::RdmaNotBuilt if !cfg!(feature = "rdma") => {}
            other => panic!("{other}"),
        }
    }
}
