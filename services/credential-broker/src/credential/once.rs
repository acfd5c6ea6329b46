//! Secrets that a member has entered for one reserved call. Each waits in this replica's memory only, and the
//! reservation in the database records only which replica has it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use chrono::{DateTime, Utc};
use custody_proto::credential_broker::v1 as pb;
use custody_runtime::{
    Error, Reason, Result,
    call::caller::Principal,
    input::{
        ids::{self, MemberId},
        limits::over_quota,
    },
    record::audit::{Action, Resource},
    store::sql,
};
use tokio::sync::OwnedMutexGuard;
use uuid::Uuid;

use super::not_bound;
use crate::{
    Broker,
    call::Receipt,
    egress::address,
    secret::Secret,
    source::{self, Approved},
};

/// The waiting secrets, by the id of their call's receipt.
#[derive(Default)]
pub struct Waiting(Mutex<HashMap<Uuid, Entry>>);

struct Entry {
    member: MemberId,
    until: Instant,
    place: Arc<tokio::sync::Mutex<Option<Entered>>>,
}

pub struct Entered {
    pub secret: Secret,
    /// The operation's digest at the time when the member was told where the secret would go.
    pub schema_digest: [u8; 32],
}

/// A lock that makes other invokes of the same call wait. Once it is dropped, they find out what became of the call.
pub struct InvokeLock(#[expect(dead_code, reason = "it is held for its lock")] OwnedMutexGuard<Option<Entered>>);

impl Waiting {
    /// Removes a call's secret and returns it. It is not put back, even if the call then fails.
    pub async fn take(&self, receipt: Uuid) -> Option<(Entered, InvokeLock)> {
        let place = self.entries().get(&receipt).filter(|entry| Instant::now() < entry.until)?.place.clone();
        let mut place = place.lock_owned().await;
        Some((place.take()?, InvokeLock(place)))
    }

    pub fn expire(&self) {
        self.entries().retain(|_, entry| entry.is_live());
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<Uuid, Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, receipt: Uuid, entry: Entry, most: u64) -> Result<()> {
        let mut entries = self.entries();
        if entries
            .iter()
            .filter(|(id, other)| other.member == entry.member && **id != receipt && other.is_live())
            .count() as u64
            >= most
        {
            return Err(over_quota(
                "the member",
                most,
                "waiting secrets",
                "invoke their calls",
                "member_waiting_secrets",
            ));
        }
        entries.insert(receipt, entry);
        Ok(())
    }
}

impl Entry {
    fn is_live(&self) -> bool {
        Instant::now() < self.until && self.place.try_lock().map_or(true, |place| place.is_some())
    }
}

/// Keeps a secret for one reserved call, and returns the time at which it expires.
pub async fn submit(
    broker: &Broker,
    principal: &Principal,
    request: pb::SubmitCredentialRequest,
) -> Result<DateTime<Utc>> {
    let secret = Secret::parse(request.secret)?;
    let id = ids::parse("receipt_id", &request.receipt_id)?;
    let destination = address::origin("destination", &request.destination)?;
    let permit = broker.journal.to_write_own(principal).await?;

    let receipt = Receipt::get(&mut *permit.read().await?, &permit, id).await?;
    let approved = Approved::find(&broker.db, permit.tenant, receipt.operation_id).await?;
    let offered = approved.ok_or_else(source::no_operation)?.operation(broker).await?;
    if offered.destination() != destination.as_str() {
        return Err(not_bound("destination"));
    }

    let mut tx = permit.begin().await?;
    let own = &broker.replicas.own;
    let expiry = sql::query_scalar!(
        r#"WITH unsent AS (SELECT FROM credential_broker.receipts
                           WHERE tenant_id = $1 AND id = $2 AND credential_broker.is_unsent(status) FOR UPDATE)
           UPDATE credential_broker.reservations SET replica_id = $3, replica_url = $4
           FROM unsent WHERE tenant_id = $1 AND receipt_id = $2 AND use_once AND expire_time > now()
           RETURNING extract(epoch FROM expire_time - now())::float8 AS "seconds!""#,
        permit.tenant,
        id,
        own.id,
        own.url,
    );
    let seconds = expiry.fetch_optional(&mut **tx).await?.ok_or_else(|| {
        Error::new(
            Reason::ReservationOver,
            "this call waits for no secret; reserve one with `use_once`, and submit before it expires",
        )
    })?;
    let lifetime = broker.settings.secret_lifetime.min(std::time::Duration::from_secs_f64(seconds));
    let place = Arc::new(Some(Entered { secret, schema_digest: offered.digest }).into());
    let entry = Entry { member: permit.member, until: Instant::now() + lifetime, place };
    broker.waiting.add(id, entry, broker.settings.quota.member_waiting_secrets)?;
    permit.event(&tx, Action::CredentialSubmit, Resource::Operation(offered.id)).record(&mut tx).await?;
    tx.commit().await.map(|()| Utc::now() + lifetime)
}
