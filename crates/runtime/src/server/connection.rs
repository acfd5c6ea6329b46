//! Serves one connection, from its TLS handshake until it is closed.

use std::{collections::HashMap, convert::Infallible, pin::pin, sync::Arc, time::Duration};

use custody_tls::{Identity, Reloading, Validity};
use hyper::{server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::pki_types::CertificateDer;
use tokio::{
    net::TcpStream,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::gate::Gate;
use crate::call::caller::Workload;

const HANDSHAKE: Duration = Duration::from_secs(5);

pub(super) struct Door {
    pub identity: Reloading<Identity>,
    pub workloads: HashMap<String, Arc<Workload>>,
    pub gate: Gate,
    pub max_age: Duration,
    /// How long calls may go on once their certificate's authority is no longer trusted.
    pub drain: Duration,
    pub shutdown: CancellationToken,
}

impl Door {
    pub async fn serve(self: Arc<Self>, socket: TcpStream) {
        let handshake = async {
            socket.set_nodelay(true)?;
            timeout(HANDSHAKE, TlsAcceptor::from(self.identity.current().server.clone()).accept(socket)).await?
        };
        let stream = match handshake.await {
            Ok(stream) => stream,
            Err(error) => return tracing::info!(cause = %error, "a TLS handshake failed"),
        };
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
        let uri = chain.first().and_then(custody_tls::sole_uri);
        let workload = uri.and_then(|uri| self.workloads.get(uri)).cloned();
        if workload.is_none() {
            tracing::warn!(uri, "a workload that the settings do not list has connected");
        }

        let service = service_fn(|request| {
            let door = self.clone();
            let workload = workload.clone();
            async move { Ok::<_, Infallible>(door.gate.handle(workload, request).await) }
        });
        let mut connection = pin!(
            http2::Builder::new(TokioExecutor::new())
                .timer(TokioTimer::new())
                .keep_alive_interval(Duration::from_secs(30))
                // The timeout is long because a ping queues behind a download's data, which is slow on a slow link.
                .keep_alive_timeout(Duration::from_secs(300))
                // This is far more than one stream's window, so that a blocked upload blocks no other call.
                .initial_connection_window_size(1 << 30)
                .max_frame_size(256 << 10)
                // The limits on calls and watches refuse with a reason, whereas a limit here would queue silently.
                .max_concurrent_streams(None)
                .serve_connection(TokioIo::new(stream), service)
        );
        // A certificate is valid up to and including its last second.
        let valid_for = Validity::of_chain(&chain).map_or(Duration::ZERO, Validity::remaining) + Duration::from_secs(1);
        // The jitter keeps connections that opened together from closing together. The factor is below 1 so that each
        // closes while its client can still reconnect with a renewed certificate.
        let age = self.max_age.min(valid_for).mul_f64(rand::random_range(0.8..0.9));
        let life = async {
            tokio::select! {
                ended = connection.as_mut() => return ended,
                () = sleep(age) => {}
                () = self.distrusts(&chain) => {}
                () = self.shutdown.cancelled() => {}
            }
            // The client makes its next calls on a new connection, and those in flight go on.
            connection.as_mut().graceful_shutdown();
            connection.await
        };
        tokio::select! {
            ended = life => if let Err(error) = ended {
                tracing::debug!(cause = %error, "a connection broke");
            },
            () = sleep(valid_for) => tracing::info!(uri, "a connection was closed, since its certificate expired"),
            () = async {
                self.distrusts(&chain).await;
                sleep(self.drain).await;
            } => tracing::info!(uri, "a connection was closed, since tls.ca no longer has its authority"),
        }
    }

    /// Returns once a handshake with `chain` would fail under the current `tls.ca`.
    async fn distrusts(&self, chain: &[CertificateDer<'static>]) {
        // The wait cannot fail, since `self` holds the sender.
        let _ = self.identity.subscribe().wait_for(|identity| identity.admits(chain).is_err()).await;
    }
}
