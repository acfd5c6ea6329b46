//! Exports and proofs.

use custody_proto::audit::v1 as pb;
use custody_runtime::{
    Error, Reason, Result,
    call::paging::{Cursor, Pager},
    store::{Tx, sql},
};
use custody_trail::{Hash, Proof};
use uuid::Uuid;

use super::{Tree, prove};
use crate::{Audit, trail::Row};

fn bytes(hashes: Vec<Hash>) -> Vec<Vec<u8>> {
    hashes.into_iter().map(|hash| hash.0.into()).collect()
}

pub async fn export(audit: &Audit, tx: &mut Tx, request: &pb::ExportEventsRequest) -> Result<pb::ExportEventsResponse> {
    let tree = Tree::read(tx).await?;
    let query = format!("export {} {}", tx.tenant(), tree.epoch.max(1));
    let pager = Pager::of_fields(&audit.limits, request.page_size, &request.cursor, &query)?;
    let end = Some(request.end_position).filter(|end| *end > 0).unwrap_or(i64::MAX).min(tree.checkpoint_size);
    let after = pager.after_number().unwrap_or_default().clamp(0, tree.size);
    let rows = sql::query_as!(
        Row,
        "SELECT * FROM audit.events WHERE tenant_id = $1 AND position >= $2 AND position < $3 ORDER BY position LIMIT $4",
        tx.tenant(),
        after,
        end,
        pager.size() as i64,
    );
    let events = Vec::from_iter(rows.fetch_all(&mut **tx).await?.into_iter().map(pb::Event::from));
    let start_position = events.first().map_or(after.max(end), |first| first.position);
    Ok(pb::ExportEventsResponse {
        start_position,
        frontier: bytes(prove(tx, Proof::Frontier { size: start_position as u64 }).await?),
        next_cursor: pager.token(&Cursor::at_number(events.last().map_or(start_position, |last| last.position + 1))),
        events,
        checkpoint: tree.checkpoint,
    })
}

pub async fn inclusion(tx: &mut Tx, id: Uuid, size: i64) -> Result<pb::GetInclusionProofResponse> {
    within_tree(tx, "tree_size", size).await?;
    let row = sql::query_as!(
        Row,
        "SELECT * FROM audit.events WHERE tenant_id = $1 AND id = $2 AND position < $3",
        tx.tenant(),
        id,
        size,
    );
    let event = pb::Event::from(row.fetch_optional(&mut **tx).await?.ok_or_else(|| {
        Error::new(Reason::EventNotFound, "the tree of that size has no such event; it may have expired, or come later")
    })?);
    let proof = Proof::Inclusion { position: event.position as u64, size: size as u64 };
    Ok(pb::GetInclusionProofResponse { hashes: bytes(prove(tx, proof).await?), event: Some(event) })
}

pub async fn consistency(tx: &mut Tx, old: i64, new: i64) -> Result<Vec<Vec<u8>>> {
    within_tree(tx, "new_size", new).await?;
    if !(1..=new).contains(&old) {
        return Err(Error::invalid("old_size", "must be from 1 to new_size"));
    }
    prove(tx, Proof::Consistency { old: old as u64, new: new as u64 }).await.map(bytes)
}

async fn within_tree(tx: &mut Tx, field: &str, size: i64) -> Result<()> {
    let most = Tree::read(tx).await?.size;
    (1..=most).contains(&size).then_some(()).ok_or_else(|| Error::invalid(field, format!("must be from 1 to {most}")))
}
