//! Shares. An event names a share and never its grantee, and an ended share's row is removed.

use custody_proto::journal::v1::{self as pb, ResourceKind, grantee::Who};
use custody_runtime::{
    Error, Result,
    audit::Action,
    ids::{ItemId, MemberId, ProjectId},
    ledger::{Act, Kind},
    names::Subject,
    paging::{Cursor, Pager},
    store::{
        Tx,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

use super::event;
use crate::{
    access::{
        Verdict,
        item::{self, ItemPermit},
        project,
    },
    member,
};

pub enum Grantee {
    Member(Subject),
    Project(ProjectId),
    Corpus,
}

impl Grantee {
    pub fn parse(grantee: Option<&pb::Grantee>) -> Result<Self> {
        match grantee.and_then(|grantee| grantee.who.as_ref()) {
            Some(Who::Subject(subject)) => Subject::parse("grantee.subject", subject).map(Self::Member),
            Some(Who::ProjectId(id)) => ProjectId::parse("grantee.project_id", id).map(Self::Project),
            Some(Who::Corpus(true)) => Ok(Self::Corpus),
            Some(Who::Corpus(false)) | None => {
                Err(Error::invalid("grantee", "must be a subject, a project_id, or the corpus"))
            }
        }
    }

    /// For a share and for its end.
    pub fn actions(&self) -> [Action; 2] {
        if let Self::Corpus = self {
            [Action::CorpusAdd, Action::CorpusRemove]
        } else {
            [Action::ItemShare, Action::ItemUnshare]
        }
    }

    fn project(&self) -> Option<Uuid> {
        if let Self::Project(id) = self { Some(id.0) } else { None }
    }
}

/// Returns the share's id, and the first version that it gives.
pub async fn share(
    ItemPermit { mut tx, member, item }: ItemPermit,
    attempt: Attempt,
    grantee: &Grantee,
    with_earlier_versions: bool,
) -> Verdict<(Uuid, i64)> {
    let holder = match grantee {
        Grantee::Member(subject) => Some(member::ensure(&mut tx, subject).await?),
        _ if item.kind() != ResourceKind::Document => {
            return Err(Error::invalid(
                "grantee",
                "must be a member, since only a document goes to a project or the corpus",
            )
            .into());
        }
        Grantee::Project(id) => project::locked_place(&mut tx, member, *id).await.map(|_| None)?,
        Grantee::Corpus => item::administers(&mut tx, member).await.map(|()| None)?,
    };
    if holder == Some(member) {
        return Err(Error::invalid("grantee.subject", "is the item's owner; name another member").into());
    }
    if let Some(made) = attempt.earlier(&mut tx, member.0).await? {
        return Ok((made.first_id()?, made.number.max(1)));
    }
    let share = sqlx::query!(
        r#"WITH before AS (SELECT first_version FROM journal.shares
                           WHERE tenant_id = $1 AND item_id = $2 AND (member_id, project_id) IS NOT DISTINCT FROM ($4, $5))
           INSERT INTO journal.shares AS s (item_id, owner_id, member_id, project_id, first_version)
           SELECT id, $3, $4, $5, coalesce($6, first_version) FROM journal.items WHERE tenant_id = $1 AND id = $2
           ON CONFLICT (tenant_id, item_id, member_id, project_id) DO UPDATE SET first_version = least(s.first_version, excluded.first_version)
           RETURNING id, first_version, first_version IS DISTINCT FROM (TABLE before) AS "gives_more!""#,
        tx.tenant().0,
        item.id,
        member.0,
        holder.map(|holder| holder.0),
        grantee.project(),
        (!with_earlier_versions).then_some(item.number),
    );
    let share = share.fetch_one(&mut *tx).await?;
    if share.gives_more {
        event(&tx, member, grantee.actions()[0], item.id).related(share.id).record(&mut tx).await?;
    }
    attempt.record(&mut tx, member.0, Made { ids: vec![share.id], number: share.first_version }).await?;
    tx.commit().await?;
    Ok((share.id, share.first_version))
}

/// The share that ended, if there was one.
pub async fn unshare(
    mut tx: Tx,
    member: MemberId,
    ItemId(item): ItemId,
    attempt: Attempt,
    grantee: &Grantee,
) -> Result<Option<Uuid>> {
    if let Some(made) = attempt.earlier(&mut tx, member.0).await? {
        return Ok(made.ids.first().copied());
    }
    let holder = match grantee {
        // No share has the nil id.
        Grantee::Member(subject) => {
            Some(member::find(&mut tx, subject).await?.map(|holder| holder.0).unwrap_or_default())
        }
        Grantee::Project(_) | Grantee::Corpus => None,
    };
    let ended = sqlx::query_scalar!(
        "DELETE FROM journal.shares
         WHERE tenant_id = $1 AND item_id = $2 AND (member_id, project_id) IS NOT DISTINCT FROM ($3, $4) RETURNING id",
        tx.tenant().0,
        item,
        holder,
        grantee.project(),
    );
    let ended = ended.fetch_optional(&mut *tx).await?;
    if let Some(share) = ended {
        Act::new(Kind::Unshare, item).ids([share]).record(&mut tx).await?;
        event(&tx, member, grantee.actions()[1], item).related(share).record(&mut tx).await?;
    }
    attempt.record(&mut tx, member.0, ended.map(Made::id).unwrap_or_default()).await?;
    tx.commit().await?;
    Ok(ended)
}

pub async fn list(ItemPermit { mut tx, item, .. }: ItemPermit, pager: &Pager) -> Result<(Vec<pb::Share>, String)> {
    let rows = sqlx::query!(
        r#"SELECT s.id, s.project_id, s.first_version, m.subject AS "subject?"
           FROM journal.shares s LEFT JOIN journal.members m ON m.tenant_id = $1 AND m.id = s.member_id
           WHERE s.tenant_id = $1 AND s.item_id = $2 AND s.id > $3 ORDER BY s.id LIMIT $4"#,
        tx.tenant().0,
        item.id,
        pager.after_id(),
        pager.fetch(),
    );
    Ok(pager.page(rows.fetch_all(&mut *tx).await?.into_iter().map(|row| {
        let who = row.subject.map(Who::Subject).or(row.project_id.map(|id| Who::ProjectId(id.to_string())));
        let grantee = Some(pb::Grantee { who: who.or(Some(Who::Corpus(true))) });
        (Cursor::at_key(row.id), pb::Share { id: row.id.to_string(), grantee, first_version: row.first_version })
    })))
}
