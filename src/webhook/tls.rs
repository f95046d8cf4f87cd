//! The server's TLS, whose certificate can be replaced while it serves.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

#[derive(Debug)]
struct Resolver(Arc<ArcSwapOption<CertifiedKey>>);

impl ResolvesServerCert for Resolver {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.load_full()
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, and builds with no CMake")]
pub fn acceptor(certificate: Arc<ArcSwapOption<CertifiedKey>>) -> TlsAcceptor {
    let mut config = ServerConfig::builder()
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Resolver(certificate)));
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Arc::new(config).into()
}
