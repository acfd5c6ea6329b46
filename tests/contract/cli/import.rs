use std::process::Output;

use custody_tests::*;
use serde_json::{Value, json};

struct Importer {
    fleet: &'static Fleet,
    tenant: Tenant,
    chat: String,
}

impl Importer {
    async fn new() -> Result<Self> {
        let fleet = Fleet::shared().await?;
        let tenant = fleet.new_tenant().await?;
        Ok(Self { fleet, chat: tenant.admin().chat(&[]).await?, tenant })
    }

    async fn attempt(&self, contents: &str) -> Result<Output> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, contents)?;
        let arguments = ["--json", "--tenant", &self.tenant.name, "chat", "import", &self.chat];
        Ok(self.fleet.command().args(arguments).arg(file.path()).output().await?)
    }

    async fn import(&self, contents: &str) -> Result<Value> {
        let output = self.attempt(contents).await?;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    async fn texts(&self) -> Result<Vec<String>> {
        self.tenant.admin().texts(&self.chat).await
    }
}

fn lines(messages: &[Value], end: &str) -> String {
    messages.iter().map(|message| format!("{message}{end}")).collect()
}

#[tokio::test]
async fn repeating_an_import_adds_nothing_however_the_file_was_saved() -> Result<()> {
    let importer = Importer::new().await?;
    let mut messages = vec![
        json!({ "role": "user", "name": "designer", "content": "ok", "created_at": "2025-03-04T09:30:00Z" }),
        json!({ "role": "assistant", "content": [{ "type": "text", "text": format!("use {}", fake_key()) }] }),
        json!({ "role": "user", "content": "ok" }),
        json!({ "role": "user", "content": "ok" }),
    ];
    let first = importer.import(&lines(&messages, "\n")).await?;
    assert_eq!((&first["added"], &first["redactions"]), (&json!(4), &json!(1)));

    for form in [
        lines(&messages, "\n"),
        format!("\u{feff}{}", lines(&messages, "\r\n\r\n")),
        serde_json::to_string_pretty(&messages)?,
        json!({ "messages": messages }).to_string(),
    ] {
        assert_eq!(importer.import(&form).await?["added"], 0);
    }
    messages.push(json!({ "role": "user", "content": "later" }));
    importer.import(&lines(&messages, "\n")).await?;

    assert_eq!(importer.texts().await?, ["ok", "use [REDACTED:secret]", "ok", "ok", "later"]);
    Ok(())
}

#[tokio::test]
async fn a_bad_line_is_named_before_anything_is_written() -> Result<()> {
    let importer = Importer::new().await?;
    let good = lines(&vec![json!({ "role": "user", "content": "fine" }); 1200], "\n");
    let too_large = json!({ "role": "user", "content": "x".repeat(2 << 20) }).to_string();
    let orphan = r#"{"role": "tool", "tool_call_id": "never-called", "content": "x"}"#;

    for bad in [r#"{"role": "user", "content": "#, r#"{"role": "wizard", "content": "x"}"#, orphan, &too_large] {
        let output = importer.attempt(&format!("{good}\n{bad}\n{good}")).await?;
        let complaint = String::from_utf8(output.stderr)?;
        assert!(!output.status.success() && complaint.contains("line 1202"), "{complaint}");
    }

    assert!(importer.texts().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn tool_messages_are_imported_and_hidden_reasoning_is_dropped_and_counted() -> Result<()> {
    let importer = Importer::new().await?;
    let openai_call =
        json!({ "id": "a", "type": "function", "function": { "name": "lookup", "arguments": "{\"q\":1}" } });
    let messages = [
        json!({ "role": "assistant", "content": null, "reasoning_content": "12345", "tool_calls": [openai_call] }),
        json!({ "role": "tool", "tool_call_id": "a", "content": "first" }),
        json!({ "role": "assistant", "content": [
            { "type": "thinking", "thinking": "1234567" },
            { "type": "tool_use", "id": "b", "name": "lookup", "input": { "q": 2 } },
        ] }),
        json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "b", "content": "second" }] }),
    ];

    let report = importer.import(&lines(&messages, "\n")).await?;

    assert_eq!(
        report["dropped"],
        json!({ "reasoning_blocks": 2, "reasoning_bytes": 12, "attachments": 0, "hidden_messages": 0, "other": 0 })
    );
    assert_eq!(importer.texts().await?, [r#"{"q":1}"#, "first", r#"{"q":2}"#, "second"]);
    Ok(())
}

#[tokio::test]
async fn an_inline_picture_is_uploaded_once_and_a_calls_token_counts_are_kept() -> Result<()> {
    let importer = Importer::new().await?;
    let picture = json!({ "type": "image_url", "image_url": { "url": "data:image/png;base64,AQID" } });
    let file = json!([
        { "role": "user", "content": [picture, { "type": "text", "text": "What is it?" }] },
        { "role": "assistant", "model": "m", "usage": { "input_tokens": 123_456, "output_tokens": 7 },
          "content": [{ "type": "tool_use", "id": "a", "name": "look", "input": {} }] },
    ]);

    for (added, files) in [(2, 1), (0, 0)] {
        let report = importer.import(&file.to_string()).await?;
        assert_eq!(json!([report["added"], report["files"]]), json!([added, files]));
    }

    let read = importer.fleet.run(&["--tenant", &importer.tenant.name, "chat", "read", &importer.chat]).await?;
    assert_eq!(json!([read[0]["text"], read[0]["attachments"].as_array().map(Vec::len)]), json!(["What is it?", 1]));
    assert_eq!(read[1]["metadata"], json!({ "model": "m", "input_tokens": "123456", "output_tokens": "7" }));
    Ok(())
}
