//! `custody chat import-account`.

use std::{io::Write, path::Path};

use custody_tests::*;
use serde_json::{Value, json};
use zip::{ZipWriter, write::SimpleFileOptions};

use super::shell::Shell;

/// A conversation of ChatGPT's export. Each message is its text and its parent's, and the last is the one in use.
fn conversation(title: &str, messages: &[(&str, Option<&str>)]) -> Value {
    let node = |&(text, parent): &(&str, Option<&str>)| {
        let content = json!({ "content_type": "text", "parts": [text] });
        let message = json!({ "author": { "role": "user" }, "create_time": 1_700_000_100, "content": content });
        (text.to_owned(), json!({ "parent": parent, "message": message }))
    };
    let mapping = Value::from_iter(messages.iter().map(node));
    let current = messages.last().map(|(text, _)| text);
    json!({ "id": title, "title": title, "create_time": 1_700_000_000, "current_node": current, "mapping": mapping })
}

fn zipped(files: &[(&str, String)]) -> Result<tempfile::NamedTempFile> {
    let mut zip = ZipWriter::new(tempfile::NamedTempFile::new()?);
    for (name, contents) in files {
        zip.start_file(*name, SimpleFileOptions::default())?;
        zip.write_all(contents.as_bytes())?;
    }
    Ok(zip.finish()?)
}

impl Shell {
    /// Imports an export, and returns the summary.
    async fn import_from(&self, export: &Path, options: &str) -> Result<Value> {
        let line = format!("chat import-account {} {options}", export.display());
        Ok(self.run(line.trim_end()).await?.pop().unwrap_or_default())
    }

    async fn import_account(&self, conversations: &[Value]) -> Result<Value> {
        self.import_from(zipped(&[("conversations.json", json!(conversations).to_string())])?.path(), "").await
    }

    async fn titled(&self, title: &str) -> Result<Option<String>> {
        let chats = self.run("chat list").await?;
        Ok(chats.iter().find(|chat| chat["title"] == title).and_then(|chat| Some(chat["id"].as_str()?.to_owned())))
    }

    /// Each entry's text and the sequence of its parent.
    async fn tree(&self, chat: &str) -> Result<Value> {
        let entries = self.run(&format!("chat read {chat}")).await?;
        Ok(entries.iter().map(|entry| json!([entry["text"], entry["parent_sequence"]])).collect())
    }
}

#[tokio::test]
async fn an_exports_zip_becomes_a_chat_for_each_conversation_and_a_repeat_adds_nothing() -> Result<()> {
    let shell = Shell::new().await?;
    let mut basil = conversation("Basil", &[("why", None), ("dry", Some("why")), ("wet", Some("why"))]);
    basil["mapping"]["why"]["message"]["metadata"] = json!({ "attachments": [{ "id": "file-Leaf", "name": "leaf.txt" }, { "id": "file-Lost", "name": "lost.txt" }] });
    let export = zipped(&[
        ("export/conversations-000.json", json!([basil]).to_string()),
        (
            "export/conversations-001.json",
            json!([conversation("Mint", &[("hi", None)]), conversation("New", &[])]).to_string(),
        ),
        ("export/file-Leaf-leaf.txt", "a yellow leaf".to_owned()),
        ("export/user.json", "{}".to_owned()),
    ])?;
    let counts =
        |summary: Value| json!(["created", "added", "files", "empty", "unread_files"].map(|name| &summary[name]));

    assert_eq!(counts(shell.import_from(export.path(), "--dry-run").await?), json!([0, 4, 0, 1, 1]));
    assert_eq!(shell.titled("Basil").await?, None);
    let first = shell.import_from(export.path(), "").await?;
    assert_eq!(first["dropped"]["attachments"], 1);
    assert_eq!(counts(first), json!([2, 4, 1, 1, 1]));
    assert_eq!(counts(shell.import_from(export.path(), "").await?), json!([0, 0, 0, 1, 1]));

    let owner = shell.1.admin();
    let chat = shell.titled("Basil").await?.unwrap_or_default();
    assert_eq!(shell.tree(&chat).await?, json!([["why", 0], ["dry", 1], ["wet", 1]]));
    assert!(owner.get_conversation(&chat).await?.metadata["created_at"].starts_with("2023-11-14T22:13:20"));
    let question = shell.run(&format!("chat read {chat}")).await?.remove(0);
    assert!(question["occur_time"].as_str().is_some_and(|time| time.starts_with("2023-11-14T22:15:00")));
    let artifacts = shell.run("artifact list").await?;
    assert_eq!(json!([artifacts.len(), artifacts[0]["title"]]), json!([1, "leaf.txt"]));
    assert!(question["attachments"].to_string().contains(artifacts[0]["id"].as_str().unwrap()));
    Ok(())
}

