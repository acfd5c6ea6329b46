//! Applies a newer redaction policy to experiences, which are redacted in place, and to cached items, which are
//! dropped.

use custody_proto::retrieval::v1::RescanResponse;
use custody_runtime::{
    Result,
    background::compute,
    input::{
        redaction::{Boundary, Derived, Redacted, tally},
        text,
    },
    store::{Tx, sql},
};
use uuid::Uuid;

use super::experience::belief_id;
use crate::kept;

pub enum Mode<'a> {
    Count(&'a mut RescanResponse),
    /// Changes the rows. The project must be locked. The slice lists the ids that a legal hold covers.
    Apply(&'a [Uuid]),
}

/// Rescans those of `ids` that are experiences or cached items.
pub async fn rescan(
    tx: &mut Tx,
    project: Uuid,
    ids: &[Uuid],
    boundary: &Boundary<Derived>,
    mut mode: Mode<'_>,
) -> Result<()> {
    let present = sql::query_scalar!(
        r#"SELECT id AS "id!" FROM retrieval.experiences WHERE tenant_id = $1 AND project_id = $2 AND id = ANY ($3)
           UNION ALL SELECT id FROM retrieval.cache_items WHERE tenant_id = $1 AND project_id = $2 AND id = ANY ($3)"#,
        tx.tenant(),
        project,
        ids,
    );
    // Rows are read one at a time, since a cached text can be large.
    for id in present.fetch_all(&mut **tx).await? {
        let row = sql::query!(
            r#"SELECT succeeded, ARRAY[capability, attempt, evidence, lesson] AS "texts!", ''::bytea AS "cached!"
               FROM retrieval.experiences WHERE tenant_id = $1 AND project_id = $2 AND id = $3
               UNION ALL SELECT NULL, ARRAY[name], text FROM retrieval.cache_items WHERE tenant_id = $1 AND project_id = $2 AND id = $3"#,
            tx.tenant(),
            project,
            id,
        );
        let Some(row) = row.fetch_optional(&mut **tx).await? else { continue };
        let texts = [row.texts, vec![text::stored(row.cached)?]].concat();
        let under = boundary.clone();
        let redact = compute(move || {
            let mut findings = Default::default();
            let redacted = texts.iter().map(|text| under.redact(text));
            let texts = redacted.inspect(|one| _ = tally(&mut findings, one));
            Ok((Vec::from_iter(texts), findings))
        });
        let (texts, findings) = redact.await?;
        if let Mode::Apply(held) = mode
            && !findings.is_empty()
        {
            kept::keep(tx, project, &[id], held).await?;
        }
        if let Mode::Count(counts) = &mut mode {
            counts.memory_count += i64::from(!findings.is_empty());
            findings.into_iter().for_each(|(name, count)| *counts.finding_counts.entry(name).or_default() += count);
        } else if let (Some(succeeded), [capability, attempt, evidence, lesson, _]) = (row.succeeded, &texts[..]) {
            rewrite(tx, project, id, succeeded, [capability, attempt, evidence, lesson]).await?;
        } else if !findings.is_empty() {
            sql::query!(
                "DELETE FROM retrieval.cache_items WHERE tenant_id = $1 AND project_id = $2 AND id = $3",
                tx.tenant(),
                project,
                id,
            )
            .execute(&mut **tx)
            .await?;
        }
    }
    Ok(())
}

async fn rewrite(
    tx: &mut Tx,
    project: Uuid,
    id: Uuid,
    succeeded: bool,
    [capability, attempt, evidence, lesson]: [&Redacted<Derived>; 4],
) -> Result<()> {
    sql::query!(
        "UPDATE retrieval.experiences
         SET capability = $4, attempt = $5, evidence = $6, lesson = $7, belief_id = $8, rules_version = $9
         WHERE tenant_id = $1 AND project_id = $2 AND id = $3",
        tx.tenant(),
        project,
        id,
        capability.as_str(),
        attempt.as_str(),
        evidence.as_str(),
        lesson.as_str(),
        belief_id(project, capability.as_str(), lesson.as_str(), succeeded),
        attempt.rules_version(),
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}
