//! Applies newer redaction rules to experiences, which are redacted in place, and to cached items, which are dropped.

use custody_proto::retrieval::v1::RescanResponse;
use custody_redact::Policy;
use custody_runtime::{Result, background::compute, redaction::tally, store::Tx, text};
use uuid::Uuid;

use super::experience::belief_id;
use crate::kept;

pub enum Mode<'a> {
    Count(&'a mut RescanResponse),
    /// Under the project's lock, with the ids that are held.
    Apply(&'a [Uuid]),
}

/// Of `ids`, those that are an experience or a cached item.
pub async fn rescan(tx: &mut Tx, project: Uuid, ids: &[Uuid], policy: &Policy, mut mode: Mode<'_>) -> Result<()> {
    let present = sqlx::query_scalar!(
        r#"SELECT id AS "id!" FROM retrieval.experiences WHERE tenant_id = $1 AND project_id = $2 AND id = ANY ($3)
           UNION ALL SELECT id FROM retrieval.cache_items WHERE tenant_id = $1 AND project_id = $2 AND id = ANY ($3)"#,
        tx.tenant().0,
        project,
        ids,
    );
    // One at a time, since a cached text can be large.
    for id in present.fetch_all(&mut **tx).await? {
        let row = sqlx::query!(
            r#"SELECT succeeded, ARRAY[capability, attempt, evidence, lesson] AS "texts!", ''::bytea AS "cached!"
               FROM retrieval.experiences WHERE tenant_id = $1 AND project_id = $2 AND id = $3
               UNION ALL SELECT NULL, ARRAY[name], text FROM retrieval.cache_items WHERE tenant_id = $1 AND project_id = $2 AND id = $3"#,
            tx.tenant().0,
            project,
            id,
        );
        let Some(row) = row.fetch_optional(&mut **tx).await? else { continue };
        let (texts, under) = ([row.texts, vec![text::stored(row.cached)?]].concat(), policy.clone());
        let redact = compute(move || {
            let (mut findings, redacted) = (Default::default(), texts.iter().map(|text| under.redact(text)));
            let texts = redacted.inspect(|one| _ = tally(&mut findings, one)).map(|one| one.into_string());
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
            sqlx::query!(
                "UPDATE retrieval.experiences
                 SET capability = $4, attempt = $5, evidence = $6, lesson = $7, belief_id = $8, rules_version = $9
                 WHERE tenant_id = $1 AND project_id = $2 AND id = $3",
                tx.tenant().0,
                project,
                id,
                capability,
                attempt,
                evidence,
                lesson,
                belief_id(project, capability, lesson, succeeded),
                policy.version(),
            )
            .execute(&mut **tx)
            .await?;
        } else if !findings.is_empty() {
            sqlx::query!(
                "DELETE FROM retrieval.cache_items WHERE tenant_id = $1 AND project_id = $2 AND id = $3",
                tx.tenant().0,
                project,
                id,
            )
            .execute(&mut **tx)
            .await?;
        }
    }
    Ok(())
}
