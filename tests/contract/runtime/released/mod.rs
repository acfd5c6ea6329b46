//! Each folder in `released/` has a backup that one release made, with that release's answers to every read, and its
//! ledger, trail and Vault entries. All later releases must restore it and give the same answers.
//!
//! `make baseline` makes this release's folder.

mod compare;
mod make;
mod variety;
mod vault;

use std::{collections::BTreeSet, env, fs, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use custody_tests::*;
use prost_reflect::{DescriptorPool, DynamicMessage, MethodDescriptor};
use serde::{Deserialize, Serialize};

use super::scene::{path, url};

/// A member who is in the backup, and whose erasure is only in the ledger.
const ERASED_LATER: &str = "late leaver";

#[derive(Serialize, Deserialize)]
struct Answers {
    tenant: String,
    /// A table, and the rows that it had.
    tables: Vec<(String, u64)>,
    /// The key that verifies the trail's export.
    verifier_key: String,
    reads: Vec<Read>,
}

/// One recorded read. Its messages are in base64.
#[derive(Serialize, Deserialize)]
struct Read {
    rpc: String,
    role: String,
    request: String,
    responses: Vec<String>,
    /// The fields in which two restores differed, since a restore sets some times and tokens.
    unsettled: BTreeSet<String>,
}

#[tokio::test]
async fn every_released_backup_restores_and_reads_as_it_did() -> Result<()> {
    if env::var_os("CUSTODY_WRITE_RELEASE").is_some() {
        make::write(&Path::new("released").join(env!("CARGO_PKG_VERSION"))).await?;
    }
    let mut folders = Vec::from_iter(fs::read_dir("released")?.flatten().map(|entry| entry.path()));
    folders.retain(|folder| folder.is_dir());
    assert!(!folders.is_empty());
    for folder in folders {
        let answers: Answers = serde_json::from_slice(&fs::read(folder.join("answers.json"))?)?;
        let fleet = restored(&folder, &answers.tenant).await?;
        let api = api(&folder)?;
        for (table, rows) in &answers.tables {
            assert!(count_kept(&fleet, table).await? >= *rows, "{table} has lost rows");
        }
        assert_eq!(count(&fleet, &format!("journal.members WHERE subject = '{ERASED_LATER}'")).await?, 0);
        check_origins(&fleet).await?;
        for read in &answers.reads {
            let method = method(&api, &read.rpc)?;
            let now = ask(&fleet, &api, &answers.tenant, read).await?;
            let decode = |text| Ok(DynamicMessage::decode(method.output(), &*BASE64_STANDARD.decode(text)?)?);
            let then = read.responses.iter().map(decode).collect::<Result<Vec<_>>>()?;
            let mut changed = &compare::differences(&then, &now) - &read.unsettled;
            // A score means something only within one answer. The hits, and their order, must still be the same.
            changed.remove(".hits.score");
            assert!(changed.is_empty(), "{} differs in {changed:?}", read.rpc);
        }
        let [export, checkpoint] = ["trail.jsonl", "checkpoint"].map(|name| folder.join(name).display().to_string());
        fleet.run(&["audit", "verify", &export, "--checkpoint", &checkpoint, "--key", &answers.verifier_key]).await?;
        vault::check(&fleet, &answers.tenant).await?;
    }
    Ok(())
}

/// Checks that every derived row has origins, since one without them would be withheld.
async fn check_origins(fleet: &Fleet) -> Result<()> {
    let tables = fleet.select("SELECT tgrelid::regclass FROM pg_trigger WHERE tgname = 'forget_origins'").await?;
    assert!(tables.len() >= 5, "{tables:?}");
    for table in tables.iter().filter(|table| *table != "journal.entries") {
        let schema = table.split('.').next().unwrap_or_default();
        let rows = format!("{table} t WHERE NOT EXISTS (SELECT FROM {schema}.origins WHERE derived_id = t.id)");
        assert_eq!(count(fleet, &rows).await?, 0, "{table}");
    }
    Ok(())
}

async fn restored(folder: &Path, tenant: &str) -> Result<Fleet> {
    // The backup names mocks on ports that are no longer theirs.
    let closed = vec![(Service::CredentialBroker, "service.egress.networks = []".parse()?)];
    let fleet = Fleet::with(|options| (options.overrides, options.vault) = (closed, true)).await?;
    vault::put_back(&fleet, folder).await?;
    copy_ledger(folder, &fleet.dir().join("ledger"))?;
    fleet.run(&["restore", folder.join("backup").to_str().unwrap(), "--yes"]).await?;
    let operator = fleet.client("operator")?.operator();
    eventually("the index is rebuilt, and the trail is signed", async || {
        let is_signed = fleet.run(&["audit", "verify", "--operator", "--tenant", tenant]).await.is_ok();
        let is_at_rest = count(&fleet, "journal.outbox WHERE consumer IN ('orders', 'restored')").await? == 0
            && count(&fleet, "retrieval.outbox WHERE consumer = 'origins'").await? == 0;
        Ok((is_signed && is_at_rest && operator.get_index_status(tenant).await?.pending_change_count == 0)
            .then_some(()))
    })
    .await?;
    Ok(fleet)
}

fn copy_ledger(from: &Path, to: &Path) -> Result<()> {
    let [from, to] = [from, to].map(|store| store.join("ledger/erasures"));
    fs::create_dir_all(&to)?;
    for entry in fs::read_dir(from)?.flatten() {
        fs::copy(entry.path(), to.join(entry.file_name()))?;
    }
    Ok(())
}

/// Loads a release's descriptors. Responses are read as that release defined them, so a later one may add fields.
fn api(folder: &Path) -> Result<DescriptorPool> {
    Ok(DescriptorPool::decode(&*fs::read(folder.join("api.binpb"))?)?)
}

fn method(api: &DescriptorPool, rpc: &str) -> Result<MethodDescriptor> {
    let found = api.services().flat_map(|service| Vec::from_iter(service.methods())).find(|one| path(one) == rpc);
    found.ok_or_else(|| anyhow::anyhow!("there is no {rpc}"))
}

async fn count(fleet: &Fleet, rows: &str) -> Result<u64> {
    Ok(fleet.select(&format!("SELECT count(*) FROM {rows}")).await?[0].parse()?)
}

async fn count_kept(fleet: &Fleet, table: &str) -> Result<u64> {
    let replayed = "order_id IN (SELECT id FROM journal.orders WHERE replayed_held IS NOT NULL)";
    let rows = match table {
        // What the restore's own orders counted falls as the backup's request ids and reservations expire.
        "journal.order_counts" => format!("{table} WHERE NOT {replayed}"),
        // Release 0.1.0 rebuilt the index while it erased, so it counted an empty scope for each chat that it erased again.
        "retrieval.scopes" => format!(
            "(SELECT id FROM {table} UNION SELECT id FROM journal.erased WHERE subject = 'conversations' AND {replayed}) scopes"
        ),
        _ => table.to_owned(),
    };
    count(fleet, &rows).await
}

async fn ask(fleet: &Fleet, api: &DescriptorPool, tenant: &str, read: &Read) -> Result<Vec<DynamicMessage>> {
    let method = method(api, &read.rpc)?;
    let metadata = [("custody-tenant", tenant), ("custody-member", "admin")];
    let channel = fleet.config(&read.role).channel(&url(fleet, &method)?)?;
    let request = BASE64_STANDARD.decode(&read.request)?;
    let responses = raw::call_all(channel, &read.rpc, &metadata, vec![request]).await;
    let responses = responses.map_err(|status| anyhow::anyhow!("{}: {status}", read.rpc))?;
    responses.iter().map(|bytes| Ok(DynamicMessage::decode(method.output(), &**bytes)?)).collect()
}
