//! Looks at a port from inside its pod, through a port-forward: does it serve, and with which
//! certificate?

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::{gap, need};
use crate::diagnose::facts::{Gap, Inside, Read, Target};

pub async fn look(
    client: &Client,
    target: &Target,
    pod: &str,
    port: u16,
    patience: Duration,
) -> Read<Inside> {
    let failed = |why: &str| Gap::Failed(format!("no port-forward: {why}"));
    let pods = Api::<Pod>::namespaced(client.clone(), &target.namespace);
    // A WebSocket upgrade is a get, for which newer API servers ask for create as well.
    let need = need("get,create", "pods/portforward", Some(&target.namespace));
    let mut forward = timeout(patience, pods.portforward(pod, &[port]))
        .await
        .map_err(|_| failed("the kubelet did not answer"))?
        .map_err(|error| match gap(error, need) {
            Gap::Failed(why) => failed(&why),
            forbidden @ Gap::Forbidden { .. } => forbidden,
        })?;
    let (Some(stream), Some(error)) = (forward.take_stream(port), forward.take_error(port)) else {
        return Err(failed("it has no stream"));
    };
    let recorder = Arc::new(Recorder::default());
    let exchange = timeout(patience, exchange(stream, target.host(), recorder.clone())).await;
    let inside = match (exchange, recorder.chain.get()) {
        (Ok(result), Some(chain)) => {
            Ok(Inside::Tls { chain: chain.clone(), answered: result.is_ok() })
        }
        (Ok(Err(Failure::Tls(rustls::Error::InvalidMessage(_)))), None) => Ok(Inside::NotTls),
        (Ok(Err(Failure::Tls(error))), None) => Err(Gap::Failed(format!("TLS failed: {error}"))),
        // The kubelet reports its own failure to connect on a channel apart.
        (ended, _) => match timeout(Duration::from_millis(500), error).await {
            Ok(Some(why)) if why.contains("connection refused") => Ok(Inside::Closed),
            Ok(Some(why)) => Err(failed(&why)),
            _ if ended.is_err() => Ok(Inside::Hangs),
            _ => Ok(Inside::NotTls),
        },
    };
    forward.abort();
    inside
}

#[expect(deprecated, reason = "ring is the one provider in the binary, and no secret is exchanged")]
fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

enum Failure {
    Tls(rustls::Error),
    Closed,
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        error.downcast().map_or(Self::Closed, Self::Tls)
    }
}

/// Shakes hands as the API server would, asks for `/` and waits for the first byte.
async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    host: String,
    recorder: Arc<Recorder>,
) -> Result<(), Failure> {
    let config = ClientConfig::builder_with_provider(Arc::new(provider()))
        .with_safe_default_protocol_versions()
        .map_err(Failure::Tls)?
        .dangerous()
        .with_custom_certificate_verifier(recorder)
        .with_no_client_auth();
    let request = format!("GET / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
    let name = ServerName::try_from(host)
        .map_err(|error| Failure::Tls(rustls::Error::General(error.to_string())))?;
    let mut tls = TlsConnector::from(Arc::new(config)).connect(name, stream).await?;
    tls.write_all(request.as_bytes()).await?;
    tls.read_u8().await?;
    Ok(())
}

/// Accepts any certificate and keeps it, to be judged later by the API server's rules. Nothing
/// secret is sent over the connection.
#[derive(Debug, Default)]
struct Recorder {
    chain: OnceLock<Vec<Vec<u8>>>,
}

impl ServerCertVerifier for Recorder {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.chain.get_or_init(|| {
            std::iter::once(leaf).chain(intermediates).map(|der| der.to_vec()).collect()
        });
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let mut schemes = provider().signature_verification_algorithms.supported_schemes();
        schemes.push(SignatureScheme::ECDSA_NISTP521_SHA512);
        schemes
    }
}
