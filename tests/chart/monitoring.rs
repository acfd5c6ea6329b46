//! The alert rules and the dashboard, evaluated by a real Prometheus over made-up fleets.

use std::{
    collections::BTreeSet,
    fs,
    sync::{Arc, OnceLock},
    time::Instant,
};

use anyhow::{Context, ensure};
use axum::extract::Path;
use custody_tests::{Result, eventually};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::rig::{
    helm::{SERVICES, Values},
    json::Object,
    loopback::Loopback,
    tools::{Server, source},
};

/// What a service reports. In a fleet that is named after an alert, it has that alert's fault and no other.
fn metrics(fleet: &str, service: &str, seconds: f64) -> String {
    let when = |alert: &str, faulty: f64, sound: f64| if fleet == format!("Custody{alert}") { faulty } else { sound };
    let calls = |method: &str, code: &str| {
        format!(r#"rpc_method="custody.v1.Service/{method}",rpc_response_status_code="{code}","#)
    };
    let lag = |consumer: &str, value| ("custody_outbox_lag_seconds", format!(r#"consumer="{consumer}","#), value);
    let count = "rpc_server_call_duration_seconds_count";
    let bucket = "rpc_server_call_duration_seconds_bucket";
    let left = "custody_certificate_expiry_seconds";
    let lifetime = "custody_certificate_lifetime_seconds";
    let day = 86_400.0;
    let mut samples = vec![
        ("custody_ready", String::new(), when("ServiceDown", 0.0, 1.0)),
        (count, calls("Read", "OK"), 1000.0 * seconds),
        (count, calls("Read", "NOT_FOUND"), 500.0 * seconds),
        (count, calls("Read", "UNAVAILABLE"), when("Errors", 100.0, 1.0) * seconds),
        (
            count,
            calls("Read", "RESOURCE_EXHAUSTED") + r#"reason="OVERLOADED","#,
            when("Shedding", 100.0, 1.0) * seconds,
        ),
        (count, calls("Read", "RESOURCE_EXHAUSTED") + r#"reason="QUOTA_EXCEEDED","#, 50.0 * seconds),
        ("custody_db_connections", r#"state="used","#.into(), when("PoolExhausted", 16.0, 1.0)),
        ("custody_db_connections", r#"state="idle","#.into(), when("PoolExhausted", 0.0, 15.0)),
        ("custody_db_connections_limit", String::new(), 16.0),
        ("custody_outbox_rows", r#"consumer="audit","#.into(), 3.0),
        ("custody_outbox_failed_rows", r#"consumer="documents","#.into(), when("WorkFailing", 2.0, 0.0)),
        ("custody_job_failing_items", r#"job_name="scheduler","#.into(), 0.0),
        lag("audit", when("AuditLag", 3600.0, 1.0)),
        lag("embedder", when("IndexLag", 3600.0, 1.0)),
        lag("parcels.retrieval", when("OrderLag", 100_000.0, 3600.0)),
        lag("vault", when("VaultLag", 3600.0, 1.0)),
        (left, r#"certificate="own","#.into(), when("CertificateExpiring", 2.0, 11.0) * day),
        (lifetime, r#"certificate="own","#.into(), 30.0 * day),
        (left, r#"certificate="ca","#.into(), 365.0 * day),
        (lifetime, r#"certificate="ca","#.into(), 3650.0 * day),
        ("custody_reload_failing", String::new(), when("ReloadFailing", 1.0, 0.0)),
        ("custody_valkey_linked", String::new(), when("ValkeyUnlinked", 0.0, 1.0)),
        ("custody_snapshot_damaged_reads_total", String::new(), when("BucketDamage", seconds, 7.0)),
        ("custody_broker_unknown_outcomes_total", String::new(), when("UnknownOutcomes", seconds, 7.0)),
    ];
    for (method, quick) in [("Read", when("SlowCalls", 0.5, 1.0)), ("PullIndexWork", 0.0)] {
        let buckets = [("0.1", quick), ("5", 1.0), ("+Inf", 1.0)];
        samples.extend(
            buckets.map(|(le, share)| (bucket, format!(r#"{}le="{le}","#, calls(method, "OK")), share * seconds)),
        );
    }
    let work = ["custody_index_passages_added_total", "custody_snapshot_stored_bytes_total"];
    samples.extend(work.map(|name| (name, String::new(), seconds)));
    samples.iter().map(|(name, labels, value)| format!("{name}{{{labels}service=\"{service}\"}} {value}\n")).collect()
}

struct Prometheus {
    server: Server,
    url: String,
    client: reqwest::Client,
}

impl Prometheus {
    /// Null until it is ready.
    async fn ask(&mut self, path: &str, query: &str) -> Result<Value> {
        self.server.check()?;
        let url = url::Url::parse_with_params(&format!("{}/api/v1/{path}", self.url), [("query", query)])?;
        let Ok(answer) = self.client.get(url).send().await else { return Ok(Value::Null) };
        let mut answer: Value = answer.text().await?.parse().unwrap_or_default();
        ensure!(answer["status"] != "error", "{query}: {answer}");
        Ok(answer["data"].take())
    }

    /// Waits until the alerts whose conditions hold are just these, each with the value of `label`.
    async fn raises(&mut self, label: &str, expected: BTreeSet<(String, String)>) -> Result<()> {
        let mut raised = BTreeSet::new();
        let reached = eventually("the alerts are as expected", async || {
            let answer = self.ask("alerts", "").await?;
            ensure!(!answer.to_string().contains("error expanding"), "{answer}");
            let labels = answer["alerts"].items().iter().map(|alert| &alert["labels"]);
            raised = labels.map(|labels| (labels["alertname"].text().into(), labels[label].text().into())).collect();
            Ok((raised == expected).then_some(()))
        });
        reached.await.with_context(|| format!("they differ in {:?}", &raised ^ &expected))
    }
}

#[tokio::test]
async fn each_alert_is_raised_by_its_fault_alone_and_each_panel_has_data() -> Result<()> {
    let manifests = Values::of("production").render().await?;
    let rules = &manifests.get("PrometheusRule", "custody-monitoring")?["spec"];
    assert_eq!(
        *rules,
        serde_saphyr::from_str::<Value>(&fs::read_to_string(source("helm/custody/files/alerts.yaml"))?)?
    );
    let alerts: Vec<_> = rules["groups"][0]["rules"].items().iter().map(|rule| rule["alert"].text()).collect();
    let dashboard: Value = manifests.get("ConfigMap", "custody-monitoring")?["data"]["custody.json"].text().parse()?;
    assert!(!alerts.is_empty() && !dashboard["panels"].items().is_empty());

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let started = Arc::new(OnceLock::<Instant>::new());
    let exporter = listener.local_addr()?;
    let clock = started.clone();
    let report = async move |Path(fleet): Path<String>| -> String {
        let Some(started) = clock.get() else { return String::new() };
        SERVICES.iter().map(|service| metrics(&fleet, service, started.elapsed().as_secs_f64())).collect()
    };
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/{fleet}", axum::routing::get(report))).into_future(),
    );

    let folder = tempfile::tempdir()?;
    let loopback = Loopback::claim()?;
    let target = |fleet: &&str| json!({ "targets": [exporter], "labels": { "namespace": fleet, "__metrics_path__": format!("/{fleet}") } });
    let settings = json!({
        "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
        "rule_files": [source("helm/custody/files/alerts.yaml")],
        "scrape_configs": [{ "job_name": "custody", "static_configs": alerts.iter().chain(&["sound"]).map(target).collect::<Vec<_>>() }],
    });
    fs::write(folder.path().join("prometheus.yml"), settings.to_string())?;
    let address = format!("{}:9090", loopback.address(0, 1));
    let mut prometheus = Prometheus {
        server: Server::start(folder.path(), &format!("prometheus --web.listen-address={address}")).await?,
        url: format!("http://{address}"),
        client: reqwest::Client::builder().no_proxy().build()?,
    };

    prometheus.raises("service", SERVICES.map(|service| ("CustodyServiceDown".into(), service.into())).into()).await?;
    started.get_or_init(Instant::now);
    prometheus.raises("namespace", alerts.iter().map(|&alert| (alert.into(), alert.into())).collect()).await?;

    for panel in dashboard["panels"].items() {
        let mut series = 0;
        for target in panel["targets"].items() {
            let query = target["expr"].text().replace("$__rate_interval", "1m");
            let query = query.replace("$namespace", ".*").replace("$service", ".*");
            series += prometheus.ask("query", &query).await?["result"].items().len();
        }
        assert!(series > 0, "{}", panel["title"]);
    }
    Ok(())
}
