use custody_index::terms::terms;
use std::process::Stdio;

use custody_proto::{
    audit::v1::{Action, ListEventsRequest},
    retrieval::v1::RescanRequest,
};
use custody_tests::{library::*, run::Kind, *};
use futures::TryStreamExt;
use pb::RecordKind;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::{EMAIL, badge, change};

const TEXT: &str = "launch EMP-420017";

#[tokio::test]
async fn the_preview_names_each_record_that_newer_rules_would_change_and_changes_none() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let owner = tenant.member("owner");
    let admin = tenant.admin();
    let chat = owner.create_conversation(TEXT).await?.id;
    let made = owner.append(&chat, [entry::message("clean"), entry::call("a", &format!("{TEXT} {TEXT}"))]).await?;
    let prompt = owner.create_item(Kind::Prompt, "a", TEXT).await?.id;
    let project = owner.create_project(TEXT).await?.id;
    owner.set_preference("key", Some(TEXT)).await?;
    owner.work_on(&project).log(vec![work::event(work::Kind::Goal, TEXT)]).await?;
    owner.put_agent_rule(work::Scope::ConversationId(chat.clone()), work::rule("a", TEXT)).await?;
    let task = owner.create_task(pb::Task { instructions: TEXT.into(), ..run::task(&chat) }).await?.id;
    assert_eq!(admin.preview_journal_redaction().try_next().await?, None);

    change(&tenant, |policy| policy.patterns = vec![badge()]).await?;
    tenant.allow_scan(false).await?;
    owner.say(&chat, TEXT).await?;

    let flagged = |kind: RecordKind, id: &str, number, entry_id: &str, count| pb::FlaggedRecord {
        kind: kind.into(),
        id: id.into(),
        number,
        entry_id: entry_id.into(),
        finding_counts: [("badge".into(), count)].into(),
    };
    let expected = [
        flagged(RecordKind::Entry, &chat, 2, &made.entries[1].id, 2),
        flagged(RecordKind::ConversationTitle, &chat, 0, "", 1),
        flagged(RecordKind::ItemVersion, &prompt, 1, "", 1),
        flagged(RecordKind::Task, &task, 0, "", 1),
        flagged(RecordKind::ProjectName, &project, 0, "", 1),
        flagged(RecordKind::ProjectEvent, &project, 1, "", 1),
        flagged(RecordKind::AgentRule, &chat, 0, "", 1),
    ];
    assert_eq!(admin.preview_journal_redaction().try_collect::<Vec<_>>().await?, expected);
    let mut request = pb::PreviewJournalRedactionRequest { page_size: 1, ..Default::default() };
    let mut found = Vec::new();
    loop {
        let page = admin.redaction().preview_journal_redaction(request.clone()).await?.into_inner();
        assert!(page.outdated_count <= 1);
        found.extend(page.records);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }
    assert_eq!(found, expected);
    assert_eq!(owner.texts(&chat).await?, ["clean", &format!("{TEXT} {TEXT}"), "launch [REDACTED:badge]"]);
    Ok(())
}

#[tokio::test]
async fn a_page_of_the_preview_is_bounded_by_bytes_too() -> Result<()> {
    let tenant = Fleet::shared().await?.new_tenant().await?;
    let admin = tenant.admin();
    let long = format!("{TEXT}{}", " ".repeat(1_600_000));
    let chat = admin.chat(&[]).await?;
    for id in ["a", "b", "c"] {
        admin.append(&chat, [entry::call(id, &long)]).await?;
    }
    change(&tenant, |policy| policy.patterns = vec![badge()]).await?;
    tenant.allow_scan(false).await?;

    let first = admin.redaction().preview_journal_redaction(pb::PreviewJournalRedactionRequest::default()).await?;
    assert_eq!(first.into_inner().records.len(), 2);
    assert_eq!(admin.preview_journal_redaction().map_ok(|one| one.number).try_collect::<Vec<_>>().await?, [1, 2, 3]);
    Ok(())
}

