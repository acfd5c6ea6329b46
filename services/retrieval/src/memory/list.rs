//! Lists of memories, and the filter that listing and search both use.

use chrono::{DateTime, Utc};
use custody_proto::retrieval::v1::{self as pb, MemoryState, MemoryType};
use custody_runtime::{
    Error, Result,
    call::paging::{Cursor, Pager},
    input::ids,
    peers::journal::Read,
    store::{Tx, sql},
};
use uuid::Uuid;

use super::{ScopePermit, draft::time, parse_ids};

const MOST_IDS: usize = 1000;

#[derive(Debug, Default)]
pub struct Filter {
    types: Vec<i32>,
    tags: Vec<String>,
    /// The pairs that a memory's metadata must contain, as JSON.
    metadata: Option<String>,
    importance: [Option<f64>; 2],
    conversation: Option<Uuid>,
    created: [Option<DateTime<Utc>>; 2],
    idle_since_time: Option<DateTime<Utc>>,
    keyed: Option<bool>,
    namespace_prefix: Vec<String>,
    ids: Vec<Uuid>,
}

struct Found {
    id: Uuid,
    sequence: Option<i64>,
    create_time: DateTime<Utc>,
    bytes: i32,
}

impl Filter {
    /// Returns `None` if the filter sets no condition.
    pub fn parse(given: Option<pb::MemoryFilter>) -> Result<Option<Self>> {
        let Some(given) = given.filter(|given| *given != pb::MemoryFilter::default()) else { return Ok(None) };
        let importance = [given.min_importance, given.max_importance];
        let pairs = given.metadata.iter().flat_map(|(key, value)| [key, value]);
        let texts = Vec::from_iter(given.tags.iter().chain(pairs).chain(&given.namespace_prefix));
        for (field, holds, problem) in [
            (
                "filter.types",
                given.types().filter(|one| *one != MemoryType::Unspecified).count() == given.types.len(),
                "must be known ones",
            ),
            (
                "filter",
                importance.iter().flatten().all(|value| (0.0..=1.0).contains(value)),
                "must have importances from 0 to 1",
            ),
            (
                "filter",
                texts.len() + given.types.len() <= 256 && !texts.iter().any(|text| text.contains('\0')),
                "must have at most 256 values, and no NUL",
            ),
            ("filter.memory_ids", given.memory_ids.len() <= MOST_IDS, "must be at most 1,000"),
        ] {
            custody_runtime::input::limits::require(holds, field, problem)?;
        }
        Ok(Some(Self {
            metadata: Some(&given.metadata)
                .filter(|pairs| !pairs.is_empty())
                .map(|pairs| serde_json::json!(pairs).to_string()),
            importance,
            conversation: ids::parse_optional("filter.conversation_id", &given.conversation_id)?,
            created: [time("filter.start_time", given.start_time)?, time("filter.end_time", given.end_time)?],
            idle_since_time: time("filter.idle_since_time", given.idle_since_time)?,
            keyed: given.keyed,
            namespace_prefix: given.namespace_prefix,
            ids: parse_ids("filter.memory_ids", &given.memory_ids)?,
            types: given.types,
            tags: given.tags.iter().map(|tag| tag.trim().to_owned()).collect(),
        }))
    }

    /// Returns the numbers by which the search index knows the active memories that match the filter.
    pub async fn sequences(&self, tx: &mut Tx, scope: Uuid) -> Result<Vec<i64>> {
        let found = self
            .find(tx, scope, (MemoryState::Active, Uuid::nil()), (DateTime::<Utc>::MAX_UTC, Uuid::nil()), i64::MAX)
            .await?;
        Ok(found.into_iter().filter_map(|one| one.sequence).collect())
    }

    /// Finds the memories that match, latest first. It finds a candidate only if `member` wrote it or is to approve it.
    async fn find(
        &self,
        tx: &mut Tx,
        scope: Uuid,
        (state, member): (MemoryState, Uuid),
        before: (DateTime<Utc>, Uuid),
        most: i64,
    ) -> Result<Vec<Found>> {
        let found = sql::query_as!(
            Found,
            r#"SELECT id, sequence, create_time, octet_length(text) AS "bytes!" FROM retrieval.memories
               WHERE tenant_id = $1 AND scope_id = $2 AND state = $3 AND (create_time, id) < ($5, $6)
                 AND retrieval.is_shown_to($4, state, writer_ids || awaited_ids) AND retrieval.is_unexpired(expire_time)
                 AND (cardinality($8::integer[]) = 0 OR type = ANY ($8)) AND tags @> $9::text[]
                 AND ($10::text IS NULL OR metadata @> $10::jsonb)
                 AND importance BETWEEN coalesce($11::float8, 0) AND coalesce($12::float8, 1)
                 AND ($13::uuid IS NULL OR conversation_id = $13)
                 AND coalesce(create_time >= $14, true) AND coalesce(create_time < $15, true)
                 AND coalesce(greatest(update_time, recall_time) < $16, true)
                 AND coalesce((key IS NOT NULL) = $17, true) AND (cardinality($19::uuid[]) = 0 OR id = ANY ($19))
                 AND (cardinality($18::text[]) = 0 OR cardinality(key) > cardinality($18) AND key[:cardinality($18)] = $18)
               ORDER BY create_time DESC, id DESC LIMIT $7"#,
            tx.tenant(),
            scope,
            state as i32,
            member,
            before.0,
            before.1,
            most,
            &self.types,
            &self.tags,
            self.metadata,
            self.importance[0],
            self.importance[1],
            self.conversation,
            self.created[0],
            self.created[1],
            self.idle_since_time,
            self.keyed,
            &self.namespace_prefix,
            &self.ids,
        );
        Ok(found.fetch_all(&mut **tx).await?)
    }
}

pub async fn list(permit: &ScopePermit<Read>, request: pb::ListMemoriesRequest) -> Result<pb::ListMemoriesResponse> {
    let state = match MemoryState::try_from(request.state) {
        Ok(MemoryState::Unspecified) => MemoryState::Active,
        known => known.map_err(|_| Error::invalid("state", "must be one that is known"))?,
    };
    let filter = Filter::parse(request.filter.clone())?.unwrap_or_default();
    let limits = &permit.retrieval.limits;
    let query = format!("memories {} {} {state:?} {filter:?}", permit.scope(), permit.member);
    let pager = Pager::new(limits, &request, &query)?;
    let mut tx = permit.read().await?;
    let before = (pager.before_time()?, pager.after_id());
    let found = filter.find(&mut tx, permit.scope(), (state, permit.member.0), before, pager.fetch()).await?;

    // Only the memories whose texts fit in the page are loaded.
    let mut bytes = 0;
    let fits = |one: &&Found| {
        bytes += one.bytes as usize;
        bytes == one.bytes as usize || bytes <= limits.page_bytes
    };
    let ids = Vec::from_iter(found.iter().take(pager.size()).take_while(fits).map(|one| one.id));
    let rows = permit.visible(&mut tx, &ids).await?.into_iter();
    let rows = rows.map(|row| Ok((Cursor::at_time(row.create_time, row.id), row.into_proto()?)));
    let (memories, mut next_page_token) = pager.page(rows.collect::<Result<Vec<_>>>()?);
    if next_page_token.is_empty() && ids.len() < found.len() {
        let last = &found[ids.len() - 1];
        next_page_token = pager.token(&Cursor::at_time(last.create_time, last.id));
    }
    Ok(pb::ListMemoriesResponse { memories, next_page_token })
}
