use custody_proto::fleet::v1::{self as fleet, access_service_client::AccessServiceClient};
use custody_tests::{
    run::{Kind, Room},
    *,
};

use super::{Bound, try_each};

const BOUNDS: &[Bound] = &[
    ("uses to filter", 10_000, 10_001, "uses must be at most 10000"),
    ("entries to filter", 10_000, 10_001, "entries must be at most 10000"),
    ("versions to filter", 10_000, 10_001, "version_ids must be at most 10000"),
    ("a write's entries", 10_000, 10_001, "entries must be at most 10000"),
    ("a write's conversations", 10_000, 10_001, "conversation_ids must be at most 10000"),
];

#[tokio::test]
async fn a_check_of_access_takes_each_bound_and_refuses_the_next_value() {
    try_each(BOUNDS, reach).await;
}

/// Makes the call that uses `value` of the named bound, in a new tenant, as the service that calls it.
async fn reach(name: &str, value: i64) -> Result<()> {
    let fleet = Fleet::shared_with_vault().await?;
    let size = value as usize;
    let Room { tenant, owner, chat, .. } = &Room::new(fleet).await?;
    let config = fleet.config(if name == "uses to filter" { "credential-broker" } else { "retrieval" });
    let mut access = AccessServiceClient::new(config.channel(&config.journal_url)?);
    let identity = Some(fleet::principal::Identity::Subject("owner".into()));
    let principal = Some(fleet::Principal { tenant: tenant.name.clone(), identity });
    let entry_id = owner.read(chat).await?.remove(0).id;
    let entries = vec![pb::EntryReference { conversation_id: chat.clone(), sequence: 1, entry_id }; size];
    let filter = fleet::FilterReadableRequest { principal: principal.clone(), ..Default::default() };
    let r#use = fleet::MemoryUse::Write.into();
    let write = fleet::CheckMemoryAccessRequest { principal: principal.clone(), r#use, ..Default::default() };
    match name {
        "uses to filter" => {
            let uses = vec![run::using(Kind::Operation, &run::new_id(), run::Read); size];
            let request = fleet::FilterUsableOperationsRequest { principal, uses, ..Default::default() };
            access.filter_usable_operations(request).await?;
        }
        "entries to filter" => _ = access.filter_readable(fleet::FilterReadableRequest { entries, ..filter }).await?,
        "versions to filter" => {
            let version_ids = vec![run::new_id(); size];
            access.filter_readable(fleet::FilterReadableRequest { version_ids, ..filter }).await?;
        }
        "a write's entries" => {
            access.check_memory_access(fleet::CheckMemoryAccessRequest { entries, ..write }).await?;
        }
        "a write's conversations" => {
            let conversation_ids = vec![chat.clone(); size];
            access.check_memory_access(fleet::CheckMemoryAccessRequest { conversation_ids, ..write }).await?;
        }
        _ => unreachable!("{name}"),
    }
    Ok(())
}
