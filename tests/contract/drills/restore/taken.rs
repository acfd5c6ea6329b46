//! What was taken away after a backup stays away, whichever way the data is restored.

use custody_client::snapshot::{Parent, SaveOptions};
use custody_proto::audit::v1::Action;
use custody_tests::{
    api::issuer::{self, Issuer},
    desk::{CallStatus, Desk, NEW_ITEM, bearer, bpb},
    library::Shelves,
    memory::{Notes, State},
    order::*,
    *,
};
use futures::TryStreamExt;
use pb::agent_rule_scope::Scope;

use super::{assert_refused, back_up, count_of, restore, text, tool};

#[derive(Clone, Copy, Debug)]
enum Way {
    Command,
    OwnTools,
    OneTenant,
}

impl Way {
    async fn back_up(self, fleet: &Fleet, folder: &std::path::Path) -> Result<()> {
        match self {
            Self::OwnTools => tool(fleet, "pg_dump", &["--format=custom", "--file"], &folder.join("dump")).await,
            Self::Command | Self::OneTenant => back_up(fleet, folder, &[]).await.map(drop),
        }
    }

    async fn restore(self, fleet: &Fleet, tenant: &Tenant, folder: &std::path::Path) -> Result<()> {
        match self {
            Self::Command => drop(restore(fleet, folder, &[]).await?),
            Self::OneTenant => drop(fleet.run(&["tenant", "restore", &tenant.name, text(folder), "--yes"]).await?),
            Self::OwnTools => {
                fleet.ledger_is_level().await?;
                fleet.stop_services().await?;
                tool(fleet, "pg_restore", &["--clean", "--single-transaction"], &folder.join("dump")).await?;
                fleet.start_together(&SERVICES).await?;
            }
        }
        // The first answer must already be the right one.
        eventually("members are served", async || Ok(tenant.admin().get_self().await.ok())).await.map(drop)
    }
}

fn standing(subject: &str, administrator: bool) -> pb::UpdateMemberRequest {
    pb::UpdateMemberRequest { subject: subject.into(), administrator: Some(administrator), ..Default::default() }
}

