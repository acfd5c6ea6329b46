use std::process::Stdio;

use custody_tests::{api::*, *};
use serde_json::Value;
use tokio::io::AsyncWriteExt;

/// Runs the command, and returns whether it succeeded, its stdout and its stderr.
async fn custody(fleet: &Fleet, tenant: &str, line: &str, input: &str) -> Result<(bool, String, String)> {
    let mut command = fleet.command();
    command
        .args(line.split(' '))
        .args(["--tenant", tenant])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn()?;
    drop(child.stdin.take().unwrap().write_all(input.as_bytes()).await);
    let output = child.wait_with_output().await?;
    Ok((output.status.success(), String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?))
}

#[tokio::test]
async fn a_person_registers_approves_remembers_calls_and_settles() -> Result<()> {
    let fleet = Fleet::shared_with_vault().await?;
    let api = Api::start(fleet).await?;
    let tenant = fleet.new_tenant().await?.name;
    let run = async |line: &str, input: &str| custody(fleet, &tenant, line, input).await;
    let json = async |line: &str, input: &str| {
        let (succeeded, out, err) = run(&format!("{line} --json"), input).await?;
        assert!(succeeded, "{line}: {err}");
        out.lines().map(|line| Ok(line.parse()?)).collect::<Result<Vec<Value>>>()
    };
    let id = |records: Vec<Value>| records[0]["id"].as_str().unwrap().to_owned();

    let source = run(&format!("source add {}/openapi.json", api.url), "").await?.1.trim_end().to_owned();
    assert_eq!(json(&format!("source operations {source}"), "").await?.len(), 8);
    assert!(run(&format!("source approve {source} logIn"), "").await?.2.contains("password"));
    assert_eq!(json(&format!("source approve {source} --reads"), "").await?.len(), 2);
    assert_eq!(
        json(&format!("source tool createItem --review {source}"), "").await?[0]["input_schema"]["required"][0],
        "body"
    );
    json(&format!("source approve {source} createItem"), "").await?;
    assert_eq!(json("source search prices --as kim", "").await?[0]["name"], "listPrices");

    let remember = format!("credential remember --source {source} --kind basic --as kim");
    let credential = run(&remember, "\u{feff}kim\r\nopen sesame\r\n\r\n").await?.1.trim_end().to_owned();
    let (succeeded, out, _) =
        run(&format!(r#"call getItem {{"id":"7"}} --credential {credential} --as kim"#), "").await?;
    assert_eq!(
        (succeeded, out.as_str(), api.last().header("authorization")),
        (true, "done", "Basic a2ltOm9wZW4gc2VzYW1l")
    );
    assert!(run(&format!("credential replace {credential} --as kim"), "t0ken\n").await?.2.contains("kind is basic"));
    let replace = format!("credential replace {credential} --kind bearer --as kim");
    assert!(run(&replace, "one\ntwo\n").await?.2.contains("more lines"));
    assert_eq!(json(&replace, "t0ken\n").await?[0]["kind"], "bearer");
    assert_eq!(json("call listPrices --once --kind api_key", "k3y-value\n").await?[0]["reply"]["body"], "done");
    assert_eq!(api.last().target, "/api/prices?api_key=k3y-value");
    assert!(!run("call listPrices --kind api_key", "k3y-value\n").await?.0);

    api.answer(|_| StatusCode::BAD_GATEWAY);
    assert!(run("call createItem --file -", desk::NEW_ITEM).await?.2.contains("is unknown"));
    assert!(run("call createItem --file -", desk::NEW_ITEM).await?.2.contains("custody receipt settle"));
    let receipt = id(json("receipt list", "").await?);
    assert_eq!(json(&format!("receipt settle {receipt} not_done"), "").await?[0]["status"], "settled_not_done");

    assert_eq!(json(&format!("credential forget {credential} --as kim"), "").await?[0]["forgotten"], true);
    assert_eq!(json(&format!("source withdraw {source} --all"), "").await?[0]["withdrawn_count"], 3);
    json(&format!("source delete {source}"), "").await?;
    assert!(json("source list", "").await?.is_empty() && json("credential list --as kim", "").await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn up_takes_a_binding_from_its_own_environment() -> Result<()> {
    let fleet = Fleet::own().await?;
    let api = Api::cleartext("127.0.0.1").await?;
    let binding = format!("model,{}/v1,PROVIDER_KEY,header:x-api-key", api.url);
    let mut up = fleet.command();
    up.args(["up", "--no-model", "--allow", &api.url, "--binding", &binding]);
    assert!(!up.output().await?.status.success());

    assert!(up.env("PROVIDER_KEY", "provider-key").output().await?.status.success());

    assert_eq!(
        custody(&fleet, "local", "binding call model /v1/chat --body -", "{}").await?,
        (true, "done".into(), String::new())
    );
    assert_eq!(
        [api.last().header("x-api-key"), api.last().header("content-type")],
        ["provider-key", "application/json"]
    );
    assert!(custody(&fleet, "local", &format!("binding put open {} --no-secret", api.url), "").await?.0);
    assert!(custody(&fleet, "local", "binding delete model", "").await?.0);
    assert!(
        matches!(&fleet.run(&["binding", "list"]).await?[..], [only] if only["name"] == "open" && only["paths"][0] == "/")
    );
    Ok(())
}
