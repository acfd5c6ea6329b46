//! One write to a space.

use std::collections::HashMap;

use chrono::{DateTime, TimeDelta, Utc};
use custody_proto::journal::v1::{self as pb, DropCause};
use custody_runtime::{
    Error, Reason, Result,
    record::origins::{Origin, Origins},
    store::{
        Tx, column,
        requests::{Done, Made},
        sql,
    },
};
use uuid::Uuid;

use super::{
    outcome::Outcome,
    prepare::{Content, Put, Write},
    remove,
    space::{self, Known},
};
use crate::{
    access::{
        self, Permit,
        sources::{self, Drawn},
        state::OwnState,
    },
    model::retention,
};

const USUAL_BLOCK_LIFETIME: TimeDelta = TimeDelta::days(30);

struct Row<'a> {
    put: &'a Put,
    content: &'a Content,
    expire_time: Option<DateTime<Utc>>,
}

pub async fn write(permit: Permit<OwnState, access::Write>, write: &Write) -> Result<pb::WriteStateResponse> {
    let made = permit.once(write.attempt, async |tx, own| apply(tx, own, write).await.map(Done::from)).await?;
    let Outcome { version, basis, dropped } = Outcome::of(&made)?;
    let dropped = dropped
        .into_iter()
        .map(|(index, cause)| pb::DroppedRecord { key: write.puts[index].key.clone(), cause: cause.into() });
    let redacted_keys = write.puts.iter().filter(|put| put.was_redacted).map(|put| put.key.clone()).collect();
    Ok(pb::WriteStateResponse { version, dropped: dropped.collect(), redacted_keys, basis: basis.to_string() })
}

async fn apply(tx: &mut Tx, own: &OwnState, write: &Write) -> Result<Made> {
    let drawn = match own.claim {
        Some(claim) => sources::origins(tx, claim, Drawn::Content).await?.ok_or_else(sources::withdrawn)?,
        None => Origins::default(),
    };
    let conditional = write.puts.iter().filter(|put| put.expected_version.is_some() || put.keep_existing);
    let keys = conditional.map(|put| &put.key).chain(write.puts.iter().flat_map(|put| &put.depends_on));
    let (mut found, mut known) =
        space::lock(tx, own, &write.space.name, &Vec::from_iter(keys.map(String::as_bytes))).await?;
    write.basis.iter().try_for_each(|basis| basis.check(&found.basis()))?;
    if let Some(forfeit) = found.forfeit {
        remove::spaces(tx, &[forfeit]).await?;
    }

    for (index, put) in write.puts.iter().enumerate() {
        let version = known.get(&put.key).map_or(0, |record| record.version);
        if put.expected_version.is_some_and(|expected| expected != version) {
            let remedy = format!("the record of puts[{index}] is now at version {version}; read it, and write again");
            return Err(Error::new(Reason::VersionStale, remedy).with("version", version));
        }
    }
    let mut deleted = Vec::from_iter(write.delete_keys.iter().map(String::as_str));
    deleted.iter().for_each(|key| _ = known.remove(*key));

    let block_expiry = block_expiry(tx, write).await?;
    let mut rows = Vec::new();
    let mut dropped = Vec::new();
    for (index, put) in write.puts.iter().enumerate() {
        if put.keep_existing && known.contains_key(&put.key) {
            continue;
        }
        match place(put, &known, block_expiry) {
            Ok(row) => {
                known.insert(put.key.clone(), Known { version: found.version + 1, expire_time: row.expire_time });
                rows.push(row);
            }
            Err(cause) => {
                known.remove(&put.key);
                deleted.push(&put.key);
                dropped.push((index, cause));
            }
        }
    }

    if let Some(id) = found.id {
        remove::records(tx, id, found.version, &deleted).await?;
    }
    if found.id.is_some() || !rows.is_empty() {
        let id = *found.id.get_or_insert_with(Uuid::new_v4);
        found.version += 1;
        store(tx, own, id, &write.space.name, found.version, &rows).await?;
        add_origins(tx, own, id, &drawn).await?;
    }
    Ok(Outcome { version: found.version, basis: found.basis(), dropped }.into())
}

