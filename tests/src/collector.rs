//! An OpenTelemetry collector, on loopback.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use custody_client::Config;
use opentelemetry_proto::tonic::{
    collector::{
        metrics::v1::{
            ExportMetricsServiceRequest, ExportMetricsServiceResponse,
            metrics_service_server::{MetricsService, MetricsServiceServer},
        },
        trace::v1::{
            ExportTraceServiceRequest, ExportTraceServiceResponse,
            trace_service_server::{TraceService, TraceServiceServer},
        },
    },
    trace::v1::Span,
};
use tonic::{
    Request, Response, Status,
    transport::{Certificate, Identity, Server, ServerTlsConfig, server::TcpIncoming},
};

use crate::{Fleet, Service, eventually};

#[derive(Clone, Default)]
pub struct Collector {
    url: String,
    spans: Arc<Mutex<Vec<Span>>>,
    /// Everything received, as text.
    all: Arc<Mutex<String>>,
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.all.lock().unwrap().push_str(&format!("{:?}", request.get_ref()));
        let scopes = request.into_inner().resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
        self.spans.lock().unwrap().extend(scopes.flat_map(|scope| scope.spans));
        Ok(Response::new(Default::default()))
    }
}

#[tonic::async_trait]
impl MetricsService for Collector {
    async fn export(
        &self,
        request: Request<ExportMetricsServiceRequest>,
    ) -> Result<Response<ExportMetricsServiceResponse>, Status> {
        self.all.lock().unwrap().push_str(&format!("{:?}", request.get_ref()));
        Ok(Response::new(Default::default()))
    }
}

impl Collector {
    pub fn start() -> Result<Self> {
        Self::serve(Server::builder(), "http")
    }

    /// Starts a collector that serves with a certificate from the fleet's CA, and requires one of each client.
    pub fn with_mutual_tls(fleet: &Fleet) -> Result<Self> {
        let Config { ca, certificate, key, .. } = fleet.config("audit");
        let tls = ServerTlsConfig::new()
            .identity(Identity::from_pem(fs::read(certificate)?, fs::read(key)?))
            .client_ca_root(Certificate::from_pem(fs::read(ca)?));
        Self::serve(Server::builder().tls_config(tls)?, "https")
    }

    fn serve(mut server: Server, scheme: &str) -> Result<Self> {
        let incoming = TcpIncoming::bind("127.0.0.1:0".parse()?)?;
        let collector = Self { url: format!("{scheme}://{}", incoming.local_addr()?), ..Self::default() };
        let routes = server.add_service(TraceServiceServer::new(collector.clone()));
        tokio::spawn(routes.add_service(MetricsServiceServer::new(collector.clone())).serve_with_incoming(incoming));
        Ok(collector)
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Returns settings that make every service export to this collector, and log as much as it can.
    pub fn overrides(&self) -> Vec<(Service, toml::Table)> {
        let url = self.url.as_str();
        let settings = toml::toml! {
            [telemetry]
            log_level = "debug"
            export_interval = "300ms"
            otlp_url = url
        };
        Service::ALL.map(|service| (service, settings.clone())).into()
    }

    pub fn spans(&self) -> Vec<Span> {
        self.spans.lock().unwrap().clone()
    }

    pub fn text(&self) -> String {
        self.all.lock().unwrap().clone()
    }

    /// Waits for spans and metrics of these names.
    pub async fn receives(&self, names: &[&str]) -> Result<()> {
        eventually("the telemetry arrives", async || {
            Ok(names.iter().all(|name| self.text().contains(name)).then_some(()))
        })
        .await
    }
}
