//! Checks the limits on the files that a run mounts, audits them and streams them. `access::mount` decides which files.

use custody_proto::{fleet::v1 as fleet, journal::v1 as pb};
use custody_runtime::{
    Error, Result,
    call::{caller::Claimant, stream::Responses},
    input::{
        ids::{ConversationId, ItemId},
        limits::{Limits, within},
    },
    record::audit::{Action, Actor, Event, Resource},
    store::{column, sql},
};
use tonic::Response;

use crate::{
    Journal,
    access::{
        self, Permit, Write,
        mount::{Choice, Mounts},
    },
};

pub async fn open(
    journal: &Journal,
    claimant: Claimant,
    room: ConversationId,
    asked: Vec<pb::MountChoice>,
) -> Result<Response<Responses<fleet::OpenMountsResponse>>> {
    let choices = parse(&journal.limits, asked)?;
    let permit = access::mount::all(&journal.tenants, &claimant, room, &choices).await?;
    let tenant = permit.tenant();
    let files = journal.files.clone();
    let patience = journal.patience.clone();
    let slot = files.transfers.take(tenant, permit.delegate.member)?;
    let mounts = permit.files.clone();
    count(permit, &journal.limits).await?;
    let journal = journal.clone();
    let confirm = move || {
        let journal = journal.clone();
        let claimant = claimant.clone();
        let choices = choices.clone();
        async move { access::mount::all(&journal.tenants, &claimant, room, &choices).await.map(drop) }
    };
    Ok(patience.respond(slot, confirm, async move |mut out| {
        for file in mounts {
            out.send(fleet::OpenMountsResponse { item: Some(file.clone().into_proto()), data: Vec::new() }).await?;
            files.send(tenant, &file, &mut out, |data| fleet::OpenMountsResponse { item: None, data }).await?;
        }
        Ok(())
    }))
}

fn parse(limits: &Limits, asked: Vec<pb::MountChoice>) -> Result<Vec<Choice>> {
    if asked.is_empty() {
        return Err(Error::invalid("files", "must hold at least one file"));
    }
    within("files", asked.len(), "mount_files", limits.mount_files)?;
    let mut choices = Vec::new();
    for (at, pb::MountChoice { item_id, digest }) in asked.into_iter().enumerate() {
        if digest.len() != 32 {
            return Err(Error::invalid(format!("files[{at}].digest"), "must be the version's 32 bytes"));
        }
        let choice = (ItemId::parse(&format!("files[{at}].item_id"), &item_id)?, digest);
        if !choices.contains(&choice) {
            choices.push(choice);
        }
    }
    Ok(choices)
}

async fn count(mut permit: Permit<Mounts, Write>, limits: &Limits) -> Result<()> {
    let (tx, Mounts { delegate, files: mounts }) = permit.parts();
    sql::query!(
        "INSERT INTO journal.run_files (run_id, item_id, version, mounted)
         SELECT $1, *, true FROM unnest($2::uuid[], $3::bigint[]) ORDER BY 2, 3
         ON CONFLICT (tenant_id, run_id, item_id, version) DO UPDATE SET mounted = true",
        delegate.run,
        &column(mounts, |file| file.id),
        &column(mounts, |file| file.number),
    )
    .execute(&mut **tx)
    .await?;
    access::sources::note(tx, delegate.claim, &column(mounts, |file| file.version_id)).await?;
    let total = sql::query!(
        r#"SELECT count(*) AS "files!", coalesce(sum(size), 0)::bigint AS "bytes!" FROM journal.run_files f
           JOIN journal.versions v ON v.tenant_id = $1 AND v.item_id = f.item_id AND v.number = f.version
           WHERE f.tenant_id = $1 AND f.run_id = $2 AND f.mounted"#,
        tx.tenant(),
        delegate.run,
    );
    let total = total.fetch_one(&mut **tx).await?;
    within("files", total.files as usize, "mount_files", limits.mount_files)?;
    within("files", total.bytes as usize, "mount_bytes", limits.mount_bytes)?;
    let events = mounts.iter().map(|file| {
        let event = Event::new(tx, Actor::Worker(delegate.worker), Action::ItemMount, Resource::Item(ItemId(file.id)));
        event.related(delegate.grant).count(file.number as usize)
    });
    let events = events.collect();
    Event::record_all(tx, events).await?;
    permit.commit().await
}
