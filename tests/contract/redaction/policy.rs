use custody_proto::audit::v1::{Action, ListEventsRequest};
use custody_tests::{library::*, run::Kind, *};
use futures::TryStreamExt;

use super::{EMAIL, badge, change, kinds};

#[tokio::test]
async fn by_default_what_is_authored_keeps_personal_data_and_what_is_derived_loses_it() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let text = format!("{EMAIL} has {}", fake_key());
    let chat = owner.chat(&[&text]).await?;
    owner.append(&chat, [entry::summary(&text, 1, 1)]).await?;
    let task = owner.create_task(run::task(&chat)).await?;
    let claim = owner.claim_run(&owner.run_task(&task.id).await?.run_id, run::LEASE).await?;
    claim.complete(pb::CompleteRunRequest { notification_text: text.clone(), ..Default::default() }).await?;

    let derived = "[REDACTED:email] has [REDACTED:secret]";
    assert_eq!(owner.texts(&chat).await?, [&format!("{EMAIL} has [REDACTED:secret]"), derived]);
    assert_eq!(owner.list_notifications(true).try_next().await?.unwrap().text, derived);
    assert_eq!(owner.create_project(&text).await?.name, derived);
    Ok(())
}

#[tokio::test]
async fn a_tenants_policy_holds_in_every_field_and_store_and_for_no_other_tenant() -> Result<()> {
    let fleet = Fleet::shared_with_vault().await?;
    let tenant = fleet.new_tenant().await?;
    let other = fleet.new_tenant().await?;
    change(&tenant, |policy| (policy.authored, policy.patterns) = (kinds(&["email"]), vec![badge()])).await?;
    let owner = tenant.admin();
    let text = format!("launch {EMAIL} EMP-420017");

    let chat = owner.create_conversation(&text).await?.id;
    owner.rename_conversation(&chat, &text).await?;
    let entries =
        [entry::message(&text), entry::call("a", &text), entry::result("a", &text), entry::summary(&text, 1, 1)];
    assert_eq!(owner.append(&chat, entries).await?.redaction_count, 8);
    owner
        .members()
        .update_self(pb::UpdateSelfRequest { display_name: Some(text.clone()), ..Default::default() })
        .await?;
    owner.write_state(state::write(&state::space(&chat, "thread"), [state::put("key", &text)])).await?;
    let answer = owner.append(&chat, [entry::answer("noted")]).await?.head;
    owner.rate_answer(&chat, answer, pb::Verdict::Good, &text).await?;
    owner.set_preference("key", Some(&text)).await?;
    owner.create_item(Kind::Prompt, &text, &text).await?;
    let project = owner.create_project(&text).await?.id;
    let work = owner.work_on(&project).in_conversation(&chat);
    work.log(vec![work::failed(&text, &text)]).await?;
    work.cache(work::file(&text, &text)).await?;
    work.record(work::tried("deploy", true, &text)).await?;
    owner.put_agent_rule(work::Scope::ProjectId(project), work::rule("first", &text)).await?;
    owner.own_memories().save(memory::Memory { tags: vec![text.clone()], ..memory::note(&text) }).await?;
    owner.document(&text, &text).await?;
    owner.create_task(pb::Task { title: text.clone(), instructions: text.clone(), ..run::task(&chat) }).await?;
    let instructions = text.clone();
    let private_context = text.clone();
    owner.start_turn(pb::StartTurnRequest { instructions, private_context, ..run::turn(&chat, &[]) }).await?;
    let destinations = vec!["https://plain.test".into()];
    let operation_ids = vec![run::new_id()];
    let credential = desk::bpb::Credential { name: text.clone(), destinations, operation_ids, ..Default::default() };
    owner.remember_credential(credential, desk::bearer("a token")).await?;
    tenant.indexed().await?;

    assert_eq!(owner.find("launch").await?, ["launch [REDACTED:email] [REDACTED:badge]"; 2]);
    let dump = fleet.dump(&tenant.id).await?;
    assert!(dump.holds("launch") && !dump.holds("example.com") && !dump.holds("420017"));
    let tables = "SELECT attrelid::regclass FROM pg_attribute WHERE attname = 'rules_version'";
    for table in fleet.select(tables).await?.into_iter().filter(|table| table != "journal.notifications") {
        let versions = format!("SELECT DISTINCT rules_version FROM {table} WHERE tenant_id = '{}'", tenant.id);
        assert_eq!(fleet.select(&versions).await?, ["2000001"], "{table}");
    }
    assert_eq!(other.admin().texts(&other.admin().chat(&[&text]).await?).await?, [text]);
    Ok(())
}

