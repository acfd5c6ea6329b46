mod copies;
mod fleet;
mod held;
mod ledger;
mod repeated;
mod taken;
mod tenants;

use std::{fs, path::Path};

use custody_tests::{library::Shelves, *};
use serde_json::Value;

/// Puts the word in a chat, a memory, a document and a snapshot. Returns the chat's id.
async fn leave_traces(member: &Member, word: &str) -> Result<String> {
    let chat = member.chat(&[word]).await?;
    let folder = tempfile::tempdir()?;
    member.own_memories().save(memory::note(word)).await?;
    member.document("Notes", word).await?;
    fs::write(folder.path().join("file"), word)?;
    let options = custody_client::snapshot::SaveOptions::new(custody_client::snapshot::Parent::None);
    member.workspace(&chat).save(folder.path(), options).await?;
    Ok(chat)
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

async fn back_up(fleet: &Fleet, place: &Path, more: &[&str]) -> Result<Value> {
    Ok(fleet.run(&[&["backup", text(place)], more].concat()).await?.remove(0))
}

async fn restore(fleet: &Fleet, place: &Path, more: &[&str]) -> Result<Value> {
    Ok(fleet.run(&[&["restore", text(place), "--yes"], more].concat()).await?.remove(0))
}

fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, words: &str) {
    let refusal = format!("{:#}", outcome.unwrap_err());
    assert!(refusal.contains(words), "{refusal}");
}

/// Runs pg_dump or pg_restore, as an operator would.
async fn tool(fleet: &Fleet, name: &str, arguments: &[&str], file: &Path) -> Result<()> {
    let mut tool = tokio::process::Command::new(custody_local_fleet::Tools::install().await?.bin().join(name));
    let output = tool.args(["--dbname", &fleet.database_url("postgres")]).args(arguments).arg(file).output().await?;
    anyhow::ensure!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

async fn count_of(tenant: &Tenant, action: custody_proto::audit::v1::Action, least: usize) -> Result<usize> {
    let filter = custody_proto::audit::v1::ListEventsRequest { action: action.into(), ..Default::default() };
    Ok(tenant.events(filter, least).await?.len())
}
