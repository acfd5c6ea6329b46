//! The lease on a secret's refresh token. Only its holder may spend that token, or copy it to another secret.

use std::time::Duration;

use chrono::{DateTime, Utc};
use custody_runtime::{Error, Reason, Result, store::sql};

use super::{Stored, issuer};
use crate::Broker;

const LENGTH: Duration = issuer::PATIENCE.saturating_mul(2);

pub struct Lease<'a> {
    broker: &'a Broker,
    stored: &'a Stored,
    /// The lease's end, which also identifies its holder.
    end: Option<DateTime<Utc>>,
    /// Whether the issuer has ended the secret's grant.
    pub is_lapsed: bool,
}

impl<'a> Lease<'a> {
    /// Returns `None` while another holds the lease.
    pub async fn try_take(broker: &'a Broker, stored: &'a Stored) -> Result<Option<Self>> {
        let mut lease = Self { broker, stored, end: None, is_lapsed: false };
        Ok(lease.move_end(LENGTH).await?.then_some(lease))
    }

    pub async fn take(broker: &'a Broker, stored: &'a Stored) -> Result<Self> {
        loop {
            match Self::try_take(broker, stored).await? {
                Some(lease) => return Ok(lease),
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    pub async fn extend(&mut self) {
        drop(self.move_end(LENGTH).await);
    }

    /// Ends the lease, and stores `is_lapsed`. If this fails, the lease runs out.
    pub async fn release(mut self) {
        drop(self.move_end(Duration::ZERO).await);
    }

    /// Returns false if the lease is neither free nor ours.
    async fn move_end(&mut self, length: Duration) -> Result<bool> {
        let stored = self.stored;
        let mut tx = self.broker.db.begin(stored.tenant).await?;
        let moved = sql::query!(
            r#"UPDATE credential_broker.credentials
               SET renewal_time = clock_timestamp() + make_interval(secs => $5), lapsed = lapsed OR $6
               WHERE tenant_id = $1 AND id = $2 AND secret_id = $3
                 AND (renewal_time IS NULL OR renewal_time <= clock_timestamp() OR renewal_time = $4)
               RETURNING renewal_time, lapsed"#,
            stored.tenant,
            stored.row,
            stored.id,
            self.end,
            length.as_secs_f64(),
            self.is_lapsed,
        );
        let Some(moved) = moved.fetch_optional(&mut *tx).await? else {
            return if stored.is_named(&mut tx).await? { Ok(false) } else { Err(replaced()) };
        };
        tx.commit().await?;
        (self.end, self.is_lapsed) = (moved.renewal_time, moved.lapsed);
        Ok(true)
    }
}

pub fn replaced() -> Error {
    Error::new(
        Reason::CredentialReplaced,
        "the credential was replaced or forgotten just now, so nothing was sent; call again",
    )
}
