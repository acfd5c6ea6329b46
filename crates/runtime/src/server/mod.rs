//! The listener: mutual TLS, HTTP/2, and the drain.

mod gate;
mod health;
mod methods;
mod weigh;

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context as _, Result};
use hyper::{server::conn::http2, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::graceful::{GracefulShutdown, Watcher},
};
use tokio::{
    net::{TcpListener, TcpStream},
    signal::unix::{SignalKind, signal},
};
use tokio_rustls::TlsAcceptor;
use tonic::service::Routes;

use self::{gate::Gate, methods::Methods};
use crate::{Context, Role, caller::Workload, store::Db, tls};

const HANDSHAKE: Duration = Duration::from_secs(5);

pub(crate) struct Server {
    pub drain: Duration,
    pub tls: Arc<rustls::ServerConfig>,
    pub workloads: HashMap<String, Arc<Workload>>,
    pub probe: Db,
}

struct Door {
    acceptor: TlsAcceptor,
    workloads: HashMap<String, Arc<Workload>>,
    gate: Gate,
}

impl Server {
    pub async fn run(self, role: Role, context: &Context, routes: Routes) -> Result<()> {
        let methods = Methods::of(role)?;
        let (reporter, health) = tonic_health::server::health_reporter();
        let routes = methods.with_reflection(routes.add_service(health))?.prepare();
        context.spawn(health::Readiness::new(reporter.clone(), self.probe, context.other_store.subscribe()).await);
        let gate = Gate::new(routes, methods, context.limits.clone());
        let door = Arc::new(Door { acceptor: self.tls.into(), workloads: self.workloads, gate });

        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let listener = TcpListener::bind(context.listen)
            .await
            .with_context(|| format!("listen: cannot bind {}", context.listen))?;
        tracing::info!(listen = %context.listen, "serving");
        let connections = GracefulShutdown::new();
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((socket, _)) => drop(tokio::spawn(door.clone().serve(socket, connections.watcher()))),
                    Err(error) => {
                        tracing::warn!(cause = %error, "cannot accept a connection");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                },
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
            }
        }

        tracing::info!("draining");
        drop(listener);
        context.shutdown.cancel();
        health::report(&reporter, false).await;
        let finished = tokio::time::timeout(self.drain, connections.shutdown()).await.is_ok();
        tracing::info!(finished, "stopped");
        Ok(())
    }
}

impl Door {
    async fn serve(self: Arc<Self>, socket: TcpStream, watcher: Watcher) {
        let handshake = async {
            socket.set_nodelay(true)?;
            tokio::time::timeout(HANDSHAKE, self.acceptor.accept(socket)).await?
        };
        let stream = match handshake.await {
            Ok(stream) => stream,
            Err(error) => return tracing::info!(cause = %error, "a TLS handshake failed"),
        };
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let uri = certificate.and_then(tls::sole_uri);
        let workload = uri.and_then(|uri| self.workloads.get(uri)).cloned();
        if workload.is_none() {
            tracing::warn!(uri, "a workload that the settings do not list has connected");
        }

        let service = service_fn(move |request| {
            let (door, workload) = (self.clone(), workload.clone());
            async move { Ok::<_, Infallible>(door.gate.handle(workload, request).await) }
        });
        let connection = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(Duration::from_secs(30))
            // A ping waits behind a download's data, which on a slow link takes long.
            .keep_alive_timeout(Duration::from_secs(300))
            // Far more than one stream's window, so that an upload which must wait holds up no other call.
            .initial_connection_window_size(1 << 30)
            .max_frame_size(256 << 10)
            // The limits on calls and watches refuse with a reason; this one would queue in silence.
            .max_concurrent_streams(None)
            .serve_connection(TokioIo::new(stream), service);
        if let Err(error) = watcher.watch(connection).await {
            tracing::debug!(cause = %error, "a connection broke");
        }
    }
}