#[tokio::test]
async fn applying_newer_rules_clears_the_index_in_audited_batches_and_a_rebuild_brings_nothing_back() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let admin = tenant.admin();
    tenant.operator.set_secrets_waiver(&tenant.name, true).await?;
    // Longer than a passage, so that its end is in one where no rule would know it.
    let block = format!(
        "-----BEGIN {0}-----\n{1}-----END {0}-----",
        "PRIVATE KEY",
        format!("{}\n", "Qx7z".repeat(16)).repeat(30)
    );
    let chat = owner.chat(&["launch early", &format!("launch {block}"), "launch late"]).await?;
    owner.chat(&["launch clean"]).await?;
    owner.document("plan.txt", format!("launch {}", fake_key())).await?;
    tenant.indexed().await?;
    tenant.operator.set_secrets_waiver(&tenant.name, false).await?;
    let leaks = async || {
        let of_tenant = format!("tenant_id = '{}'", tenant.id);
        let texts = format!("SELECT encode(text, 'escape') FROM retrieval.passages WHERE {of_tenant}");
        let texts = fleet.select(&texts).await?.concat().to_lowercase();
        let packed = fleet.packed(&of_tenant).await?.into_values().filter_map(|one| one.words);
        let stored = Vec::from_iter(packed.flat_map(|words| words.terms.frequencies).map(|(term, _)| term));
        let leaks =
            |piece, whole: &str| texts.contains(piece) || terms(whole).last().is_some_and(|term| stored.contains(term));
        Result::<_>::Ok([leaks("qx7z", &"Qx7z".repeat(16)), leaks("zq7x", &fake_key())])
    };

    let preview = admin.rescan(RescanRequest::default()).await?;
    assert_eq!((preview.passage_count, preview.finding_counts["secret"], preview.reindexed_count), (2, 2, 0));
    assert_eq!(leaks().await?, [true, true]);

    let done = fleet.run(&["redaction", "apply", "--batch", "2", "--tenant", &tenant.name]).await?.remove(0);
    assert!(done["reindexed"] == 2 && done["advice"][0].as_str().unwrap().starts_with("Rotate"), "{done}");
    assert_eq!(leaks().await?, [false, false]);
    for _ in 0..2 {
        tenant.indexed().await?;
        let expected =
            ["launch [REDACTED:secret]", "launch [REDACTED:secret]", "launch clean", "launch early", "launch late"];
        assert_eq!(owner.found(query("launch")).await?, expected);
        assert_eq!((leaks().await?, admin.rescan(RescanRequest::default()).await?.passage_count), ([false; 2], 0));
        tenant.operator.rebuild_index(&tenant.name).await?;
    }
    assert!(owner.texts(&chat).await?[1].contains(&block));
    let filter = ListEventsRequest { action: Action::RedactionApply.into(), ..Default::default() };
    eventually("both findings are in the trail", async || {
        let events = tenant.events(filter.clone(), 2).await?;
        Ok((events.iter().map(|event| event.count).sum::<i64>() == 2).then_some(()))
    })
    .await
}

#[tokio::test]
async fn an_administrator_sets_a_policy_and_previews_it_and_an_operator_tries_it_on_a_file() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let run = async |line: &str| fleet.run(&Vec::from_iter(line.split(' ').chain(["--tenant", &tenant.name]))).await;
    let chat = tenant.member("owner").chat(&[TEXT]).await?;
    tenant.indexed().await?;

    run("redaction set --pattern badge=x --pattern old=y --allow a --allow b --derived Phone,ip").await?;
    run("redaction set --pattern badge=EMP-[0-9]{6} --remove-pattern old --disallow a --authored email").await?;
    let shown = run("redaction show").await?.remove(0);
    assert_eq!(
        json!(["revision", "authored", "derived", "patterns", "allowed_values"].map(|field| &shown[field])),
        json!([2, ["email"], ["phone", "ip"], [{ "name": "badge", "expression": "EMP-[0-9]{6}" }], ["b"]])
    );
    assert!(run("redaction set --remove-pattern old").await.unwrap_err().to_string().contains("no pattern named old"));

    assert!(run("redaction preview").await.unwrap_err().to_string().contains("--propose"));
    let asked = run("redaction preview --propose").await?.remove(0);
    run(&format!("order approve {} --operator", asked["id"].as_str().unwrap())).await?;
    let lines = run("redaction preview").await?;
    assert_eq!(json!([lines[0]["record"], lines[0]["id"], lines[0]["number"]]), json!(["entry", chat, 1]));
    assert_eq!(lines[1]["retrieval"], json!({ "memories": 0, "passages": 1, "findings": { "badge": 1 } }));
    assert!(
        lines[1]["advice"][0].as_str().unwrap().starts_with("Back up first")
            && !json!(lines).to_string().contains("EMP")
    );

    for (boundary, address) in [("authored", "[REDACTED:email]"), ("derived", EMAIL)] {
        let mut filter = fleet.command();
        filter.args(["redact", "--tenant-policy", boundary, "--tenant", &tenant.name]);
        let mut child = filter.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        child.stdin.take().unwrap().write_all(format!("{TEXT} {EMAIL}").as_bytes()).await?;
        assert_eq!(
            String::from_utf8(child.wait_with_output().await?.stdout)?,
            format!("launch [REDACTED:badge] {address}")
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_apply_reaches_a_memory_that_has_expired_and_keeps_paths_relative_to_their_project() -> Result<()> {
    use memory::*;
    let fleet = Fleet::shared().await?;
    let project @ Project { tenant, owner, memories, id } = &Project::new(fleet).await?;
    memories.save_all(vec![Memory { expire_time: days_ago(1.0), ..note("EMP-999999") }]).await?;
    let chat = owner.chat(&["see /srv/app/src/old.rs"]).await?;
    project.point_to(&chat).await?;
    owner.set_project_roots(id, vec!["/srv/app".into()]).await?;
    tenant.indexed().await?;
    assert!(fleet.dump(&tenant.id).await?.holds("EMP-999999"));

    let run = async |line: &str| {
        fleet.run(&Vec::from_iter(["redaction", "--tenant", &tenant.name].into_iter().chain(line.split(' ')))).await
    };
    run("set --authored path --pattern badge=EMP-[0-9]+").await?;
    tenant.allow_scan(true).await?;
    run("apply").await?;

    tenant.indexed().await?;
    assert!(!fleet.dump(&tenant.id).await?.holds("EMP-999999"));
    assert_eq!(owner.find("see").await?, ["see src/old.rs"]);
    Ok(())
}