async fn every_later_change_holds(way: Way) -> Result<()> {
    let fleet = Fleet::with(|options| options.vault = true).await?;
    let folder = tempfile::tempdir()?;
    let desk @ Desk { tenant, owner, .. } = &Desk::new(&fleet).await?;
    let admin = tenant.admin();
    let guest = tenant.member("guest");
    let notes = owner.own_memories();
    let mut chats = Vec::new();
    for _ in 0..5 {
        chats.push(owner.chat_with("guest", Role::Contributor, &["one", "two"]).await?);
    }
    let [unshared, deleted, retracted, demoted, held] = &chats[..] else { unreachable!() };
    let document = owner.document("Shared", "words").await?;
    let binned = owner.document("Binned", "words").await?;
    owner.share_item(&document.id, library::member("guest")).await?;
    let page = owner.artifact("Page", "words").await?;
    let link = owner.publish_link(&page.id, 1).await?;
    let project = owner.create_project("Plans").await?.id;
    let ended = owner.create_project("Ended").await?.id;
    owner.add_project_member(&project, "guest").await?;
    let [forgotten, _] = notes.add(["forgotten", "remembered"]).await?;
    tenant.member("suspect").get_self().await?;
    admin.update_member(standing("deputy", true)).await?;
    let paused = owner.create_task(run::task(held)).await?.id;
    let removed = owner.create_task(run::task(held)).await?.id;
    owner.set_preference("diet", Some("vegan")).await?;
    admin.put_agent_rule(Scope::Tenant(true), work::rule("tone", "be brief")).await?;
    let workspace = owner.workspace(retracted);
    let files = tempfile::tempdir()?;
    workspace.save(files.path(), SaveOptions::new(Parent::None)).await?;
    let credential = desk.remember(bearer("token")).await?;
    let issuer = Issuer::start(desk.fleet).await?;
    let [application, _] =
        [issuer.register(&admin, "https://api.test").await?, issuer.register(&admin, &desk.api.url).await?];
    let consent = issuer.agree(&owner.start_connection(issuer::start(&desk.source.id)).await?);
    let search = [desk.operations["placeOrder"].clone()];
    admin.approve_operations_as(&desk.source.id, &search, run::Read).await?;
    tenant.operator.set_secrets_waiver(&tenant.name, true).await?;
    owner.project_memories(&project).configure(|settings| settings.capture = true).await?;
    crate::redaction::change(tenant, |policy| policy.keepable = crate::redaction::kinds(&["ip", "path"])).await?;
    owner.set_kept_kinds(Some(&project), vec!["ip".into(), "path".into()]).await?;
    let dropped = tenant.plan(conversation(held)).await?;
    // With this, a clean-up takes every chat that is not held.
    tenant.retain(|policy| policy.conversations = SECOND).await?;
    assert!(guest.get_item(pb::ItemSelector::link(&link.key)).await.is_ok());

    way.back_up(&fleet, folder.path()).await?;
    owner.unshare_conversation(unshared, "guest").await?;
    owner.unshare_item(&document.id, library::member("guest")).await?;
    owner.delete_conversation(deleted).await?;
    owner.delete_item(&binned.id).await?;
    notes.delete(&forgotten.id).await?;
    owner.say(retracted, "lost with the backup's end").await?;
    owner.append(retracted, [entry::retraction(1)]).await?;
    owner.share_conversation(demoted, "guest", Role::Viewer).await?;
    owner.revoke_link(&page.id, &link.id).await?;
    owner.remove_project_member(&project, "guest").await?;
    owner.delete_project(&ended).await?;
    tenant.set_suspended("suspect", true).await?;
    // Whoever was suspended and reinstated is not suspended.
    tenant.set_suspended("guest", true).await?;
    tenant.set_suspended("guest", false).await?;
    admin.update_member(standing("deputy", false)).await?;
    owner.pause_task(&paused).await?;
    owner.delete_task(&removed).await?;
    owner.set_preference("diet", None).await?;
    admin.delete_agent_rule(Scope::Tenant(true), "tone").await?;
    workspace.delete_all().await?;
    owner.project_memories(&project).configure(|settings| settings.capture = false).await?;
    owner.set_kept_kinds(Some(&project), vec!["path".into()]).await?;
    tenant.governance().cancel_order(&dropped.id).await?;
    owner.forget_credential(&credential.id).await?;
    owner.forget_credential(&owner.finish_connection(consent.clone()).await?.id).await?;
    admin.applications().delete(&application.id).await?;
    admin.approve_operations_as(&desk.source.id, &search, run::Write).await?;
    admin.withdraw_operations(&desk.source.id, vec![desk.operations["getItem"].id.clone()]).await?;
    let write = bpb::ReserveCallRequest { request_id: "order 1".into(), ..desk.request("createItem", None) };
    let receipt = desk::call(owner, write.clone(), NEW_ITEM).await?.receipt;
    tenant.operator.set_secrets_waiver(&tenant.name, false).await?;
    let hold = tenant.governance().place_hold(conversation(held), "CASE-1").await?;
    let released = tenant.governance().place_hold(conversation(unshared), "CASE-2").await?;
    tenant.governance().release_hold(&released.id).await?;
    tenant.retain(|policy| (policy.conversations, policy.traces) = (SECOND, days(9))).await?;
    way.restore(&fleet, tenant, folder.path()).await?;

    assert_eq!(guest.read(unshared).await.reason(), Reason::ConversationNotFound);
    assert_eq!(owner.texts(unshared).await?, ["one", "two"]);
    assert_eq!(guest.get_item(document.id.as_str()).await.reason(), Reason::ItemNotFound);
    assert_eq!(owner.read(deleted).await.reason(), Reason::ConversationNotFound);
    assert_eq!(owner.get_item(binned.id.as_str()).await.reason(), Reason::ItemNotFound);
    assert_eq!(notes.texts(State::Active).await?, ["remembered"]);
    let entries =
        Vec::from_iter(guest.read(retracted).await?.iter().map(|one| (one.retracted, entry::text(one).to_owned())));
    assert_eq!(entries, [(true, String::new()), (false, "two".into()), (false, String::new())]);
    assert_eq!(guest.say(demoted, "no").await.reason(), Reason::ParticipantRoleTooLow);
    assert!(guest.get_item(pb::ItemSelector::link(&link.key)).await.is_err());
    assert_eq!(guest.get_project(&project).await.reason(), Reason::ProjectNotFound);
    assert_eq!(owner.get_project(&ended).await.reason(), Reason::ProjectNotFound);
    assert_eq!(tenant.member("suspect").get_self().await.reason(), Reason::MemberSuspended);
    assert!(!tenant.member("deputy").get_self().await?.administrator);
    let tasks: Vec<_> = owner.list_tasks().map_ok(|task| (task.state(), task.id)).try_collect().await?;
    assert_eq!(tasks, [(pb::TaskState::Paused, paused)]);
    assert_eq!(work::all(owner.list_preferences()).await?, []);
    assert!(!admin.delete_agent_rule(Scope::Tenant(true), "tone").await?);
    assert_eq!(work::all(workspace.list_snapshots()).await?, []);
    assert!(!owner.project_memories(&project).settings().await?.capture);
    assert_eq!(tenant.governance().get_order(&dropped.id).await?.state(), OrderState::Cancelled);
    assert_eq!(owner.finish_connection(consent).await.reason(), Reason::ConsentInvalid);
    assert_eq!(work::all(owner.list_credentials()).await?, []);
    assert_eq!(work::all(admin.applications().list()).await?.len(), 1);
    assert_eq!(desk.call("placeOrder", "{}").await.reason(), Reason::OperationNotFound);
    assert_eq!(desk.call("getItem", desk::ITEM).await.reason(), Reason::OperationNotFound);
    let again = owner.reserve_call(write).await?;
    assert_eq!(
        (again.token, again.receipt.map(|one| (one.status(), one.id))),
        (None, Some((CallStatus::Succeeded, receipt.id)))
    );
    assert!(!admin.get_redaction_policy().await?.secrets_waived);
    assert_eq!(owner.get_kept_kinds(Some(&project)).await?.kinds, ["path"]);
    assert_eq!(work::all(tenant.governance().list_holds()).await?, [hold]);
    assert_eq!(tenant.governance().get_retention_policy().await?.traces, days(9));

    tenant.clean_up().await?;
    assert_eq!(owner.read(demoted).await.reason(), Reason::ConversationNotFound);
    assert_eq!(owner.texts(held).await?, ["one", "two"]);
    assert_eq!(count_of(tenant, Action::TenantRestore, 1).await?, 1);
    let ledger =
        tree::holders(&fleet.dir().join("ledger"), &["diet".into(), "tone".into(), "suspect".into(), "CASE-1".into()]);
    assert_eq!(ledger.len(), 1, "only the hold's reference is text: {ledger:?}");
    Ok(())
}

