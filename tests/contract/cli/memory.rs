use std::fs;

use custody_tests::*;
use serde_json::{Value, json};

use super::shell::Shell;

impl Shell {
    async fn memory(&self, line: &str) -> Result<Vec<Value>> {
        self.run(&format!("memory {line} --project Launch")).await
    }

    async fn add(&self, line: &str) -> Result<String> {
        Ok(self.memory(&format!("add {line}")).await?[0]["id"].as_str().unwrap().into())
    }
}

#[tokio::test]
async fn a_person_adds_imports_finds_changes_and_cleans_up_memories() -> Result<()> {
    let shell = Shell::new().await?;
    let folder = tempfile::tempdir()?;
    assert!(shell.run("memory list").await.unwrap_err().to_string().contains("--project PROJECT, or --own"));
    let id = shell.add("My_puppy_needs_a_vet. --type lesson --tag pets --meta a=b --expires-in 30d").await?;
    let file = folder.path().join("memories.jsonl");
    let import = async |text: String| fs::write(&file, text).map(|()| format!("import {}", file.display()));
    let refusal = shell
        .memory(&import(format!("{{\"text\":\"a\"}}\n\n{}", json!({ "text": "x".repeat(20_000) }))).await?)
        .await
        .unwrap_err();
    assert!(
        refusal.to_string().contains("line 3") && refusal.to_string().contains("nothing was imported"),
        "{refusal}"
    );
    let mut many = vec![json!({ "text": "a" }); 551];
    many[550] = json!({ "text": "x".repeat(20_000) });
    let refusal = shell.run(&format!("memory {} --project Other", import(json!(many).to_string()).await?)).await;
    let refusal = refusal.unwrap_err().to_string();
    assert!(
        ["memory 551 of", "the first 500 are", ": its text "].iter().all(|part| refusal.contains(part)),
        "{refusal}"
    );
    let young =
        json!({ "text": "b", "type": "episodic", "created_at": "2020-01-02", "updated_at": chrono::Utc::now() });
    shell.memory(&import(young.to_string()).await?).await?;
    let old = json!({ "text": "Invoices are due.", "type": "episodic", "created_at": "2020-01-02" });
    let repeating = import(format!("{old}\n").repeat(250)).await?;
    assert_eq!(shell.memory(&repeating).await?, [json!({ "imported": 1, "already_saved": 249, "expired": 0 })]);
    let repeating = import(format!("{old}\n").repeat(500)).await?;
    assert_eq!(shell.memory(&format!("{repeating} --allow-duplicates")).await?[0]["imported"], 500);

    for search in ["search sick_dog --project Launch", "memory search sick_dog --project Launch --rerank"] {
        assert_eq!(shell.run(search).await?[0]["hits"][0]["memory_id"], id);
    }
    let changed = shell.memory(&format!("update {id} --importance 0.9 --expires-in never")).await?.remove(0);
    assert_eq!(
        json!(["importance", "expire_time", "tags", "version"].map(|field| &changed[field])),
        json!([0.9, null, ["pets"], 2])
    );
    assert!(shell.memory(&format!("update {id} --text a --if-version 1")).await.is_err());
    assert_eq!(shell.memory("list --tag pets --meta a=b").await?.len(), 1);
    assert_eq!(shell.memory("settings --keep lesson=400 --capture on").await?[0]["keep_days"]["lesson"], 400);
    for (flags, deleted, remaining) in [("", 0, 0), (" --apply --max-delete 1", 1, 500), (" --apply", 500, 0)] {
        let done = shell.memory(&format!("cleanup{flags}")).await?.remove(0);
        assert_eq!(json!([done["deleted"], done["remaining"]]), json!([deleted, remaining]));
    }
    assert_eq!(shell.run(&format!("memory delete {id} --project Other")).await?[0]["deleted"], false);
    assert_eq!(shell.memory(&format!("delete {id}")).await?[0]["deleted"], true);
    Ok(())
}

#[tokio::test]
async fn a_filtered_export_has_direct_neighbours_and_no_dangling_link_and_keeps_to_its_project() -> Result<()> {
    let shell = Shell::new().await?;
    let folder = tempfile::tempdir()?;
    let [a, b, c] = [shell.add("alpha --tag chosen").await?, shell.add("beta").await?, shell.add("gamma").await?];
    shell.memory(&format!("link {b} {a} --type supports")).await.and(shell.memory(&format!("link {b} {c}")).await)?;
    shell.run("memory add foreign --tag chosen --project Other").await?;
    let export = format!("export {}", folder.path().display());
    let pages =
        || fs::read_dir(folder.path())?.map(|file| fs::read_to_string(file?.path())).collect::<Result<String, _>>();

    let whole = shell.memory(&export).await?.remove(0);
    assert!(
        whole["memories"] == 3
            && whole["notice"].as_str().unwrap().contains("separate copy")
            && pages()?.contains("Related to [[gamma-")
    );

    let filtered = shell.memory(&format!("{export} --tag chosen")).await?.remove(0);
    assert_eq!(json!([filtered["memories"], filtered["pruned"]]), json!([2, 1]));
    assert!(pages()?.contains("Supported by [[beta-") && !pages()?.contains("gamma") && !pages()?.contains("foreign"));
    assert!(
        shell
            .run(&format!("memory {export} --project Other"))
            .await
            .unwrap_err()
            .to_string()
            .contains("another project")
    );
    Ok(())
}

#[tokio::test]
async fn an_export_keeps_and_names_each_edited_page_that_it_would_replace_or_prune() -> Result<()> {
    let shell = Shell::new().await?;
    let folder = tempfile::tempdir()?;
    shell.add("alpha --tag chosen").await.and(shell.add("beta").await)?;
    let export = format!("export {}", folder.path().display());
    assert_eq!(shell.memory(&export).await?[0]["kept"], json!([]));
    let mut pages = fs::read_dir(folder.path())?.map(|file| Ok(file?.path())).collect::<Result<Vec<_>>>()?;
    pages.sort();
    let [replaced, pruned, ..] = &pages[..] else { panic!("{pages:?}") };
    fs::write(replaced, "my alpha").and(fs::write(pruned, "my beta"))?;

    let mut again = shell.0.command();
    again.args(["memory", "export", "--project", "Launch", "--tag", "chosen", "--tenant", &shell.1.name]);
    let again = again.arg(folder.path()).output().await?;

    let notes = String::from_utf8(again.stderr)?;
    assert!(again.status.success(), "{notes}");
    for (page, edit) in [(replaced, "my alpha"), (pruned, "my beta")] {
        let kept = page.with_extension("edited.md");
        assert_eq!(fs::read_to_string(&kept)?, edit);
        assert!(notes.contains(&format!("was edited, so it is kept as {}", kept.file_name().unwrap().display())));
    }
    assert!(fs::read_to_string(replaced)?.contains("# alpha") && !pruned.exists());
    Ok(())
}
