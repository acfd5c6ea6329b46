//! Sharing items. An audit event names the share's id and never who received it, and an ended share's row is removed.

use custody_proto::journal::v1::{self as pb, ResourceKind, grantee::Who};
use custody_runtime::{
    Error, Result,
    call::paging::{Cursor, Page, Pager},
    input::{ids::ProjectId, names::Subject},
    record::{
        audit::Action,
        ledger::{Act, Kind},
    },
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use uuid::Uuid;

use super::event;
use crate::{
    access::{
        Permit, Read, Verdict, Write,
        item::{self, OwnItem, Unsharing},
        project,
    },
    model::member,
};

/// Whom an item is shared with.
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

    /// Returns the audit action for sharing with this grantee.
    pub fn share_action(&self) -> Action {
        if let Self::Corpus = self { Action::CorpusAdd } else { Action::ItemShare }
    }

    fn unshare_action(&self) -> Action {
        if let Self::Corpus = self { Action::CorpusRemove } else { Action::ItemUnshare }
    }

    fn project(&self) -> Option<Uuid> {
        if let Self::Project(id) = self { Some(id.0) } else { None }
    }
}

/// Shares an item. Returns the share's id, and the first version that it gives access to.
pub async fn share(
    mut permit: Permit<OwnItem, Write>,
    attempt: Attempt,
    grantee: &Grantee,
    with_earlier_versions: bool,
) -> Verdict<(Uuid, i64)> {
    let (tx, own) = permit.parts();
    let holder = match grantee {
        Grantee::Member(subject) => Some(member::ensure(tx, subject).await?),
        _ if own.item.kind() != ResourceKind::Document => {
            let problem = "must be a member, since only a document goes to a project or the corpus";
            return Err(Error::invalid("grantee", problem).into());
        }
        Grantee::Project(id) => project::locked_place(tx, own.member, *id).await.map(|_| None)?,
        Grantee::Corpus => item::administers(tx, own.member).await.map(|()| None)?,
    };
    if holder == Some(own.member) {
        return Err(Error::invalid("grantee.subject", "is the item's owner; name another member").into());
    }
    let work = async |tx: &mut Tx, &OwnItem { member, ref item }: &OwnItem| {
        let share = sql::query!(
            r#"WITH before AS (SELECT first_version FROM journal.shares
                           WHERE tenant_id = $1 AND item_id = $2 AND (member_id, project_id) IS NOT DISTINCT FROM ($4, $5))
           INSERT INTO journal.shares AS s (item_id, owner_id, member_id, project_id, first_version)
           SELECT id, $3, $4, $5, coalesce($6, first_version) FROM journal.items WHERE tenant_id = $1 AND id = $2
           ON CONFLICT (tenant_id, item_id, member_id, project_id) DO UPDATE SET first_version = least(s.first_version, excluded.first_version)
           RETURNING id, first_version, first_version IS DISTINCT FROM (TABLE before) AS "gives_more!""#,
            tx.tenant(),
            item.id,
            member,
            holder,
            grantee.project(),
            (!with_earlier_versions).then_some(item.number),
        );
        let share = share.fetch_one(&mut **tx).await?;
        let event = share.gives_more.then(|| event(tx, member, grantee.share_action(), item.id).related(share.id));
        Ok(Done::with(event).made(Made { ids: vec![share.id], number: share.first_version }))
    };
    let made = permit.once(attempt, work).await?;
    Ok((made.first_id()?, made.number.max(1)))
}

/// Ends a share. The result holds the share's id, if there was one.
pub async fn unshare(tx: &mut Tx, &Unsharing { member, item }: &Unsharing, grantee: &Grantee) -> Result<Done> {
    let holder = match grantee {
        Grantee::Member(subject) => match member::find(tx, subject).await? {
            None => return Ok(Done::default()),
            holder => holder,
        },
        Grantee::Project(_) | Grantee::Corpus => None,
    };
    let ended = sql::query_scalar!(
        "DELETE FROM journal.shares
         WHERE tenant_id = $1 AND item_id = $2 AND (member_id, project_id) IS NOT DISTINCT FROM ($3, $4) RETURNING id",
        tx.tenant(),
        item,
        holder,
        grantee.project(),
    );
    let Some(share) = ended.fetch_optional(&mut **tx).await? else { return Ok(Done::default()) };
    Act::new(Kind::Unshare, item).ids([share]).record(tx).await?;
    Ok(Done::with(event(tx, member, grantee.unshare_action(), item.into()).related(share)).made(Made::id(share)))
}

pub async fn list(mut permit: Permit<OwnItem, Read>, pager: &Pager) -> Result<Page<pb::Share>> {
    let (tx, OwnItem { item, .. }) = permit.parts();
    let rows = sql::query!(
        r#"SELECT s.id, s.project_id, s.first_version, m.subject AS "subject?"
           FROM journal.shares s LEFT JOIN journal.members m ON m.tenant_id = $1 AND m.id = s.member_id
           WHERE s.tenant_id = $1 AND s.item_id = $2 AND s.id > $3 ORDER BY s.id LIMIT $4"#,
        tx.tenant(),
        item.id,
        pager.after_id(),
        pager.fetch(),
    );
    Ok(pager.page(rows.fetch_all(&mut **tx).await?.into_iter().map(|row| {
        let who = row.subject.map(Who::Subject).or(row.project_id.map(|id| Who::ProjectId(id.to_string())));
        let grantee = Some(pb::Grantee { who: who.or(Some(Who::Corpus(true))) });
        (Cursor::at_key(row.id), pb::Share { id: row.id.to_string(), grantee, first_version: row.first_version })
    })))
}