#[tokio::test]
async fn every_later_change_holds_after_the_restore_command() -> Result<()> {
    every_later_change_holds(Way::Command).await
}

#[tokio::test]
async fn every_later_change_holds_after_a_restore_by_other_tools() -> Result<()> {
    every_later_change_holds(Way::OwnTools).await
}

#[tokio::test]
async fn every_later_change_holds_after_one_tenant_is_restored() -> Result<()> {
    every_later_change_holds(Way::OneTenant).await
}

#[tokio::test]
async fn an_erasure_keeps_to_what_it_resolved_to() -> Result<()> {
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    let leaver = tenant.member("leaver");
    let removed = tenant.member("removed");
    let heir = tenant.member("heir");
    heir.get_self().await?;
    let destroyed = leaver.chat_with("removed", Role::Contributor, &["quokka"]).await?;
    removed.say(&destroyed, "numbat").await?;
    let handed_over = leaver.chat_with("removed", Role::Contributor, &[]).await?;
    removed.say(&handed_over, "wombat").await?;
    let saved = leaver.document("Saved", "bilby").await?;

    back_up(&fleet, folder.path(), &[]).await?;
    for chat in [&destroyed, &handed_over] {
        leaver.unshare_conversation(chat, "removed").await?;
    }
    // The backup has neither of the heir's ways in, and has another's words in the room that is destroyed.
    leaver.share_conversation(&handed_over, "heir", Role::Viewer).await?;
    leaver.share_item(&saved.id, library::member("heir")).await?;
    tenant.erase(entries(&destroyed, &[2])).await?;
    let planned = tenant.plan(subject("leaver")).await?;
    tenant.governance().pass_ownership("leaver", "heir", std::slice::from_ref(&saved.id)).await?;
    tenant.apply(&planned).await?;
    restore(&fleet, folder.path(), &[]).await?;

    assert_eq!(fleet.select("SELECT id FROM journal.conversations").await?, [handed_over.as_str()]);
    assert_eq!(removed.read(&handed_over).await.reason(), Reason::ConversationNotFound);
    assert_eq!(heir.texts(&handed_over).await?, ["wombat"]);
    assert_eq!(heir.content(saved.id.as_str()).await?, "bilby");
    heir.delete_conversation(&handed_over).await?;
    fleet.run(&["erasure", "verify", &planned.id]).await.map(drop)
}