#[tokio::test]
async fn a_change_holds_from_the_next_call_on_every_replica_and_each_is_audited() -> Result<()> {
    let fleet = Fleet::own().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = fleet.second_journal().await?.member(&tenant.name, "owner")?;
    let key = fake_key();
    let chat = owner.chat(&[]).await?;
    let text = format!("{EMAIL} {key}");
    let stored = async || {
        owner.append(&chat, [entry::message(&text)]).await?;
        let said = owner.texts(&chat).await?.pop().unwrap();
        let project = owner.create_project(&text).await?.name;
        Result::<_>::Ok(
            [said, project].map(|text| text.replace(EMAIL, "kept").replace(&key, "kept").replace("REDACTED:", "")),
        )
    };
    assert_eq!(stored().await?, ["kept [secret]", "[email] [secret]"]);

    change(&tenant, |policy| (policy.authored, policy.derived) = (kinds(&["email"]), kinds(&[]))).await?;
    assert_eq!(stored().await?, ["[email] [secret]", "kept [secret]"]);

    change(&tenant, |policy| policy.allowed_values = vec![EMAIL.into()]).await?;
    assert_eq!(stored().await?, ["kept [secret]"; 2]);
    owner.searchable(&chat).await?;
    assert_eq!(owner.find(EMAIL).await?[0], format!("{EMAIL} [REDACTED:secret]"));

    let filter = ListEventsRequest { action: Action::RedactionUpdate.into(), ..Default::default() };
    let events = tenant.events(filter, 2).await?;
    let admin = tenant.admin().get_self().await?.id;
    assert_eq!(Vec::from_iter(events.iter().map(|event| (&event.actor_id, event.count))), [(&admin, 1), (&admin, 2)]);
    Ok(())
}

#[tokio::test]
async fn a_bad_or_stale_policy_is_refused_and_changes_nothing() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let admin = tenant.admin();
    let first = tenant.admin().get_redaction_policy().await?;
    assert_eq!((first.revision, &first.authored, first.derived.as_ref().unwrap().kinds.len()), (0, &kinds(&[]), 7));
    let second = change(&tenant, |policy| policy.patterns = vec![badge()]).await?;

    assert_eq!(admin.update_redaction_policy(first).await.reason(), Reason::VersionStale);
    let pattern = |name: &str, expression: &str| pb::RedactionPolicy {
        patterns: vec![pb::RedactionPattern { name: name.into(), expression: expression.into() }],
        ..second.clone()
    };
    for (policy, cause) in [
        (pattern("badge", "(hidden"), "not a valid regular expression"),
        (pattern("badge", "(hidden)*"), "can match empty text"),
        (pattern("email", "hidden"), "built-in kind"),
        (pb::RedactionPolicy { derived: kinds(&["hidden"]), ..second.clone() }, "derived.kinds"),
        (pb::RedactionPolicy { allowed_values: vec!["hidden".into(); 1001], ..second.clone() }, "at most 1000"),
        (pb::RedactionPolicy { allowed_values: vec![fake_key()], ..second.clone() }, "no credential"),
    ] {
        let error = admin.update_redaction_policy(policy).await.refusal();
        let said = error.to_string();
        assert!(
            error.reason() == Some(Reason::FieldInvalid) && said.contains(cause) && !said.contains("hidden"),
            "{said}"
        );
    }
    assert_eq!(admin.get_redaction_policy().await?, second);
    Ok(())
}