/// Returns when a block that is written now expires, or `None` if the tenant refuses blocks or the write has none.
async fn block_expiry(tx: &mut Tx, write: &Write) -> Result<Option<DateTime<Utc>>> {
    if write.puts.iter().flat_map(|put| &put.content).all(|content| content.sealed.is_none()) {
        return Ok(None);
    }
    let policy = retention::load(tx).await?;
    let length = |window: custody_proto::Duration| TimeDelta::seconds(window.seconds);
    let lifetime =
        policy.provider_blocks.map_or(USUAL_BLOCK_LIFETIME, length).min(policy.maximum.map_or(TimeDelta::MAX, length));
    Ok((!policy.refuses_provider_blocks).then(|| Utc::now() + lifetime))
}

/// Decides whether a put is stored, and until when.
fn place<'a>(
    put: &'a Put,
    known: &HashMap<String, Known>,
    block_expiry: Option<DateTime<Utc>>,
) -> Result<Row<'a>, DropCause> {
    let content = put.content.as_ref().ok_or(DropCause::NeedsRedaction)?;
    let mut expiries = Vec::new();
    if content.sealed.is_some() {
        expiries.push(block_expiry.ok_or(DropCause::TenantRefuses)?);
    }
    for key in &put.depends_on {
        expiries.extend(known.get(key).ok_or(DropCause::DependencyMissing)?.expire_time);
    }
    Ok(Row { put, content, expire_time: expiries.into_iter().min() })
}

async fn store(tx: &mut Tx, own: &OwnState, space: Uuid, name: &str, version: i64, rows: &[Row<'_>]) -> Result<()> {
    let last_sequence =
        |row: &Row| row.put.last_sequence.map(|last| if own.claim.is_some() { own.head } else { last.min(own.head) });
    // Base64 has no comma, so each block's list can be sent as one text.
    let sealed = |row: &Row| {
        row.content.sealed.as_ref().map(|sealed| String::from_iter(sealed.iter().map(|one| format!(",{one}"))))
    };
    sql::query!(
        "WITH space AS (INSERT INTO journal.state_spaces (id, member_id, conversation_id, name, version) VALUES ($1, $2, $3, $4, $5)
                        ON CONFLICT (tenant_id, id) DO UPDATE SET version = $5, update_time = clock_timestamp())
         INSERT INTO journal.state_records (space_id, version, last_sequence, key, text, expire_time, rules_version, sealed)
         SELECT $1, $5, last_sequence, key, text, expire_time, rules_version, (string_to_array(sealed, ','))[2:]
         FROM unnest($7::bytea[], $8::bytea[], $9::timestamptz[], $10::integer[], $11::text[], $6::bigint[])
              AS new (key, text, expire_time, rules_version, sealed, last_sequence)
         ON CONFLICT (tenant_id, space_id, key) DO UPDATE
         SET (version, last_sequence, text, expire_time, rules_version, sealed) =
             (excluded.version, excluded.last_sequence, excluded.text, excluded.expire_time, excluded.rules_version, excluded.sealed)",
        space,
        own.member,
        own.conversation,
        name.as_bytes(),
        version,
        &Vec::from_iter(rows.iter().map(last_sequence)) as _,
        &column(rows, |row| row.put.key.as_bytes()) as _,
        &column(rows, |row| row.content.text.as_str().as_bytes()) as _,
        &column(rows, |row| row.expire_time) as _,
        &column(rows, |row| row.content.text.rules_version()),
        &Vec::from_iter(rows.iter().map(sealed)) as _,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Records that the space can repeat what a claim could read outside the space's own conversation.
///
/// Of another conversation it records only the entries that are new to the space. Merged with the older range, they would
/// take its older head, and a retraction that this claim had already seen would then forfeit the space.
async fn add_origins(tx: &mut Tx, own: &OwnState, space: Uuid, drawn: &Origins) -> Result<()> {
    let elsewhere =
        Vec::from_iter(drawn.iter().filter(|origin| ![own.conversation, own.member.0].contains(&origin.source_id)));
    if elsewhere.is_empty() {
        return Ok(());
    }
    let key = |origin: &Origin| (origin.source_id, origin.author_id);
    // Origins are sorted by their first sequence, so the map keeps each source's latest range.
    let recorded = HashMap::<_, _>::from_iter(
        Origins::of(tx, &[space]).await?.iter().map(|origin| (key(&origin), origin.last_sequence)),
    );
    let new = elsewhere.into_iter().filter_map(|origin| match recorded.get(&key(&origin)) {
        Some(last) => (origin.last_sequence > *last).then_some(Origin { first_sequence: last + 1, ..origin }),
        None => Some(origin),
    });
    Origins::from_iter(new).record(tx, space).await
}
