use std::collections::BTreeSet;

use custody_proto::audit::v1::{Action, ListEventsRequest};
use custody_tests::{memory::Notes, order::*, *};
use futures::{StreamExt, TryStreamExt, stream};

use crate::runtime::everything;

async fn age(fleet: &Fleet, tenant: &Tenant, column: &str, days: i32) -> Result<()> {
    let id = &tenant.id;
    fleet
        .sql(&format!(
            "UPDATE journal.conversations SET {column} = {column} - interval '{days} days' WHERE tenant_id = '{id}'"
        ))
        .await
}

#[tokio::test]
async fn of_2500_expired_conversations_the_held_and_the_revived_stay_and_are_reported() -> Result<()> {
    let fleet = Fleet::shared_with_s3().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let chats: Vec<_> = stream::iter(0..2500).map(|_| owner.chat(&[])).buffered(8).try_collect().await?;
    age(fleet, &tenant, "update_time", 31).await?;
    tenant.retain(|policy| policy.conversations = days(30)).await?;
    tenant.governance().place_hold(conversation(&chats[7]), "").await?;
    let bounded = tenant.settled(&tenant.governance().plan_clean_up(2000).await?).await?;
    let preview = tenant.preview().await?;
    let fates = [Fate::Removed, Fate::Held, Fate::Revived, Fate::Postponed];
    assert_eq!(fates.map(|fate| count(&bounded.planned, "conversations", fate)), [2000, 1, 0, 499]);
    assert_eq!(fates.map(|fate| count(&preview.planned, "conversations", fate)), [2499, 1, 0, 0]);
    owner.say(&chats[1234], "still here").await?;

    let order = tenant.apply(&preview).await?;

    assert_eq!(fates.map(|fate| count(&order.done, "conversations", fate)), [2498, 1, 1, 0]);
    let reported = order.done.iter().flat_map(|one| one.ids.iter().map(|id| (one.fate(), id)));
    assert_eq!(Vec::from_iter(reported), [(Fate::Held, &chats[7]), (Fate::Revived, &chats[1234])]);
    let left = fleet.select(&format!("SELECT id FROM journal.conversations WHERE tenant_id = '{}'", tenant.id)).await?;
    assert_eq!(BTreeSet::from_iter(&left), [&chats[7], &chats[1234]].into());
    let ends = ListEventsRequest { action: Action::OrderComplete.into(), ..Default::default() };
    let event = tenant.events(ends, 1).await?.remove(0);
    assert_eq!((event.resource_id, event.count >= 2498, event.remaining_count), (order.id, true, 2));
    Ok(())
}

#[tokio::test]
async fn with_no_window_nothing_expires_and_each_window_takes_only_its_own() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let Sandbox { tenant, owner, .. } = &everything::fill(fleet).await?;
    owner.delete_conversation(&owner.chat(&["gone"]).await?).await?;
    owner.export_own_data().remove(0).1.try_collect::<Vec<_>>().await?;
    // So that everything is older than a window of one second.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    type Window = fn(&mut RetentionPolicy);
    let windows: [(Window, &[&str]); 13] = [
        (|_| {}, &[]),
        (|policy| policy.traces = SECOND, &["steps"]),
        (|policy| policy.notifications = SECOND, &["notifications"]),
        (|policy| policy.occurrences = SECOND, &["occurrences"]),
        (|policy| policy.receipts = SECOND, &["receipts"]),
        (|policy| policy.runs = SECOND, &["runs"]),
        (|policy| policy.exports = SECOND, &["orders"]),
        (|policy| policy.project_logs = SECOND, &["cache_items", "experiences", "project_events"]),
        (|policy| policy.snapshots = SECOND, &["snapshots"]),
        (|policy| policy.deleted = SECOND, &["conversations"]),
        (|policy| policy.documents = SECOND, &["items"]),
        (|policy| (policy.audit, policy.audit_floor) = (SECOND, SECOND), &["events"]),
        // An open save has kept the row of its expired parent.
        (|policy| policy.conversations = SECOND, &["conversations", "snapshots"]),
    ];
    let watched = BTreeSet::from_iter(windows.iter().flat_map(|(_, stores)| stores.iter().copied()));
    for (window, expected) in windows {
        tenant.retain(window).await?;
        let order = tenant.clean_up().await?;
        let taken = watched.iter().copied().filter(|store| count(&order.done, store, Fate::Removed) > 0);
        assert_eq!(Vec::from_iter(taken), expected);
    }
    fleet.run(&["audit", "verify", "--tenant", &tenant.name, "--as", "admin"]).await.map(drop)
}

#[tokio::test]
async fn the_longest_rule_keeps_a_thing_and_the_maximum_outranks_it() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    owner.delete_conversation(&owner.chat(&["quokka"]).await?).await?;
    owner
        .own_memories()
        .save_all(vec![
            memory::Memory {
                create_time: memory::days_ago(50.0),
                update_time: memory::days_ago(50.0),
                ..memory::note("old")
            },
            memory::note("new"),
        ])
        .await?;
    age(fleet, &tenant, "update_time", 50).await?;
    age(fleet, &tenant, "delete_time", 10).await?;

    for (conversations, deleted, maximum, expected) in
        [(30, 20, None, 0), (60, 5, None, 0), (30, 5, None, 1), (60, 20, days(40), 1)]
    {
        tenant
            .retain(|policy| {
                (policy.conversations, policy.deleted, policy.maximum) = (days(conversations), days(deleted), maximum)
            })
            .await?;
        let preview = tenant.preview().await?;
        assert_eq!(count(&preview.planned, "conversations", Fate::Removed), expected, "{conversations} {deleted}");
    }
    assert!(fleet.dump(&tenant.id).await?.holds("quokka"), "a preview removes nothing");

    tenant.clean_up().await?;
    assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));
    assert_eq!(Notes::texts(&owner.own_memories(), memory::State::Active).await?, ["new"]);
    Ok(())
}

#[tokio::test]
async fn a_tenant_can_forbid_members_to_delete_chats() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let governance = tenant.admin().governance();
    let chat = owner.chat(&[]).await?;
    let forbidding = RetentionPolicy { forbids_conversation_deletion: true, ..Default::default() };
    governance.update_retention_policy(forbidding).await?;

    assert_eq!(owner.delete_conversation(&chat).await.reason(), Reason::DeletionForbidden);
    assert_eq!(governance.update_retention_policy(Default::default()).await.reason(), Reason::VersionStale);
    let never = RetentionPolicy { revision: 1, audit: days(0), ..Default::default() };
    assert_eq!(governance.update_retention_policy(never).await.reason(), Reason::FieldInvalid);
    tenant.retain(|_| {}).await?;
    Ok(owner.delete_conversation(&chat).await?)
}

#[tokio::test]
async fn the_maximum_takes_a_deleted_prompt_and_leaves_one_that_is_in_use() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    owner.create_item(run::Kind::Prompt, "Kept", "a wombat").await?;
    let deleted = owner.create_item(run::Kind::Prompt, "Deleted", "a quokka").await?.id;
    owner.delete_item(&deleted).await?;
    let age = format!(
        "UPDATE journal.items SET delete_time = now() - interval '1 year' WHERE id = '{deleted}';
         UPDATE journal.versions SET create_time = now() - interval '1 year' WHERE tenant_id = '{}'",
        tenant.id
    );
    fleet.sql(&age).await?;
    tenant.retain(|policy| policy.maximum = days(30)).await?;

    tenant.clean_up().await?;

    let dump = fleet.dump(&tenant.id).await?;
    assert!(dump.holds("wombat") && !dump.holds("quokka"));
    Ok(())
}
