use std::process::Command;

use anyhow::{Context, Result};
use custody_local_fleet::{Process, Tools};

use crate::Stores;

async fn answer(stores: &Stores, identity: &str, command: &str) -> Result<String> {
    let config = stores.config(identity);
    let valkey = stores.status().into_iter().find(|status| status.process == Process::Valkey);
    let mut cli = Command::new(Tools::install().await?.bin().join("valkey-cli"));
    cli.args(["-u", &valkey.context("the status omits Valkey")?.url]);
    cli.arg("--cert").arg(config.certificate).arg("--key").arg(config.key).arg("--cacert").arg(config.ca);
    Ok(String::from_utf8(cli.args(command.split(' ')).output()?.stdout)?)
}

#[tokio::test]
async fn only_the_journal_logs_in_and_only_to_its_own_keys_and_channels() -> Result<()> {
    let stores = Stores::up().await?;
    for (identity, command, expected) in [
        ("journal", "CLIENT SETINFO LIB-NAME test", "OK"),
        ("journal", "SET custody:key 1", "OK"),
        ("journal", "PUBLISH custody:channel 1", "0"),
        ("journal", "SET other 1", "NOPERM"),
        ("journal", "PUBLISH other 1", "NOPERM"),
        ("journal", "FLUSHALL", "NOPERM"),
        ("retrieval", "GET custody:key", "NOAUTH"),
        ("gateway", "GET custody:key", "NOAUTH"),
    ] {
        let answer = answer(&stores, identity, command).await?;
        assert!(answer.starts_with(expected), "{identity}, {command}: {answer}");
    }
    Ok(())
}
