//! The folders that hold a project's files, under which redaction makes a path relative.

use custody_redact::{Policy, redact};
use custody_runtime::{
    Error, Result,
    record::audit::{Action, Actor},
    store::{Tx, requests::Done, sql},
};

use super::event;
use crate::access::project::OwnProject;

pub fn check(roots: &[String]) -> Result<()> {
    Policy::default().with_roots(roots).map_err(|error| Error::invalid("roots", format!("are refused: {error}")))?;
    if roots.iter().all(|root| redact(root).findings().is_empty()) {
        return Ok(());
    }
    Err(Error::invalid("roots", "must hold no secret"))
}

pub async fn set(tx: &mut Tx, OwnProject { member, project }: &OwnProject, roots: &[String]) -> Result<Done> {
    sql::query!(
        "UPDATE journal.projects SET roots = $3 WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        project.id,
        roots
    )
    .execute(&mut **tx)
    .await?;
    Ok(Done::with(event(tx, Actor::Member(*member), Action::ProjectSetRoots, project.id).count(roots.len())))
}