#[tokio::test]
async fn a_later_export_adds_only_what_is_new_and_brings_nothing_back() -> Result<()> {
    let shell = Shell::new().await?;
    let start = [("why", None), ("dry", Some("why")), ("quokka", Some("why"))];
    let others = ["Deleted", "Erased"].map(|title| conversation(title, &[("hi", None)]));
    shell.import_account(&[&[conversation("Basil", &start)], &others[..]].concat()).await?;
    let chat = shell.titled("Basil").await?.unwrap_or_default();
    shell.1.erase(order::entries(&chat, &[3])).await?;
    shell.1.admin().delete_conversation(&shell.titled("Deleted").await?.unwrap_or_default()).await?;
    shell.1.erase(order::conversation(&shell.titled("Erased").await?.unwrap_or_default())).await?;

    let more = [("sure", Some("quokka")), ("how", None), ("thanks", Some("dry"))];
    let later = [&[conversation("Basil", &[&start[..], &more].concat())], &others[..]].concat();
    let summary = shell.import_account(&later).await?;

    assert_eq!(json!([summary["created"], summary["added"], summary["deleted"]]), json!([0, 3, 2]));
    let expected = json!([["why", 0], ["dry", 1], [null, 1], ["how", 0], ["sure", 3], ["thanks", 2]]);
    assert_eq!(shell.tree(&chat).await?, expected);
    assert_eq!((shell.titled("Deleted").await?, shell.titled("Erased").await?), (None, None));

    let export = zipped(&[("conversations.json", json!(later).to_string())])?;
    assert_eq!(shell.import_from(export.path(), "--include-deleted").await?["created"], 2);
    assert_eq!(shell.import_account(&later).await?["added"], 0);
    Ok(())
}

#[tokio::test]
async fn a_bad_conversation_is_reported_and_the_rest_are_imported() -> Result<()> {
    let shell = Shell::new().await?;
    let mut too_large = conversation("Large", &[("big", None)]);
    too_large["mapping"]["big"]["message"]["content"]["parts"] = json!(["x".repeat(2 << 20)]);

    let conversations = [json!({ "title": "Broken", "mapping": 7 }), too_large, conversation("Mint", &[("hi", None)])];
    let complaint = shell.import_account(&conversations).await.unwrap_err().to_string();

    for part in ["conversation 1 of conversations.json", "conversation 2 of", "2 conversations were not imported"] {
        assert!(complaint.contains(part), "{complaint}");
    }
    assert_eq!(Vec::from_iter(shell.run("chat list").await?.iter().map(|chat| &chat["title"])), ["Mint"]);
    Ok(())
}

#[tokio::test]
async fn a_folder_of_sessions_becomes_a_chat_for_each_and_its_other_files_are_counted() -> Result<()> {
    let shell = Shell::new().await?;
    let folder = tempfile::tempdir()?;
    for session in ["one", "two"] {
        let message = json!({ "role": "user", "content": "hi" });
        let line = json!({ "type": "user", "sessionId": session, "uuid": "1", "message": message });
        std::fs::write(folder.path().join(format!("{session}.jsonl")), line.to_string())?;
    }
    std::fs::write(folder.path().join("index.json"), r#"{"version": 1}"#)?;

    let summary = shell.import_from(folder.path(), "").await?;

    assert_eq!(json!([summary["created"], summary["added"], summary["unread_files"]]), json!([2, 2, 1]));
    Ok(())
}