#[tokio::test]
async fn an_operator_can_undo_later_deletions_and_nothing_else() -> Result<()> {
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let meant = owner.chat(&["meant"]).await?;
    let erased = owner.chat(&["quokka"]).await?;
    let mistaken = owner.chat_with("guest", Role::Viewer, &["mistaken"]).await?;
    let [memory] = owner.own_memories().add(["mistaken"]).await?;

    back_up(&fleet, folder.path(), &[]).await?;
    owner.delete_conversation(&meant).await?;
    let time = chrono::Utc::now();
    owner.unshare_conversation(&mistaken, "guest").await?;
    owner.delete_conversation(&mistaken).await?;
    owner.own_memories().delete(&memory.id).await?;
    owner.delete_conversation(&erased).await?;
    tenant.erase(conversation(&erased)).await?;
    // The newest backup lacks what is wanted, and none is old enough for an hour ago.
    back_up(&fleet, folder.path(), &[]).await?;
    assert_refused(restore(&fleet, folder.path(), &["--undo-deletions-after", "1h"]).await, "deleted before it");
    restore(&fleet, folder.path(), &["--undo-deletions-after", &time.to_rfc3339()]).await?;

    assert_eq!(owner.texts(&mistaken).await?, ["mistaken"]);
    assert_eq!(owner.own_memories().texts(State::Active).await?, ["mistaken"]);
    assert_eq!(guest.read(&mistaken).await.reason(), Reason::ConversationNotFound);
    assert_eq!(owner.read(&meant).await.reason(), Reason::ConversationNotFound);
    assert!(!fleet.dump(&tenant.id).await?.holds("quokka"));
    let filter = custody_proto::audit::v1::ListEventsRequest {
        action: Action::TenantUndoDeletions.into(),
        ..Default::default()
    };
    assert_eq!(tenant.events(filter, 1).await?[0].count, time.timestamp());
    assert_eq!(count_of(&tenant, Action::TenantUndoDeletion, 3).await?, 3);
    Ok(())
}

#[tokio::test]
async fn no_request_waits_for_the_ledger_and_what_it_missed_is_still_applied() -> Result<()> {
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let guest = tenant.member("guest");
    let chat = owner.chat_with("guest", Role::Viewer, &["one"]).await?;
    back_up(&fleet, folder.path(), &[]).await?;

    // No segment can be sealed.
    fleet.poison("UPDATE ON journal.installation", "NEW.sealed <> '{}'").await?;
    owner.unshare_conversation(&chat, "guest").await?;
    assert_eq!(fleet.select("SELECT count(*) FROM journal.outbox WHERE consumer = 'ledger'").await?, ["1"]);
    // The second time, the act can only come from the ledger.
    for _ in 0..2 {
        restore(&fleet, folder.path(), &[]).await?;
        assert_eq!(guest.read(&chat).await.reason(), Reason::ConversationNotFound);
        fleet.ledger_is_level().await?;
    }
    Ok(())
}

#[tokio::test]
async fn no_text_goes_to_an_embedding_provider_that_the_tenant_has_left() -> Result<()> {
    let fleet = Fleet::with(|options| options.vault = true).await?;
    let folder = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    let provider = memory::Provider::start(&fleet, &tenant).await?;
    provider.serve(&tenant, 0).await?;
    tenant.admin().chat(&["wombat"]).await?;
    tenant.indexed().await?;
    back_up(&fleet, folder.path(), &[]).await?;
    tenant.operator.set_embedding_provider(&tenant.name, None).await?;
    tenant.indexed().await?;
    let sent = provider.api.seen().len();

    restore(&fleet, folder.path(), &[]).await?;
    count_of(&tenant, Action::TenantRestore, 1).await?;
    tenant.indexed().await?;
    assert_eq!((tenant.admin().find("wombat").await?.len(), provider.api.seen().len()), (1, sent));
    Ok(())
}

#[tokio::test]
async fn a_tenant_whose_only_administrator_is_newer_than_the_backup_is_named() -> Result<()> {
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    back_up(&fleet, folder.path(), &[]).await?;
    tenant.operator.appoint_administrator(&tenant.name, "heir").await?;
    tenant.member("heir").update_member(standing("admin", false)).await?;

    assert_eq!(restore(&fleet, folder.path(), &[]).await?["without_administrator"], serde_json::json!([tenant.name]));
    assert!(fleet.doctor().await?.of("journal administrators").contains(&tenant.name));
    tenant.operator.appoint_administrator(&tenant.name, "heir").await?;
    assert!(fleet.doctor().await?.of("journal administrators").starts_with("ok"));
    Ok(())
}

#[tokio::test]
async fn state_goes_with_an_entry_that_the_backup_lacks() -> Result<()> {
    let fleet = Fleet::own().await?;
    let folder = tempfile::tempdir()?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let chats = [owner.chat(&[]).await?, owner.chat(&[]).await?, owner.chat(&[]).await?];
    let spaces = chats.each_ref().map(|chat| state::space(chat, "thread"));
    for space in &spaces {
        owner.write_state(state::write(space, [state::put("checkpoint", "the question")])).await?;
    }
    Way::Command.back_up(&fleet, folder.path()).await?;
    for chat in &chats {
        owner.say(chat, "the question").await?;
    }
    owner.append(&chats[0], [entry::retraction(1)]).await?;
    tenant.erase(entries(&chats[1], &[1])).await?;

    Way::Command.restore(&fleet, &tenant, folder.path()).await?;

    for (space, left) in spaces.iter().zip([0, 0, 1]) {
        assert_eq!(state::keys(&owner, state::all(space)).await?.len(), left);
    }
    Ok(())
}
