//! Each folder in `released/` is a backup that one release made, with that release's answers to every read. All later
//! releases must restore it and give the same answers.
//!
//! `make baseline` makes this release's folder.

use std::{env, fs, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use custody_tests::*;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MethodDescriptor, ReflectMessage, Value};
use serde::{Deserialize, Serialize};

use super::{
    cases::Expect,
    scene::{Scene, path, start, url},
};

const READS: [&str; 12] = [
    "Get", "List", "Read", "Search", "Download", "Restore", "Export", "Verify", "Expand", "Fetch", "Resolve", "Recall",
];
/// Their answers depend on the day, on the signing key, on Valkey or on the API's own server.
const PASSING: [&str; 10] = [
    "GetRecallReport",
    "ListCompressionDays",
    "ListPresence",
    "GetCheckpoint",
    "GetInclusionProof",
    "GetConsistencyProof",
    "ExportEvents",
    "ListOperations",
    "SearchOperations",
    "GetTool",
];
/// Tables that a restore empties or rebuilds, or that drain with time.
const PERISHABLE: [&str; 12] = [
    "passages",
    "postings",
    "vectors",
    "outbox",
    "requests",
    "tallies",
    "previewed",
    "turn_inputs",
    "reservations",
    "saves",
    "pins",
    "schedule",
];

#[derive(Serialize, Deserialize)]
struct Answers {
    tenant: String,
    /// A table, and the rows that it had.
    tables: Vec<(String, u64)>,
    reads: Vec<Read>,
}

/// The messages are in base64.
#[derive(Serialize, Deserialize)]
struct Read {
    rpc: String,
    role: String,
    request: String,
    responses: Vec<String>,
}

#[tokio::test]
async fn every_released_backup_restores_and_reads_as_it_did() -> Result<()> {
    if env::var_os("CUSTODY_WRITE_RELEASE").is_some() {
        write(&Path::new("released").join(env!("CARGO_PKG_VERSION"))).await?;
    }
    let mut folders = Vec::from_iter(fs::read_dir("released")?.flatten().map(|entry| entry.path()));
    folders.retain(|folder| folder.is_dir());
    assert!(!folders.is_empty());
    for folder in folders {
        let answers: Answers = serde_json::from_slice(&fs::read(folder.join("answers.json"))?)?;
        let fleet = restored(&folder, &answers.tenant).await?;
        for (table, rows) in &answers.tables {
            assert!(count(&fleet, table).await? >= *rows, "{table} has lost rows");
        }
        for read in &answers.reads {
            let (method, now) = (method(&read.rpc)?, ask(&fleet, &answers.tenant, read).await?);
            assert_eq!(now.len(), read.responses.len(), "{}", read.rpc);
            for (then, now) in read.responses.iter().zip(now) {
                let then = DynamicMessage::decode(method.output(), &*BASE64_STANDARD.decode(then)?)?;
                assert_eq!(shared(&then, &now), then, "{}", read.rpc);
            }
        }
        fleet.run(&["audit", "verify", "--operator", "--tenant", &answers.tenant]).await?;
    }
    Ok(())
}

async fn restored(folder: &Path, tenant: &str) -> Result<Fleet> {
    // The backup names mocks on ports that are no longer theirs.
    let fleet = Fleet::overriding(Service::CredentialBroker, "service.egress.networks = []").await?;
    fleet.run(&["restore", folder.join("backup").to_str().unwrap(), "--yes"]).await?;
    let operator = fleet.client("operator")?.operator();
    eventually("the index is rebuilt, and the trail is signed", async || {
        let is_signed = fleet.run(&["audit", "verify", "--operator", "--tenant", tenant]).await.is_ok();
        Ok((is_signed && operator.get_index_status(tenant).await?.pending_change_count == 0).then_some(()))
    })
    .await?;
    Ok(fleet)
}

fn method(rpc: &str) -> Result<MethodDescriptor> {
    let pool = DescriptorPool::decode(custody_proto::DESCRIPTORS)?;
    let found = pool.services().flat_map(|service| Vec::from_iter(service.methods())).find(|one| path(one) == rpc);
    found.ok_or_else(|| anyhow::anyhow!("{rpc} is gone"))
}

