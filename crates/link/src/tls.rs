//! TLS 1.3 between holders of one key: each role has an Ed25519 identity derived from it, which the other role pins.
//!
//! Identities travel as raw public keys (RFC 7250), so there are no certificates, names or clocks to get wrong.

use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{AlwaysResolvesServerRawPublicKeys, NoServerSessionStorage};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{ClientConfig, DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};
use zeroize::Zeroizing;

use crate::error::{Fault, MISMATCH};
use crate::{Key, Link};

/// The application protocol, and the server name that rustls asks for but never sends.
pub const NAME: &str = "mvx";

/// Ciphertext that may gather for one vectored write, which takes 64 records of 16 KiB.
const WRITE_BUFFER: usize = 1 << 20;
/// What precedes an Ed25519 seed in PKCS #8 (RFC 8410, section 7).
const PKCS8_HEADER: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub fn client_config(key: &Key) -> io::Result<Arc<ClientConfig>> {
    let mut config = ClientConfig::builder_with_provider(provider().into())
        .with_protocol_versions(&[&TLS13])
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Pinned::to(identity(key, "server")?))
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(identity(key, "client")?)));
    config.alpn_protocols = vec![NAME.into()];
    config.enable_sni = false;
    config.resumption = Resumption::disabled();
    Ok(config.into())
}

pub fn server_config(key: &Key) -> io::Result<Arc<ServerConfig>> {
    let mut config = ServerConfig::builder_with_provider(provider().into())
        .with_protocol_versions(&[&TLS13])
        .map_err(io::Error::other)?
        .with_client_cert_verifier(Pinned::to(identity(key, "client")?))
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(identity(key, "server")?)));
    config.alpn_protocols = vec![NAME.into()];
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(config.into())
}

/// An ordered byte stream that TLS can turn into a [`Link`]. Its shutdown waits for delivery.
pub trait Wire: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<W: Wire> Link for TlsStream<W> {}

pub async fn connect(wire: impl Wire, key: &Key) -> Result<Box<dyn Link>, Fault> {
    let name = ServerName::try_from(NAME).map_err(io::Error::other)?;
    let mut stream = TlsConnector::from(client_config(key)?).connect(name, wire).await?;
    stream.get_mut().1.set_buffer_limit(Some(WRITE_BUFFER));
    Ok(Box::new(TlsStream::Client(stream)))
}

pub async fn accept(wire: impl Wire, config: Arc<ServerConfig>) -> Result<Box<dyn Link>, Fault> {
    let mut stream = TlsAcceptor::from(config).accept(wire).await?;
    stream.get_mut().1.set_buffer_limit(Some(WRITE_BUFFER));
    Ok(Box::new(TlsStream::Server(stream)))
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but needs only a C compiler to build")]
fn provider() -> CryptoProvider {
    crypto::ring::default_provider()
}

pub fn identity(key: &Key, role: &str) -> io::Result<Arc<CertifiedKey>> {
    let seed = Zeroizing::new(key.subkey("identity", role));
    let pkcs8 = Zeroizing::new([PKCS8_HEADER, &*seed].concat());
    let signer = crypto::ring::sign::any_eddsa_type(&PrivatePkcs8KeyDer::from(&pkcs8[..])).map_err(io::Error::other)?;
    let public = signer.public_key().ok_or_else(|| io::Error::other("the identity has no public key"))?.to_vec();
    Ok(Arc::new(CertifiedKey::new(vec![public.into()], signer)))
}

/// Admits one public key, and only with its signature on the handshake.
#[derive(Debug)]
struct Pinned {
    chain: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

type Verdict<T> = Result<T, rustls::Error>;

impl Pinned {
    fn to(identity: Arc<CertifiedKey>) -> Arc<Self> {
        let algorithms = provider().signature_verification_algorithms;
        Arc::new(Self { chain: identity.cert.clone(), algorithms })
    }

    fn check(&self, public: &CertificateDer<'_>) -> Verdict<()> {
        if self.chain.first() == Some(public) { Ok(()) } else { Err(MISMATCH.into()) }
    }
}

/// The methods that rustls's two verifier traits have in common.
macro_rules! verify_signatures {
    () => {
        fn verify_tls13_signature(
            &self,
            message: &[u8],
            public: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Verdict<HandshakeSignatureValid> {
            crypto::verify_tls13_signature_with_raw_key(message, &public.as_ref().into(), signature, &self.algorithms)
        }

        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Verdict<HandshakeSignatureValid> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        public: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        self.check(public).map(|()| ServerCertVerified::assertion())
    }

    verify_signatures!();
}

impl ClientCertVerifier for Pinned {
    fn verify_client_cert(
        &self,
        public: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Verdict<ClientCertVerified> {
        self.check(public).map(|()| ClientCertVerified::assertion())
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    verify_signatures!();
}
