//! Peers that the public API cannot play: they hold the key, or part of it, and break the protocol.

use std::sync::Arc;

use rustls::client::AlwaysResolvesClientRawPublicKeys;
use rustls::sign::CertifiedKey;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::{Error, Key, Listener, MAX_FRAME, Transport, WIRE_VERSION, connect, greeting, tls};

const TRANSPORTS: &[Transport] = &[
    Transport::Tcp,
    Transport::Quic,
    #[cfg(feature = "rdma")]
    Transport::Rdma,
];
const OTHER_GREETING: &[u8] = b"mvx\0\xe7\x03\0\0";

async fn listen(transport: Transport, key: &Key) -> Listener {
    Listener::bind(transport, &format!("{}:0", crate::own_ip(transport).unwrap()), key).await.unwrap()
}

fn assert_names_both_versions(error: Error) {
    let message = error.to_string();
    assert!(matches!(error, Error::Version { ours: WIRE_VERSION, theirs: 999, .. }), "{message}");
    assert!(message.contains("version 999") && message.contains(&format!("version {WIRE_VERSION}")));
}

#[tokio::test]
async fn a_listener_refuses_another_version_and_states_its_own() {
    let key = Key::generate().unwrap();
    for &transport in TRANSPORTS {
        let mut listener = listen(transport, &key).await;
        let mut link = crate::transport::dial(transport, listener.local_addr(), &key).await.unwrap();
        link.write_all(OTHER_GREETING).await.unwrap();
        assert_names_both_versions(listener.accept().await.unwrap_err());
        let mut answer = Vec::new();
        link.read_to_end(&mut answer).await.unwrap();
        assert_eq!(answer, [*b"mvx\0", WIRE_VERSION.to_le_bytes()].concat());
    }
}

#[tokio::test]
async fn connect_refuses_another_version() {
    let key = Key::generate().unwrap();
    for &transport in TRANSPORTS {
        let mut acceptor =
            crate::transport::listen(transport, (crate::own_ip(transport).unwrap(), 0).into(), &key).unwrap();
        let address = acceptor.local_addr().unwrap().to_string();
        let other = async {
            let mut link = acceptor.next().await.unwrap().1.await.unwrap();
            link.write_all(OTHER_GREETING).await.unwrap();
            link
        };
        assert_names_both_versions(tokio::join!(connect(transport, &address, &key), other).0.unwrap_err());
    }
}

#[tokio::test]
async fn oversized_and_torn_frames_are_refused() {
    let key = Key::generate().unwrap();
    for &transport in TRANSPORTS {
        let mut listener = listen(transport, &key).await;
        for claimed in [MAX_FRAME + 1, 10] {
            let mut link = crate::transport::dial(transport, listener.local_addr(), &key).await.unwrap();
            greeting::offer(&mut *link).await.unwrap();
            link.write_all(&(claimed as u32).to_le_bytes()).await.unwrap();
            link.shutdown().await.unwrap();
            match listener.accept().await.unwrap().split().1.recv::<u8>().await {
                Err(Error::Oversized { size, .. }) if size == claimed && size > MAX_FRAME => {}
                Err(Error::Malformed { .. }) if claimed <= MAX_FRAME => {}
                other => panic!("{other:?} over {transport}"),
            }
        }
    }
}

/// An honest client with a wrong key gives up first, so only these reach the listener's own check.
#[tokio::test]
async fn a_listener_demands_the_client_identity_and_its_signature() {
    let key = Key::generate().unwrap();
    let mut listener = listen(Transport::Tcp, &key).await;
    let foreign = tls::identity(&Key::generate().unwrap(), "client").unwrap();
    let borrowed = CertifiedKey::new(tls::identity(&key, "client").unwrap().cert.clone(), foreign.key.clone());
    for identity in [foreign, borrowed.into(), tls::identity(&key, "server").unwrap()] {
        let mut config = Arc::unwrap_or_clone(tls::client_config(&key).unwrap());
        config.client_auth_cert_resolver = Arc::new(AlwaysResolvesClientRawPublicKeys::new(identity));
        let socket = TcpStream::connect(listener.local_addr()).await.unwrap();
        let connector = TlsConnector::from(Arc::new(config));
        let mut stream = connector.connect(tls::NAME.try_into().unwrap(), socket).await.unwrap();
        stream.write_all(&[*b"mvx\0", WIRE_VERSION.to_le_bytes()].concat()).await.unwrap();
        let error = listener.accept().await.unwrap_err();
        assert!(matches!(error, Error::WrongKey { .. } | Error::Handshake { .. }), "{error}");
        assert!(stream.read_u8().await.is_err());
    }
}
