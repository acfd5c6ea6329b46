//! The audit service's part in clean-ups. It first records an event that says how many events will expire, and deletes
//! them only once a checkpoint covers that event.

use std::time::Duration;

use custody_runtime::{
    Result,
    lifecycle::{ParcelKind, Steward, Work},
    record::audit::{Action, Actor, Event, Resource},
    store::sql,
};
use custody_trail::Checkpoint;

use super::{Tree, publish};
use crate::trail::record;

const AT_ONCE: i32 = 5000;

pub struct Expiry;

#[tonic::async_trait]
impl Steward for Expiry {
    async fn remove(&self, work: &Work) -> Result<bool> {
        // A tenant that has moved here starts a new epoch, which changes the origin (the log's name) in its
        // checkpoints. That is needed because its former fleet may sign more checkpoints under the old origin.
        if work.kind == ParcelKind::Arrived {
            let mut tx = work.begin().await?;
            let last = Checkpoint::parse(&Tree::lock(&mut tx).await?.checkpoint);
            return publish::begin_epoch(tx, last).await.map(|()| false);
        }
        if work.kind != ParcelKind::Events {
            return Ok(false);
        }
        let [(Some(last),)] = work.own::<(Option<i64>,)>("events", "max(position)", 1).await?[..] else {
            return Ok(false);
        };
        let mut tx = work.begin().await?;
        let tree = Tree::read(&mut tx).await?;
        if tree.expiry <= last {
            let position = Tree::lock(&mut tx).await?.size;
            let event = Event::new(&tx, Actor::Service, Action::TrailExpire, Resource::Tenant);
            record::own(&mut tx, event.count(last as usize + 1)).await?;
            sql::query!(
                "UPDATE audit.trees SET expiry = $2, expiry_position = $3 WHERE tenant_id = $1",
                work.tenant,
                last + 1,
                position,
            )
            .execute(&mut *tx)
            .await?;
        } else if tree.checkpoint_size <= tree.expiry_position {
            tokio::time::sleep(Duration::from_millis(200)).await;
        } else {
            let removed = sql::query_scalar!(r#"SELECT audit.expire_events($1) AS "removed!""#, AT_ONCE);
            let removed = removed.fetch_one(&mut *tx).await?;
            work.tally(&mut tx, "events", removed as usize).await?;
        }
        tx.commit().await.map(|()| true)
    }
}
