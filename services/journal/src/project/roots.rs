//! The folders that hold a project's files, under which redaction makes a path relative.

use custody_redact::{Policy, redact};
use custody_runtime::{
    Error, Result,
    audit::{Action, Actor},
    ids::ConversationId,
    store::{
        Tx,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

use super::{Row, event};
use crate::access::project::ProjectPermit;

pub fn check(roots: &[String]) -> Result<()> {
    Policy::default().with_roots(roots).map_err(|error| Error::invalid("roots", format!("are refused: {error}")))?;
    if roots.iter().all(|root| redact(root).findings().is_empty()) {
        return Ok(());
    }
    Err(Error::invalid("roots", "must hold no secret"))
}

pub async fn set(
    ProjectPermit { mut tx, member, project }: ProjectPermit,
    attempt: Attempt,
    roots: Vec<String>,
) -> Result<Row> {
    if attempt.earlier(&mut tx, member.0).await?.is_some() {
        return Ok(project);
    }
    sqlx::query!(
        "UPDATE journal.projects SET roots = $3 WHERE tenant_id = $1 AND id = $2",
        tx.tenant().0,
        project.id,
        &roots
    )
    .execute(&mut *tx)
    .await?;
    event(&tx, Actor::Member(member), Action::ProjectSetRoots, project.id).count(roots.len()).record(&mut tx).await?;
    attempt.record(&mut tx, member.0, Made::default()).await?;
    tx.commit().await?;
    Ok(Row { roots, ..project })
}

pub async fn of_conversation(tx: &mut Tx, id: ConversationId) -> Result<Vec<String>> {
    let roots = sqlx::query_scalar!(
        "SELECT roots FROM journal.pointers c JOIN journal.projects p ON p.tenant_id = $1 AND p.id = c.project_id
         WHERE c.tenant_id = $1 AND c.resource_id = $2 AND c.kind = 1",
        tx.tenant().0,
        id.0,
    );
    Ok(roots.fetch_optional(&mut **tx).await?.unwrap_or_default())
}

pub async fn of_project(mut tx: Tx, id: Uuid) -> Result<Vec<String>> {
    let roots =
        sqlx::query_scalar!("SELECT roots FROM journal.projects WHERE tenant_id = $1 AND id = $2", tx.tenant().0, id);
    Ok(roots.fetch_optional(&mut *tx).await?.unwrap_or_default())
}
