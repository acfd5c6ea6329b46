//! Replays the ledger's acts. The journal's own are applied here, and the rest are sent to their services.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use custody_proto::{
    fleet::v1 as fleet,
    journal::v1::{ParticipantRole, TaskState},
};
use custody_runtime::{
    Result, Role,
    input::ids::TenantId,
    record::{
        audit::{Action, Actor, Event, Resource},
        ledger::{Act, Detail, Kind, unreadable},
    },
    store::{Tx, sql},
};
use prost::Message;
use uuid::Uuid;

use crate::{
    chat::{conversation, entry::retraction, state},
    library,
    lifecycle::replay,
    model::acts,
    project, tenant,
};

/// The settings of one restore's replay.
pub(super) struct Replay {
    /// The id of the order that waits for the other services, in each tenant that needs one.
    pub order: Uuid,
    /// Deletions made after this time are not replayed, which undoes them.
    pub undo_time: Option<DateTime<Utc>>,
}

impl Replay {
    /// Replays these acts, skipping tenants that the database does not have. It switches `tx` to each tenant in turn,
    /// and does not switch it back.
    pub async fn apply(&self, tx: &mut Tx, acts: &[Vec<u8>]) -> Result<()> {
        let mut tenants = BTreeMap::<Uuid, Vec<Act>>::new();
        for act in acts {
            let act = fleet::Act::decode(&act[..]).map_err(|_| unreadable())?;
            tenants.entry(TenantId::parse("tenant_id", &act.tenant_id)?.0).or_default().push(Act::parse(act)?);
        }
        let named = Vec::from_iter(tenants.keys().copied());
        let known = sql::query!(
            r#"SELECT id, journal.has_left(state) AS "has_left!" FROM journal.tenants WHERE id = ANY ($1)"#,
            &named
        );
        for tenant in known.fetch_all(&mut **tx).await? {
            tx.enter_fenced(TenantId(tenant.id)).await?;
            self.apply_in_tenant(tx, tenants.remove(&tenant.id).unwrap_or_default(), tenant.has_left).await?;
        }
        Ok(())
    }

    /// Replays one tenant's acts. Once the tenant has moved away, only moves and restores are replayed: its other acts
    /// are about data that came back to the fleet after the backup.
    async fn apply_in_tenant(&self, tx: &mut Tx, acts: Vec<Act>, mut has_left: bool) -> Result<()> {
        let mut shares = BTreeMap::<Role, Vec<fleet::Act>>::new();
        for act in acts {
            has_left |= act.kind == Kind::Move;
            if has_left && !matches!(act.kind, Kind::Move | Kind::Restore) {
                continue;
            }
            if is_deletion(act.kind) && self.undo_time.is_some_and(|time| act.time > time) {
                let event = Event::new(tx, Actor::Service, Action::TenantUndoDeletion, Resource::Tenant);
                event.related(act.id).record(tx).await?;
            } else if act.service() == Role::Journal {
                self.redo(tx, &act).await?;
            } else {
                shares.entry(act.service()).or_default().push(act.into_proto(tx.tenant()));
            }
        }
        for (service, acts) in shares {
            replay::send(tx, self.order, service, acts).await?;
        }
        Ok(())
    }

