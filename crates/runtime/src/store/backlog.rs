//! How far behind the outbox's consumers are.

use std::time::Duration;

use opentelemetry::{KeyValue, global, metrics::Gauge};

use super::Db;
use crate::{
    Result,
    background::{Job, TRIES, rest},
    store::sql,
};

pub(crate) struct Backlog {
    pub consumer: String,
    /// The rows that are waiting, not counting those that have been given up.
    pub rows: i64,
    /// Rows that keep failing, and how many of them have been given up.
    pub failed: i64,
    pub given_up: i64,
    /// How long the oldest row has been due.
    pub lag_seconds: f64,
}

pub(crate) async fn measure(db: &Db, consumers: &[String]) -> Result<Vec<Backlog>> {
    let backlogs = sql::query_as!(
        Backlog,
        r#"SELECT name AS "consumer!", count(id) FILTER (WHERE is_pending(available_at)) AS "rows!",
                  count(id) FILTER (WHERE failures >= $2) AS "failed!",
                  count(id) FILTER (WHERE is_given_up(available_at)) AS "given_up!",
                  greatest(date_part('epoch', now() - min(due_time) FILTER (WHERE is_pending(available_at))), 0) AS "lag_seconds!"
           FROM unnest($1::text[]) AS name LEFT JOIN outbox ON consumer = name GROUP BY name ORDER BY name"#,
        consumers,
        TRIES,
    );
    Ok(backlogs.fetch_all(db.without_tenant()).await?)
}

/// The job that updates the outbox's metrics, and retries work that was given up.
pub(crate) struct Gauges {
    db: Db,
    consumers: Vec<String>,
    rows: Gauge<i64>,
    failed: Gauge<i64>,
    lag: Gauge<f64>,
}

impl Gauges {
    pub fn new(db: Db, consumers: Vec<String>) -> Self {
        let meter = global::meter("custody");
        let rows = meter.i64_gauge("custody.outbox.rows");
        let lag = meter.f64_gauge("custody.outbox.lag").with_unit("s");
        Self {
            db,
            consumers,
            rows: rows.build(),
            failed: meter.i64_gauge("custody.outbox.failed_rows").build(),
            lag: lag.build(),
        }
    }
}

impl Job for Gauges {
    const NAME: &'static str = "outbox gauges";

    async fn round(&mut self) -> Result<()> {
        let backlogs = measure(&self.db, &self.consumers).await?;
        let has_given_up = backlogs.iter().any(|backlog| backlog.given_up > 0);
        for Backlog { consumer, rows, failed, lag_seconds, .. } in backlogs {
            let label = [KeyValue::new("consumer", consumer)];
            self.rows.record(rows, &label);
            self.failed.record(failed, &label);
            self.lag.record(lag_seconds, &label);
        }
        if has_given_up {
            super::outbox::try_given_up_again(&self.db).await?;
        }
        rest(Duration::from_secs(10)).await
    }
}
