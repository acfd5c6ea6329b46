//! What an erasure has left in the bucket and in Valkey.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use futures::TryStreamExt;
use object_store::{ObjectStoreExt, path::Path};
use sqlx::PgConnection;
use uuid::Uuid;

use super::{
    Finding, Verdict,
    scope::{Kind, Scope},
};
use crate::{Stores, valkey::Valkey};

/// Selects the version ids in `$2` that are among the erased ids `$3`, or whose tombstone names no order.
const ERASED_VERSIONS: &str = "
    SELECT id FROM unnest($2::uuid[]) AS listed (id)
    WHERE id = ANY ($3) OR id IN (SELECT id FROM journal.erased WHERE tenant_id = $1 AND order_id IS NULL)";

/// Selects the workspace ids in `$2` that are erased. A workspace has no tombstone. Its row is removed after its
/// objects, so objects with no row have been left behind.
const ERASED_WORKSPACES: &str = "
    SELECT id FROM unnest($2::uuid[]) AS listed (id)
    WHERE id NOT IN (SELECT id FROM sandbox_snapshot.workspaces
                     WHERE tenant_id = $1 AND member_id <> ALL ($3) AND conversation_id <> ALL ($3))";

/// Searches the bucket for erased objects. A key is `library/TENANT/VERSION/…` or `snapshots/TENANT/WORKSPACE/…`.
pub async fn in_bucket(stores: &Stores, database: &mut PgConnection, scope: &Scope) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (folder, query, kind) in
        [("library", ERASED_VERSIONS, Kind::Item), ("snapshots", ERASED_WORKSPACES, Kind::Conversation)]
    {
        if ![kind, Kind::Member, Kind::Tenant].contains(&scope.kind) {
            continue;
        }
        let mut by_owner = BTreeMap::<Uuid, Vec<Path>>::new();
        let mut objects = stores.objects.list(Some(&format!("{folder}/{}", scope.tenant).into()));
        while let Some(object) = objects.try_next().await? {
            let owner = object.location.parts().nth(2).and_then(|part| part.as_ref().parse().ok());
            by_owner.entry(owner.unwrap_or_default()).or_default().push(object.location);
        }
        let mut owners = Vec::from_iter(by_owner.keys().copied());
        if scope.kind != Kind::Tenant {
            let erased = sqlx::query_scalar(query).bind(scope.tenant).bind(&owners).bind(&scope.erased);
            owners = erased.fetch_all(&mut *database).await?;
        }
        let mut held = 0;
        let mut remaining = 0;
        for owner in owners {
            for key in &by_owner[&owner] {
                // Another erasure may have removed it since it was listed.
                match stores.objects.head(key).await {
                    Err(object_store::Error::NotFound { .. }) => {}
                    Err(error) => return Err(error.into()),
                    Ok(_) if scope.held.contains(&owner) || scope.held.contains(&scope.tenant) => held += 1,
                    Ok(_) => remaining += 1,
                }
            }
        }
        for (count, verdict) in [(remaining, Verdict::Remains), (held, Verdict::Held)] {
            findings.extend((count > 0).then(|| Finding {
                place: format!("bucket {folder}"),
                count: Some(count),
                verdict,
            }));
        }
    }
    Ok(findings)
}

/// Searches Valkey for keys that contain an erased id as one of their colon-separated parts.
pub async fn in_valkey(valkey: &Valkey, scope: &Scope) -> Result<Option<Finding>> {
    let erased = HashSet::<_>::from_iter(scope.erased.iter().copied());
    let mut found = HashSet::new();
    let names_one = |key: &[u8]| {
        key.split(|byte| *byte == b':').any(|part| Uuid::try_parse_ascii(part).is_ok_and(|id| erased.contains(&id)))
    };
    valkey.walk(|key, _| found.extend(names_one(key).then(|| key.to_vec()))).await?;
    let count = Some(found.len() as i64);
    Ok((!found.is_empty()).then(|| Finding { place: "valkey".into(), count, verdict: Verdict::Remains }))
}