    /// Replays one of the journal's acts. It does nothing if the backup lacks what the act names.
    async fn redo(&self, tx: &mut Tx, act: &Act) -> Result<()> {
        let tenant = tx.tenant().0;
        let id = act.id;
        let ids = &act.ids[..];
        let change = match (act.kind, &act.detail) {
            (Kind::MemberStanding, _) => {
                let [administrator, suspended, usage_viewer, appointed] = act.first_numbers()?;
                sql::query!(
                    "UPDATE journal.members SET administrator = $3, suspended = $4, usage_viewer = $5, appoint_time = $6, appointer_ids = $7
                     WHERE tenant_id = $1 AND id = $2 AND NOT erasing",
                    tenant,
                    id,
                    administrator > 0,
                    suspended > 0,
                    usage_viewer > 0,
                    DateTime::from_timestamp_micros(appointed).filter(|_| appointed > 0),
                    ids,
                )
            }
            // An owner is never demoted here, since the backup may lack their successor. They can still be removed.
            (Kind::Participation, _) => sql::query!(
                "WITH ended AS (DELETE FROM journal.grants
                                WHERE tenant_id = $1 AND conversation_id = $2 AND id = ANY ($3) AND $4 = PARTICIPANT_ROLE_UNSPECIFIED())
                 UPDATE journal.grants SET role = $4 WHERE tenant_id = $1 AND conversation_id = $2 AND id = ANY ($3)
                   AND $4 <> PARTICIPANT_ROLE_UNSPECIFIED() AND role <> $5",
                tenant,
                id,
                ids,
                act.first_numbers::<1>()?[0] as i32,
                ParticipantRole::Owner as i32,
            ),
            (Kind::Unshare, _) => {
                sql::query!("DELETE FROM journal.shares WHERE tenant_id = $1 AND id = ANY ($2)", tenant, ids)
            }
            (Kind::LinkRevocation, _) => sql::query!(
                "DELETE FROM journal.links WHERE tenant_id = $1 AND item_id = $2 AND id = ANY ($3)",
                tenant,
                id,
                ids
            ),
            (Kind::ProjectLeaving, _) => sql::query!(
                "DELETE FROM journal.project_members WHERE tenant_id = $1 AND project_id = $2 AND id = ANY ($3)",
                tenant,
                id,
                ids
            ),
            (Kind::PointerRemoval, _) => sql::query!(
                "DELETE FROM journal.pointers WHERE tenant_id = $1 AND project_id = $2 AND resource_id = ANY ($3)",
                tenant,
                id,
                ids
            ),
            (Kind::CollectionRemoval, _) => sql::query!(
                "DELETE FROM journal.collected WHERE tenant_id = $1 AND collection_id = $2 AND item_id = ANY ($3)",
                tenant,
                id,
                ids
            ),
            (Kind::PublicSearchWithdrawal, _) => sql::query!(
                "DELETE FROM journal.public_searches WHERE tenant_id = $1 AND operation_id = $2",
                tenant,
                id
            ),
            // The task's open run is not ended here, since a restore ends every open run.
            (Kind::TaskStop | Kind::TaskDeletion, _) => sql::query!(
                "UPDATE journal.tasks SET state = $3::integer, next_time = NULL, delete_time = coalesce(delete_time, $4)
                 WHERE tenant_id = $1 AND id = $2 AND ($3::integer <> $5 OR state = $6)",
                tenant,
                id,
                act.numbers.first().map_or(TaskState::Cancelled as i32, |state| *state as i32),
                Some(act.time).filter(|_| act.kind == Kind::TaskDeletion),
                TaskState::Paused as i32,
                TaskState::Scheduled as i32,
            ),
            (Kind::PreferenceDeletion, _) => {
                let keys = sql::query_scalar!("SELECT key FROM journal.preferences WHERE tenant_id = $1 AND member_id = $2", tenant, id);
                let key = named(act, keys.fetch_all(&mut **tx).await?);
                sql::query!("DELETE FROM journal.preferences WHERE tenant_id = $1 AND member_id = $2 AND key = $3", tenant, id, key)
            }
            (Kind::AgentRuleDeletion, _) => {
                let names = sql::query_scalar!("SELECT name FROM journal.agent_rules WHERE tenant_id = $1 AND scope_id = $2", tenant, id);
                let name = named(act, names.fetch_all(&mut **tx).await?);
                sql::query!("DELETE FROM journal.agent_rules WHERE tenant_id = $1 AND scope_id = $2 AND name = $3", tenant, id, name)
            }
            (Kind::RatingDeletion, _) => sql::query!("DELETE FROM journal.ratings WHERE tenant_id = $1 AND id = $2", tenant, id),
            (Kind::StateDeletion, _) => return state::remove::again(tx, act).await,
            (Kind::Retraction, _) => return retraction::again(tx, act).await,
            (Kind::ConversationDeletion, _) => return conversation::mark_deleted(tx, &[id], Some(act.time)).await,
            (Kind::ItemDeletion, _) => return library::mark_deleted(tx, id, Some(act.time)).await,
            (Kind::ProjectDeletion, _) => return project::remove(tx, id).await,
            (Kind::RedactionPolicy, Some(Detail::RedactionPolicy(later))) => return tenant::redaction::catch_up(tx, later).await,
            (Kind::KeptKinds, _) => return tenant::redaction::kept::store(tx, id, &act.numbers).await,
            _ => return replay::redo(tx, self.order, act).await,
        };
        change.execute(&mut **tx).await?;
        if act.kind == Kind::Participation { conversation::bound::confine(tx, &[id]).await } else { Ok(()) }
    }
}

/// Returns the name whose hash the act holds.
fn named(act: &Act, names: Vec<String>) -> Option<String> {
    names.into_iter().find(|name| act.ids.contains(&acts::name_key(act.id, name)))
}

/// Returns whether the act is a deletion. Deletions are the only acts that an operator can choose not to replay.
fn is_deletion(kind: Kind) -> bool {
    use Kind::*;
    matches!(
        kind,
        ConversationDeletion
            | ItemDeletion
            | ProjectDeletion
            | TaskDeletion
            | PreferenceDeletion
            | AgentRuleDeletion
            | StateDeletion
            | RatingDeletion
            | MemoryDeletion
            | SnapshotDeletion
    )
}
