use std::fs;

use custody_tests::*;
use serde_json::{Value, json};

struct Shell {
    fleet: &'static Fleet,
    tenant: String,
    folder: tempfile::TempDir,
    claim: Option<String>,
}

impl Shell {
    async fn new() -> Result<Self> {
        let fleet = Fleet::shared().await?;
        Ok(Self { fleet, tenant: fleet.new_tenant().await?.name, folder: tempfile::tempdir()?, claim: None })
    }

    /// Runs the command. Returns its trimmed stdout if it succeeds, and its stderr if not.
    async fn try_run(&self, line: &str) -> Result<Result<String, String>> {
        let mut command = self.fleet.command();
        command
            .args(line.split(' '))
            .env("CUSTODY_TENANT", &self.tenant)
            .envs(self.claim.as_ref().map(|token| ("CUSTODY_CLAIM", token)));
        let output = command.current_dir(&self.folder).output().await?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
        Ok(if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) })
    }

    async fn run(&self, line: &str) -> Result<String> {
        self.try_run(line).await?.map_err(|said| anyhow::anyhow!("{line}: {said}"))
    }

    /// Runs the command with `--json`, and returns one field of each record.
    async fn each(&self, line: &str, field: &str) -> Result<Vec<Value>> {
        self.run(&format!("{line} --json"))
            .await?
            .lines()
            .map(|record| Ok(record.parse::<Value>()?[field].take()))
            .collect()
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.folder.path().join(name), text)?)
    }
}

#[tokio::test]
async fn a_person_adds_searches_grants_and_deletes_documents() -> Result<()> {
    let shell = Shell::new().await?;
    shell.write("plan.md", "# Plan\r\n\r\nThe launch is in March.")?;
    shell.write("empty.txt", "")?;
    assert!(shell.try_run("doc add plan.md missing.md").await?.unwrap_err().contains("missing.md"));
    assert!(
        shell
            .try_run("doc add empty.txt --wait --as lee")
            .await?
            .unwrap_err()
            .contains("empty.txt is not indexed: it is empty")
    );
    assert_eq!(shell.each("doc list --as lee", "failure").await?, ["no_text"]);
    shell.write("cut.rtf", r"{\rtf1 The first half")?;
    shell.run("doc add cut.rtf --wait --as sam").await?;
    assert_eq!(shell.each("doc list --as sam", "unread").await?, [serde_json::json!({ "parts": 1 })]);

    let plan = shell.run("doc add plan.md --wait").await?;

    assert_eq!(shell.each("doc list", "status").await?, ["indexed"]);
    assert_eq!(shell.each("search launch", "hits").await?[0][0]["heading"], "Plan");
    assert!(shell.run("search launch --only documents").await?.contains(&plan));
    for line in [
        "project create Launch",
        "project add Launch kim",
        &format!("doc grant {plan} --project Launch"),
        &format!("project point Launch --item {plan}"),
    ] {
        shell.run(line).await?;
    }
    for line in ["project docs Launch --as kim", "project pointers Launch --as kim"] {
        assert_eq!(shell.each(line, "title").await?, ["plan.md"]);
    }
    assert!(shell.run("search launch --project Launch --as kim").await?.contains("March"));
    shell.run(&format!("doc get {plan} --output copy.md --as kim")).await?;
    assert_eq!(fs::read(shell.folder.path().join("copy.md"))?, fs::read(shell.folder.path().join("plan.md"))?);
    shell.run("project leave Launch --as kim").await?;
    assert!(shell.try_run(&format!("doc get {plan} -o copy.md --as kim")).await?.is_err());
    shell.run(&format!("doc publish {plan}")).await?;
    assert_eq!(shell.each(&format!("doc shares {plan}"), "corpus").await?.len(), 2);
    shell.run(&format!("doc add empty.txt --replace {plan}")).await?;
    assert_eq!(shell.each(&format!("doc versions {plan} --as kim"), "version").await?, [2, 1]);
    assert_eq!(shell.each("doc list", "title").await?, ["plan.md"]);
    assert!(shell.try_run(&format!("prompt delete {plan}")).await?.is_err());
    shell.run(&format!("doc delete {plan}")).await?;
    assert_eq!(shell.run("search launch").await?, "No hits.");
    shell.run("doc add plan.md --title Schedule --wait").await?;
    assert_eq!(shell.each("search launch", "hits").await?[0][0]["heading"], "Plan");
    assert_eq!(shell.each("member name =1+1", "display_name").await?, ["=1+1"]);
    Ok(())
}

#[tokio::test]
async fn a_person_publishes_collects_and_attaches_and_a_worker_mounts() -> Result<()> {
    let mut shell = Shell::new().await?;
    shell.write("chart.svg", "<svg/>")?;
    let (chart, prompt) =
        (shell.run("artifact add chart.svg").await?, shell.run("prompt create Draw chart.svg").await?);
    let key = shell.run(&format!("artifact publish {chart}")).await?;
    let collection = shell.run("collection create All").await?;
    let chat = shell.run("chat create").await?;
    let open = format!("artifact open {key} -o - --as kim");
    assert_eq!(shell.run(&open).await?, "<svg/>");
    let link = shell.each(&format!("artifact links {chart}"), "id").await?.remove(0);
    shell.run(&format!("artifact revoke {chart} {}", link.as_str().unwrap())).await?;
    assert!(shell.try_run(&open).await?.is_err());
    for line in [
        format!("collection add {collection} {chart} {prompt}"),
        format!("collection share {collection} kim"),
        format!("prompt share {prompt} kim"),
        format!("chat say {chat} Look --attach {chart}"),
        format!("presence set {chat} --run run_1"),
        "preference set theme dark".into(),
        "compression report 900 100".into(),
    ] {
        shell.run(&line).await?;
    }
    assert_eq!(shell.each(&format!("collection items {collection} --as kim"), "title").await?, ["Draw"]);
    assert_eq!(shell.each(&format!("prompt get {prompt} --as kim"), "text").await?, ["<svg/>"]);
    assert_eq!(shell.each(&format!("presence list {chat}"), "subject").await?, ["admin"]);
    assert_eq!(
        (shell.each("preference list", "value").await?, shell.each("compression list", "count").await?),
        (vec![json!("dark")], vec![json!(1)])
    );

    let digest = shell.each(&format!("artifact get {chart}"), "digest").await?.remove(0);
    let run = shell.run(&format!("run start --chat {chat} --allow workspace --allow library,read,write")).await?;
    shell.claim = Some(shell.run(&format!("run claim {run}")).await?);
    fs::create_dir(shell.folder.path().join("sandbox"))?;
    let path = shell.run(&format!("mount sandbox {chart}:{} --chat {chat}", digest.as_str().unwrap())).await?;
    assert_eq!(fs::read_to_string(&path)?, "<svg/>");
    let made = shell.run(&format!("artifact add {path}")).await?;
    shell.run(&format!("chat say {chat} Done --attach {made}")).await?;
    Ok(())
}
