use std::process::Stdio;

use custody_tests::*;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

fn column(records: &[Value], name: &str) -> Value {
    records.iter().map(|record| record[name].clone()).collect()
}

#[tokio::test]
async fn a_chat_goes_from_creation_to_deletion_by_the_command_line() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = uuid::Uuid::new_v4().to_string();
    let run = async |member: &str, arguments: &[&str]| {
        fleet.run(&[&["--tenant", &tenant, "--as", member], arguments].concat()).await
    };
    assert!(fleet.run(&["tenant", "create", &tenant, "--admin", "boss"]).await?[0]["id"].is_string());
    assert!(fleet.run(&["tenant", "list"]).await?.iter().any(|one| one["name"] == *tenant));

    let created = run("owner", &["chat", "create", "--title", "Plan"]).await?;
    let chat = created[0]["id"].as_str().unwrap();
    run("owner", &["chat", "say", chat, "the launch moved"]).await?;
    run("owner", &["chat", "share", chat, "guest"]).await?;
    run("guest", &["index", "rebuild"]).await?;
    run("guest", &["index", "wait"]).await?;

    assert_eq!(column(&run("guest", &["chat", "list"]).await?, "title"), json!(["Plan"]));
    assert_eq!(column(&run("guest", &["chat", "read", chat]).await?, "text"), json!(["the launch moved"]));
    assert_eq!(run("guest", &["index", "status"]).await?[0]["passages"], 1);
    let queries = tempfile::NamedTempFile::new()?;
    std::fs::write(&queries, "launch\r\n\r\n{\"query\": \"unrelated\"}\r\n")?;
    let answers = run("guest", &["search", "--keyword", "--queries", queries.path().to_str().unwrap()]).await?;
    let hit = json!({ "text": "the launch moved", "sequence": 1, "title": "Plan" });
    assert!(["text", "sequence", "title"].iter().all(|field| answers[0]["hits"][0][field] == hit[field]));
    assert_eq!((answers.len(), &answers[1]["hits"]), (2, &json!([])));

    for (subject, is_new) in [("guest", false), ("gest", true)] {
        let output =
            fleet.command().args(["--tenant", &tenant, "--as", "boss", "member", "suspend", subject]).output().await?;
        assert_eq!(String::from_utf8(output.stderr)?.contains("check the spelling"), is_new);
    }
    assert!(run("guest", &["chat", "list"]).await.unwrap_err().to_string().contains("suspended"));
    run("boss", &["member", "reinstate", "guest"]).await?;
    run("owner", &["chat", "unshare", chat, "guest"]).await?;
    assert!(run("guest", &["chat", "list"]).await?.is_empty());
    run("owner", &["chat", "delete", chat]).await?;

    let trail = eventually("the events arrive", async || {
        Ok(Some(run("boss", &["audit", "list", "--resource", chat]).await?).filter(|events| events.len() == 4))
    });
    let actions = ["delete", "unshare", "share", "create"].map(|verb| format!("conversation_{verb}"));
    assert_eq!(column(&trail.await?, "action"), json!(actions));
    Ok(())
}

#[tokio::test]
async fn a_watch_prints_entries_and_fails_when_access_ends() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let owner = tenant.member("owner");
    let chat = owner.chat_with("guest", Role::Viewer, &["hello"]).await?;
    let arguments = ["--json", "--tenant", &tenant.name, "--as", "guest", "chat", "watch", &chat, "--after", "0"];
    let mut watch = fleet.command().args(arguments).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    assert_eq!(serde_json::from_str::<Value>(&lines.next_line().await?.unwrap())?["text"], "hello");

    owner.unshare_conversation(&chat, "guest").await?;

    assert_eq!(lines.next_line().await?, None);
    assert!(!watch.wait().await?.success());
    Ok(())
}

#[tokio::test]
async fn redact_needs_no_fleet() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, json!({ "text": format!("use {}", fake_key()), "n": 1 }).to_string())?;

    let output = tokio::process::Command::new(program())
        .env_clear()
        .args(["redact", "--jsonl"])
        .arg(file.path())
        .output()
        .await?;

    assert_eq!(serde_json::from_slice::<Value>(&output.stdout)?, json!({ "text": "use [REDACTED:secret]", "n": 1 }));
    Ok(())
}

#[tokio::test]
async fn chats_are_branched_forked_marked_and_filtered_by_the_command_line() -> Result<()> {
    let fleet = Fleet::shared().await?;
    let tenant = fleet.new_tenant().await?;
    let chat = async |arguments: &[&str]| {
        fleet.run(&[&["--tenant", &tenant.name, "--as", "owner", "chat"], arguments].concat()).await
    };
    let id = |records: Vec<Value>| records[0]["id"].as_str().unwrap().to_owned();
    let create = ["create", "--title", "Launch plan", "--external-id", "ticket-7", "--meta", "team=blue"];
    let source = &id(chat(&create).await?);
    assert_eq!(&id(chat(&create).await?), source);
    chat(&["say", source, "in March"]).await?;
    chat(&["say", source, "in April", "--parent", "0"]).await?;
    tenant.member("owner").append(source, [entry::answer("noted")]).await?;

    let fork = &id(chat(&["fork", source, "--at", "1", "--title", "First try"]).await?);
    chat(&["mark", fork, "--pinned", "true"]).await?;
    chat(&["rate", source, "3", "good", "--comment", "brief"]).await?;

    assert_eq!(column(&chat(&["read", fork]).await?, "text"), json!(["in March"]));
    assert_eq!(
        column(chat(&["context", source]).await?[0]["entries"].as_array().unwrap(), "text"),
        json!(["in April", "noted"])
    );
    let filters = [("--pinned", "true", fork), ("--title", "plan", source), ("--meta", "team=blue", source)];
    for (flag, value, found) in filters {
        assert_eq!(column(&chat(&["list", "--recent", flag, value]).await?, "id"), json!([found]), "{flag}");
    }
    assert_eq!(work::all(tenant.member("owner").list_ratings(source)).await?[0].comment, "brief");
    Ok(())
}
