//! The accept loop, and draining.
//!
//! The API server keeps connections open and retries nothing, so closing one that it is about to
//! use loses a pod. After SIGTERM the server goes on accepting and marks each answer
//! `Connection: close`. Only after the grace period does it close what is idle.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::IntoResponse;
use http::{HeaderValue, StatusCode, header};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;

use crate::lifecycle::Lifecycle;

const BACKLOG: u32 = 4096;
const HANDSHAKE: Duration = Duration::from_secs(10);
/// Longer than the 90 s after which the API server closes an idle connection itself.
const IDLE: Duration = Duration::from_mins(2);
/// The longest `timeoutSeconds` that a webhook can have.
const REQUEST: Duration = Duration::from_secs(30);

/// Listens on every address, of both families where the pod has IPv6.
pub fn bind(port: u16) -> io::Result<TcpListener> {
    let listen = |socket: io::Result<TcpSocket>, address: SocketAddr| {
        let socket = socket?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen(TcpSocket::new_v6(), (Ipv6Addr::UNSPECIFIED, port).into())
        .or_else(|_| listen(TcpSocket::new_v4(), (Ipv4Addr::UNSPECIFIED, port).into()))
}

/// Returns once the replica is stopping and the last call is answered.
pub async fn serve(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    lifecycle: Arc<Lifecycle>,
) {
    let connections = TaskTracker::new();
    while let Some(accepted) = lifecycle.stopping.run_until_cancelled(listener.accept()).await {
        let stream =
            match accepted.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
                Ok(stream) => stream,
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
        let (tls, router, lifecycle) = (tls.clone(), router.clone(), Arc::clone(&lifecycle));
        connections.spawn(async move {
            let Some(tls) = tls else { return converse(stream, router, lifecycle).await };
            match timeout(HANDSHAKE, tls.accept(stream)).await {
                Ok(Ok(stream)) => converse(stream, router, lifecycle).await,
                Ok(Err(error)) => tracing::debug!("a TLS handshake failed: {error}"),
                Err(_) => tracing::debug!("a TLS handshake timed out"),
            }
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    lifecycle: Arc<Lifecycle>,
) {
    let (router, draining) = (TowerToHyperService::new(router), &lifecycle.draining);
    let service = service_fn(|request| {
        let response = timeout(REQUEST, router.call(request));
        async move {
            let mut response = match response.await {
                Ok(Ok(response)) => response,
                Err(_) => {
                    (StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time").into_response()
                }
            };
            if draining.is_cancelled() {
                response
                    .headers_mut()
                    .insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut builder = http1::Builder::new();
    let mut connection = pin!(
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE)
            .serve_connection(TokioIo::new(stream), service)
    );
    let result =
        if let Some(result) = lifecycle.stopping.run_until_cancelled(connection.as_mut()).await {
            result
        } else {
            connection.as_mut().graceful_shutdown();
            connection.await
        };
    if let Err(error) = result {
        tracing::debug!("a connection failed: {error}");
    }
}
