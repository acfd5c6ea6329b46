//! A scope's settings: capture, automatic links, and the periods of clean-up.

use chrono::{DateTime, Utc};
use custody_proto::retrieval::v1::{CleanupPolicy, MemorySettings};
use custody_runtime::{
    Error, Reason, Result,
    lifecycle::is_erased,
    peers::journal::Manage,
    record::{
        audit::Action,
        ledger::{Act, Detail, Kind, unreadable},
    },
    store::{
        Tx,
        requests::{Attempt, Done},
        sql,
    },
};
use prost::Message;
use uuid::Uuid;

use super::ScopePermit;

const LONGEST_DAYS: i32 = 36_500;

/// Returns each period of a policy, with its default.
fn fields(policy: &mut CleanupPolicy) -> [(&mut Option<i32>, i32); 11] {
    [
        (&mut policy.conversation_days, 60),
        (&mut policy.workspace_days, 30),
        (&mut policy.repo_days, 45),
        (&mut policy.preference_days, 180),
        (&mut policy.lesson_days, 365),
        (&mut policy.episodic_days, 7),
        (&mut policy.procedural_days, 30),
        (&mut policy.low_importance_days, 30),
        (&mut policy.medium_importance_days, 90),
        (&mut policy.high_importance_days, 180),
        (&mut policy.grace_days, 7),
    ]
}

/// For how many days a clean-up keeps a memory that has not been updated. The longest period that applies wins.
pub struct Periods {
    /// One for each `MemoryType`, starting with the type whose number is 1.
    pub by_type: [i32; 7],
    pub low_importance: i32,
    pub medium_importance: i32,
    pub high_importance: i32,
    /// The minimum period, which applies to every memory.
    pub grace: i32,
}

/// Gives every period that is not set its default, and returns them all.
fn days(settings: &mut MemorySettings) -> [i32; 11] {
    fields(settings.cleanup.get_or_insert_default()).map(|(period, usual)| *period.get_or_insert(usual))
}

pub fn periods(settings: &mut MemorySettings) -> Periods {
    let [by_type @ .., low_importance, medium_importance, high_importance, grace] = days(settings);
    Periods { by_type, low_importance, medium_importance, high_importance, grace }
}

pub fn stale() -> Error {
    Error::new(Reason::VersionStale, "the settings have changed; get them, and make the change again")
}

/// Returns a scope's settings, and the time at which its capture settings last changed.
pub async fn load(tx: &mut Tx, scope: Uuid) -> Result<(MemorySettings, DateTime<Utc>)> {
    let found = sql::query!(
        "SELECT settings, capture_time FROM retrieval.memory_settings WHERE tenant_id = $1 AND scope_id = $2",
        tx.tenant(),
        scope
    );
    let (stored, since) =
        found.fetch_optional(&mut **tx).await?.map(|row| (row.settings, row.capture_time)).unwrap_or_default();
    let mut settings =
        MemorySettings::decode(&stored[..]).map_err(|_| Error::internal("stored settings are unreadable"))?;
    days(&mut settings);
    Ok((settings, since))
}

pub async fn update(
    permit: &ScopePermit<Manage>,
    attempt: Attempt,
    mut given: MemorySettings,
) -> Result<MemorySettings> {
    let in_range = days(&mut given).iter().all(|days| (0..=LONGEST_DAYS).contains(days));
    for (field, holds, problem) in [
        ("cleanup", in_range, "must have periods from 0 to 36,500 days"),
        ("link_similarity", (0.0..=1.0).contains(&given.link_similarity), "must be from 0 to 1"),
        ("capture", permit.is_project() || !given.capture, "is only for a project"),
    ] {
        custody_runtime::input::limits::require(holds, format_args!("settings.{field}"), problem)?;
    }
    let update = async |tx: &mut Tx| {
        let before = load(tx, permit.scope()).await?.0;
        if given.revision != before.revision {
            return Err(stale());
        }
        given.revision += 1;
        store(tx, permit.scope(), &before, &given).await?;
        Act::new(Kind::MemorySettings, permit.scope())
            .detail(Detail::MemorySettings(given.encode_to_vec()))
            .record(tx)
            .await?;
        Ok(Done::with(permit.event(tx, Action::MemoryConfigure).count(given.revision as usize)))
    };
    let read = async |tx: &mut Tx, _| Ok(load(tx, permit.scope()).await?.0);
    permit.lock(None).await?.once_then(attempt, update, read).await
}

/// Repeats, after a restore, a change of settings that the ledger recorded. The ledger's acts can reach this service in
/// any order, so the later revision wins.
pub async fn catch_up(tx: &mut Tx, scope: Uuid, later: &[u8]) -> Result<()> {
    let later = MemorySettings::decode(later).map_err(|_| unreadable())?;
    let before = load(tx, scope).await?.0;
    if later.revision <= before.revision || is_erased(tx, &[scope]).await? {
        return Ok(());
    }
    store(tx, scope, &before, &later).await
}

async fn store(tx: &mut Tx, scope: Uuid, before: &MemorySettings, given: &MemorySettings) -> Result<()> {
    sql::query!(
        "INSERT INTO retrieval.memory_settings AS s (scope_id, settings, capture_time) VALUES ($1, $2, statement_timestamp())
         ON CONFLICT (tenant_id, scope_id) DO UPDATE
         SET settings = $2, capture_time = CASE WHEN $3 THEN excluded.capture_time ELSE s.capture_time END",
        scope,
        given.encode_to_vec(),
        (given.capture, given.capture_transcripts) != (before.capture, before.capture_transcripts),
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}