async fn count(fleet: &Fleet, table: &str) -> Result<u64> {
    Ok(fleet.select(&format!("SELECT count(*) FROM {table}")).await?[0].parse()?)
}

async fn ask(fleet: &Fleet, tenant: &str, read: &Read) -> Result<Vec<DynamicMessage>> {
    let (method, metadata) = (method(&read.rpc)?, [("custody-tenant", tenant), ("custody-member", "admin")]);
    let (channel, request) =
        (fleet.config(&read.role).channel(&url(fleet, &method)?)?, BASE64_STANDARD.decode(&read.request)?);
    let responses = raw::call_all(channel, &read.rpc, &metadata, request).await;
    let responses = responses.map_err(|status| anyhow::anyhow!("{}: {status}", read.rpc))?;
    responses.iter().map(|bytes| Ok(DynamicMessage::decode(method.output(), &**bytes)?)).collect()
}

/// The fields of `one` that `other` has too. So a later release may add fields.
fn shared(one: &DynamicMessage, other: &DynamicMessage) -> DynamicMessage {
    fn value(one: &Value, other: &Value) -> Option<Value> {
        match (one, other) {
            _ if one == other => Some(one.clone()),
            (Value::Message(one), Value::Message(other)) => {
                (one.descriptor().package_name() != "google.protobuf").then(|| Value::Message(shared(one, other)))
            }
            (Value::List(one), Value::List(other)) if one.len() == other.len() => {
                one.iter().zip(other).map(|(one, other)| value(one, other)).collect::<Option<_>>().map(Value::List)
            }
            _ => None,
        }
    }
    let mut both = DynamicMessage::new(one.descriptor());
    for (field, own) in one.fields() {
        value(own, &other.get_field(&field)).into_iter().for_each(|value| both.set_field(&field, value));
    }
    both
}

/// It restores the backup twice, and keeps what the two fleets agree on, since a restore sets some times and tokens.
async fn write(folder: &Path) -> Result<()> {
    let (fleet, _, methods) = start().await?;
    let scene = Scene::with(&fleet, method("custody.journal.v1.MemberService/GetSelf")?, true).await?;
    super::everything::fill(&fleet).await?;
    // A restore would pause it once it had fallen due.
    scene.home.admin().pause_task(&scene.right.task_id).await?;
    scene.home.retain(|policy| policy.forbids_chat_deletion = true).await?;
    scene.home.member("leaver").get_self().await?;
    scene.home.erase(order::subject("leaver")).await?;
    fs::create_dir_all(folder)?;
    fleet.run(&["backup", folder.join("backup").to_str().unwrap()]).await?;

    let (tenant, mut reads, mut tables) = (scene.home.name.clone(), Vec::new(), Vec::new());
    let fleets = [restored(folder, &tenant).await?, restored(folder, &tenant).await?];
    for table in fleet.tenants_tables().await? {
        if !PERISHABLE.iter().any(|name| table.ends_with(&format!(".{name}"))) {
            tables.push((table.clone(), count(&fleets[0], &table).await?));
        }
    }
    assert_eq!(Vec::from_iter(tables.iter().filter(|(_, rows)| *rows == 0)), [] as [&(String, u64); 0]);
    for case in super::cases::cases(&scene.right) {
        let is_read = READS.iter().any(|verb| case.rpc.starts_with(verb)) && !PASSING.contains(&case.rpc);
        if is_read
            && ["gateway", "operator"].contains(&case.roles[0])
            && !matches!(case.wrong_member, Expect::NeedsClaim)
        {
            let rpc = path(methods.iter().find(|method| method.name() == case.rpc).unwrap());
            let mut read = Read {
                rpc,
                role: case.roles[0].into(),
                request: BASE64_STANDARD.encode(case.request),
                responses: Vec::new(),
            };
            let (one, other) = (ask(&fleets[0], &tenant, &read).await?, ask(&fleets[1], &tenant, &read).await?);
            let agreed = one.iter().zip(&other).map(|(one, other)| shared(one, other).encode_to_vec());
            read.responses = agreed.map(|bytes| BASE64_STANDARD.encode(bytes)).collect();
            reads.push(read);
        }
    }
    Ok(fs::write(folder.join("answers.json"), serde_json::to_string_pretty(&Answers { tenant, tables, reads })?)?)
}
