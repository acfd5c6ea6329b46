//! Where the events of a project's log came from.

use custody_runtime::{
    Result,
    record::origins::{Origin, Origins},
    store::{Tx, sql},
};
use uuid::Uuid;

/// Returns the origins of these events, and whether all of the events still exist. A sequence past the end of the log
/// is ignored.
pub async fn origins(tx: &mut Tx, project: Uuid, sequences: &[i64]) -> Result<(Origins, bool)> {
    if sequences.is_empty() {
        return Ok((Origins::default(), true));
    }
    // This is one statement, so that an event cannot be removed between finding it and reading its origins.
    let rows = sql::query!(
        r#"SELECT DISTINCT o.source_id AS "source_id?", o.author_id AS "author_id?", o.first_sequence AS "first?",
                  o.last_sequence AS "last?", o.head AS "head?"
           FROM unnest($3::bigint[]) AS asked
           LEFT JOIN journal.project_events e ON e.tenant_id = $1 AND e.project_id = $2 AND e.sequence = asked
           LEFT JOIN journal.origins o ON o.tenant_id = $1 AND o.derived_id = e.id
           WHERE asked <= coalesce((SELECT head FROM journal.projects WHERE tenant_id = $1 AND id = $2), asked)"#,
        tx.tenant(),
        project,
        sequences,
    );
    let found = Vec::from_iter(rows.fetch_all(&mut **tx).await?.into_iter().map(|row| {
        let first_sequence = row.first?;
        let last_sequence = row.last?;
        let head = row.head?;
        Some(Origin { source_id: row.source_id?, author_id: row.author_id?, first_sequence, last_sequence, head })
    }));
    Ok((found.iter().flatten().copied().collect(), found.iter().all(Option::is_some)))
}
