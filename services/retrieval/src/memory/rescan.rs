//! Applies a newer redaction policy to memories that were stored under another. An expired memory is still stored, so
//! it is included. A project's experiences and cached items are in the same pages as its memories.

use custody_proto::retrieval::v1::RescanResponse;
use custody_runtime::{
    Result,
    background::compute,
    input::{
        ids::TenantId,
        redaction::{Redactor, tally},
    },
    peers::journal::{Manage, Permit, StoredText},
    store::sql,
};
use uuid::Uuid;

use super::{Row, draft::Draft, revise};
use crate::{
    Retrieval,
    continuity::rescan::{Mode, rescan},
    index::Marks,
    kept,
};

pub struct Examined {
    pub count: usize,
    /// The scope and the id of the last row that was examined.
    pub last: Option<(Uuid, Uuid)>,
    pub outdated: Vec<Outdated>,
}

/// The rows of one scope that were redacted under a policy other than the one in `redactor`.
pub struct Outdated {
    scope: Uuid,
    redactor: Redactor,
    ids: Vec<Uuid>,
}

/// Examines a page of rows, and adds its findings to `counts`.
pub async fn page(
    retrieval: &Retrieval,
    tenant: TenantId,
    redactor: &Redactor,
    after: (Uuid, Uuid),
    most: usize,
    counts: &mut RescanResponse,
) -> Result<Examined> {
    let keys = sql::query!(
        r#"SELECT scope_id AS "scope_id!", id AS "id!", rules_version <> $4 AS "outdated!"
           FROM (SELECT tenant_id, scope_id, id, rules_version FROM retrieval.memories
                 UNION ALL SELECT tenant_id, project_id, id, rules_version FROM retrieval.experiences
                 UNION ALL SELECT tenant_id, project_id, id, rules_version FROM retrieval.cache_items) stored
           WHERE tenant_id = $1 AND (scope_id, id) > ($2, $3) ORDER BY scope_id, id LIMIT $5"#,
        tenant,
        after.0,
        after.1,
        redactor.version(),
        most as i64,
    );
    let keys = keys.fetch_all(&mut *retrieval.db.begin(tenant).await?).await?;
    let outdated = Vec::from_iter(keys.iter().filter(|key| key.outdated).map(|key| (key.scope_id, key.id)));
    let mut examined =
        Examined { count: keys.len(), last: keys.last().map(|key| (key.scope_id, key.id)), outdated: Vec::new() };
    for of_scope in Vec::from_iter(outdated.chunk_by(|a, b| a.0 == b.0)) {
        let scope = of_scope[0].0;
        let ids = Vec::from_iter(of_scope.iter().map(|key| key.1));
        let redactor = retrieval.feed.within(tenant, scope, redactor).await?;
        let rows = Row::stored(&mut retrieval.db.begin(tenant).await?, scope, &ids, true).await?;
        let under = redactor.clone();
        let mut so_far = std::mem::take(counts);
        *counts = compute(move || {
            for row in rows {
                let mut found = false;
                Draft::noting(&under, &mut row.into_proto()?, |redacted| {
                    found |= tally(&mut so_far.finding_counts, redacted)
                })?;
                so_far.memory_count += i64::from(found);
            }
            Ok(so_far)
        })
        .await?;
        rescan(&mut retrieval.db.begin(tenant).await?, scope, &ids, &redactor.derived, Mode::Count(counts)).await?;
        examined.outdated.push(Outdated { scope, redactor, ids });
    }
    Ok(examined)
}

/// Redacts the outdated rows. Each is read again under its scope's lock, since it may have changed.
pub async fn redo(retrieval: &Retrieval, permit: &Permit<StoredText, Manage>, outdated: Vec<Outdated>) -> Result<()> {
    let tenant = permit.tenant;
    for Outdated { scope, redactor, ids } in outdated {
        let mut tx = permit.begin().await?;
        Marks::lock_memories(&mut tx, scope).await?;
        let held = retrieval.journal.held(tenant).await?;
        rescan(&mut tx, scope, &ids, &redactor.derived, Mode::Apply(&held)).await?;
        let mut clean = Vec::new();
        for row in Row::stored(&mut tx, scope, &ids, true).await? {
            let before = row.clone().into_proto()?;
            let mut memory = row.clone().into_proto()?;
            let draft = Draft::of_any(&redactor, &mut memory)?;
            if memory == before {
                clean.push(row.id)
            } else {
                kept::keep(&mut tx, scope, &[row.id], &held).await?;
                revise::rewrite(&mut tx, scope, &row, &draft).await?
            }
        }
        sql::query!(
            "UPDATE retrieval.memories SET rules_version = $4 WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY ($3)",
            tenant,
            scope,
            &clean,
            redactor.version(),
        )
        .execute(&mut **tx)
        .await?;
        tx.commit().await?;
    }
    retrieval.progress.notify_waiters();
    Ok(())
}
