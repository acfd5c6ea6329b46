//! JSON logs on standard error, traces over OTLP, and metrics over OTLP and for Prometheus.

use anyhow::{Context, Result, ensure};
use custody_tls::{Identity, Reloading};
use opentelemetry::{
    KeyValue, global,
    propagation::{Extractor, Injector, TextMapPropagator},
    trace::{TraceContextExt, TracerProvider},
};
use opentelemetry_otlp::{
    MetricExporter, OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, SpanExporter, WithExportConfig, WithTonicConfig,
};
use opentelemetry_sdk::{
    Resource,
    metrics::{PeriodicReader, SdkMeterProvider},
    propagation::TraceContextPropagator,
    trace::{BatchConfigBuilder, BatchSpanProcessor, Sampler, SdkTracerProvider},
};
use prometheus::Registry;
use tonic::{metadata::MetadataMap, transport::Endpoint};
use tracing::{Span, level_filters::LevelFilter};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::process::settings;

const TRACEPARENT: &str = "traceparent";

pub(crate) struct Telemetry {
    traces: SdkTracerProvider,
    metrics: SdkMeterProvider,
    pub prometheus: Registry,
}

impl Telemetry {
    pub fn start(service: &str, settings: &settings::Telemetry, identity: &Reloading<Identity>) -> Result<Self> {
        let level = settings.log_level.parse::<LevelFilter>().ok();
        let level = level.context("telemetry.log_level must be error, warn, info or debug")?;
        ensure!((0.0..=1.0).contains(&settings.trace_ratio), "telemetry.trace_ratio must be from 0 to 1");
        ensure!(!settings.export_interval.is_zero(), "telemetry.export_interval must be more than zero");

        let resource = Resource::builder()
            .with_service_name(format!("custody-{service}"))
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
            .with_attribute(KeyValue::new("service.instance.id", uuid::Uuid::new_v4().to_string()))
            .build();
        let sampler = Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(settings.trace_ratio)));
        let mut traces = SdkTracerProvider::builder().with_resource(resource.clone()).with_sampler(sampler);
        let prometheus = Registry::new_custom(None, Some([("service".to_owned(), service.to_owned())].into()))?;
        let scraped = opentelemetry_prometheus::exporter().with_registry(prometheus.clone()).scope_info_enabled(false);
        let mut metrics = SdkMeterProvider::builder().with_resource(resource).with_reader(scraped.build()?);
        if let Some(url) = &settings.otlp_url {
            let (spans, points) = exporters(url, identity).context("telemetry.otlp_url")?;
            let batching = BatchConfigBuilder::default().with_scheduled_delay(settings.export_interval).build();
            traces = traces.with_span_processor(BatchSpanProcessor::builder(spans).with_batch_config(batching).build());
            metrics =
                metrics.with_reader(PeriodicReader::builder(points).with_interval(settings.export_interval).build());
        }
        let telemetry = Self { traces: traces.build(), metrics: metrics.build(), prometheus };
        global::set_meter_provider(telemetry.metrics.clone());

        // Log only our own events, whatever the level: libraries log headers, SQL and the database's messages.
        let ours = |level| Targets::new().with_target("custody", level);
        let logs = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false);
        let spans = tracing_opentelemetry::layer().with_tracer(telemetry.traces.tracer("custody"));
        tracing_subscriber::registry()
            .with(logs.with_writer(std::io::stderr).with_filter(ours(level)))
            .with(spans.with_location(false).with_threads(false).with_filter(ours(LevelFilter::INFO)))
            .try_init()?;
        // Log only where a panic happened, since its message can quote the text that caused it.
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(at = panic.location().map(ToString::to_string), "panic")
        }));
        Ok(telemetry)
    }

    /// Sends the buffered traces and metrics to the collector. It blocks, with a short timeout.
    pub fn flush(self) {
        let patience = std::time::Duration::from_millis(500);
        let flushed = [self.traces.shutdown_with_timeout(patience), self.metrics.shutdown_with_timeout(patience)];
        if flushed.iter().any(Result::is_err) {
            tracing::warn!("the last traces and metrics did not reach the collector");
        }
    }
}

fn exporters(url: &str, identity: &Reloading<Identity>) -> Result<(SpanExporter, MetricExporter)> {
    let mut spans = SpanExporter::builder().with_tonic().with_endpoint(url);
    let mut points = MetricExporter::builder().with_tonic().with_endpoint(url);
    if url.starts_with("https://") {
        let endpoint = Endpoint::from_shared(url.to_owned())?.timeout(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT);
        let channel = custody_tls::channel(endpoint, None, identity.clone())?;
        (spans, points) = (spans.with_channel(channel.clone()), points.with_channel(channel));
    } else {
        ensure!(url.starts_with("http://"), "it must start with https:// or http://");
    }
    Ok((spans.build()?, points.build()?))
}

/// Carries trace context in gRPC metadata. It passes only `traceparent`, since `tracestate` is a caller's free text.
struct Parent<M>(M);

impl Extractor for Parent<&MetadataMap> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).filter(|_| key == TRACEPARENT)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        vec![TRACEPARENT]
    }
}

impl Injector for Parent<&mut MetadataMap> {
    fn set(&mut self, key: &str, value: String) {
        if let (TRACEPARENT, Ok(value)) = (key, value.parse()) {
            self.0.insert(TRACEPARENT, value);
        }
    }
}

/// Makes `span` part of the caller's trace, and gives it the trace's id for the logs.
pub(crate) fn continue_trace(span: &Span, metadata: &MetadataMap) {
    // It fails only for a span that is not being traced.
    let _ = span.set_parent(TraceContextPropagator::new().extract(&Parent(metadata)));
    span.record("trace_id", tracing::field::display(span.context().span().span_context().trace_id()));
}

pub(crate) fn inject(metadata: &mut MetadataMap) {
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut Parent(metadata));
}
