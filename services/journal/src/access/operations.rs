//! Filters a list of operations to those that a member or a claim could use. The checks are those of the `resource`
//! module, but an operation that fails them is not audited.

use std::collections::HashMap;

use custody_proto::journal::v1::ResourceKind;
use custody_runtime::{Result, call::caller::Principal, input::ids::ConversationId, record::audit::Action, store::sql};
use uuid::Uuid;

use super::resource::{self, same};
use crate::model::{directory::Directory, resource::Use};

/// Returns the ids of the operations in `asked` that the caller could use. For a claim, an operation counts as granted
/// whichever credential the grant names for it.
pub async fn usable(
    tenants: &Directory,
    principal: &Principal,
    room: Option<ConversationId>,
    asked: &[Use],
) -> Result<Vec<Uuid>> {
    let resource::Entered { mut tx, room, delegate, .. } =
        resource::enter(tenants, principal, room, Action::ResourceUse).await?;
    let approved =
        sql::query!("SELECT operation_id, digest FROM journal.public_searches WHERE tenant_id = $1", tx.tenant());
    let approved: HashMap<_, _> =
        approved.fetch_all(&mut *tx).await?.into_iter().map(|row| (row.operation_id, row.digest)).collect();
    let granted = sql::query!(
        "SELECT resource_id, effect, digest FROM journal.allowances
         WHERE tenant_id = $1 AND grant_id = $2 AND kind = $3 AND revision IS NULL",
        tx.tenant(),
        delegate.as_ref().map(|delegate| delegate.grant),
        ResourceKind::Operation as i32,
    );
    let granted: HashMap<_, _> =
        granted.fetch_all(&mut *tx).await?.into_iter().map(|row| ((row.resource_id, row.effect), row.digest)).collect();
    let usable = asked.iter().filter(|one| {
        let fits = |stated| same(stated, &one.target.digest).is_ok();
        let in_grant = || granted.get(&(one.target.id, one.effect as i32)).cloned().is_some_and(fits);
        super::room::profile_rule(room, approved.get(&one.target.id).cloned(), one).is_ok_and(fits)
            && (delegate.is_none() || in_grant())
    });
    Ok(usable.map(|one| one.target.id).collect())
}