#[tokio::test]
async fn only_an_operator_waives_the_secrets_rule_and_doctor_reports_it() -> Result<()> {
    let fleet = Fleet::own().await?;
    let tenant = fleet.new_tenant().await?;
    let key = fake_key();
    let keeps = async || Result::<_>::Ok(tenant.admin().texts(&tenant.admin().chat(&[&key]).await?).await? == [&*key]);
    assert!(!change(&tenant, |policy| policy.secrets_waived = true).await?.secrets_waived);
    assert!(!keeps().await? && fleet.doctor().await?.of("journal redaction").starts_with("ok"));

    fleet.run(&["redaction", "waive-secrets", "--tenant", &tenant.name]).await?;
    assert!(change(&tenant, |policy| policy.secrets_waived = false).await?.secrets_waived);
    assert!(keeps().await? && fleet.doctor().await?.of("journal redaction").starts_with("warning"));
    let mut waived = fleet.run(&["tenant", "list"]).await?;
    waived.retain(|one| one["secrets_waived"] == true);
    assert!(waived.len() == 1 && waived[0]["id"] == tenant.id);

    fleet.run(&["redaction", "enforce-secrets", "--tenant", &tenant.name]).await?;
    assert!(!keeps().await? && fleet.doctor().await?.of("journal redaction").starts_with("ok"));
    for action in [Action::SecretsWaive, Action::SecretsEnforce] {
        tenant.events(ListEventsRequest { action: action.into(), ..Default::default() }, 1).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_path_under_a_projects_root_becomes_relative_in_its_conversations_alone() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let text = "fix /home/kim/app/src/main.rs and /home/kim/notes.txt";
    let project = owner.create_project("App").await?.id;
    let chats = [owner.chat(&[text]).await?, owner.chat(&[text]).await?];
    owner.add_pointer(&project, Pointee::ConversationId(chats[0].clone())).await?;
    owner.add_project_member(&project, "guest").await?;
    let roots = |root: &str| vec![root.to_owned()];
    assert_eq!(tenant.member("guest").set_project_roots(&project, roots("/home")).await.reason(), Reason::NotTheOwner);
    assert_eq!(owner.set_project_roots(&project, roots("app")).await.reason(), Reason::FieldInvalid);
    assert_eq!(owner.set_project_roots(&project, roots("/home/kim/app")).await?.roots, ["/home/kim/app"]);

    for (chat, first) in chats.iter().zip(["src/main.rs", "[REDACTED:path]"]) {
        owner.append(chat, [entry::summary(text, 1, 1)]).await?;
        assert_eq!(owner.texts(chat).await?, [text, &format!("fix {first} and [REDACTED:path]")]);
    }
    Ok(())
}

#[tokio::test]
async fn an_append_that_waited_for_its_conversation_goes_by_the_policy_of_the_time_that_it_is_stored() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let chat = owner.chat(&["hello"]).await?;
    let mut hold = fleet.hold_chat(&chat).await?;
    let meanwhile = async {
        hold.blocks(1).await?;
        let ticket = pb::RedactionPattern { name: "ticket".into(), expression: "TK-[0-9]{6}".into() };
        change(&tenant, |policy| policy.patterns = vec![ticket]).await?;
        hold.commit().await
    };
    tokio::try_join!(async { Ok(owner.say(&chat, "see TK-123456").await?) }, meanwhile)?;
    assert_eq!(owner.texts(&chat).await?[1], "see [REDACTED:ticket]");
    Ok(())
}

#[tokio::test]
async fn a_changed_policy_holds_for_the_very_next_write_of_state() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let write = state::write(&state::space("", "thread"), [state::put("k", EMAIL)]);
    assert_eq!(owner.write_state(write.clone()).await?.redacted_keys, [""; 0]);

    change(&tenant, |policy| policy.authored = kinds(&["email"])).await?;

    assert_eq!(owner.write_state(write).await?.redacted_keys, ["k"]);
    Ok(())
}
