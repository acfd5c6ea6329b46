//! Makes a release's folder, which already has its `api.binpb`.

use std::{collections::HashMap, fs, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use custody_proto::retrieval::v1::GetIndexStatusRequest;
use custody_tests::*;
use prost::Message;

use super::{Answers, ERASED_LATER, Read, api, ask, compare, copy_ledger, count, count_kept, restored, variety, vault};
use crate::runtime::{
    cases::{Expect, cases},
    everything,
    scene::{Scene, path, start},
};

/// Reads that a release's answers leave out, because they compute a result from what the other reads return.
const COMPUTED: [&str; 4] = ["CompareSnapshots", "FindDuplicateMemories", "FollowReference", "PreviewJournalRedaction"];
/// Reads whose answers depend on the day, on the signing key, on Valkey or on the API's own server.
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
    "segments",
    "replicas",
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

pub async fn write(folder: &Path) -> Result<()> {
    let (fleet, _, methods) = start().await?;
    let named = |rpc: &str| methods.iter().find(|method| method.name() == rpc).expect("an RPC");
    let scene = Scene::with(&fleet, named("GetSelf").clone(), true).await?;
    let home = &scene.home;
    let other = everything::fill(&fleet).await?.tenant.name;
    // A restore would pause it once it had fallen due.
    home.admin().pause_task(&scene.right.task_id).await?;
    let mut asked = variety::fill(home).await?;
    asked.push(variety::read("GetIndexStatus", "operator", GetIndexStatusRequest { tenant: other }));
    for case in cases(&scene.right) {
        let is_read = protos::is_marked(&named(case.rpc).options(), "is_read");
        if is_read
            && !PASSING.contains(&case.rpc)
            && !COMPUTED.contains(&case.rpc)
            && ["gateway", "operator"].contains(&case.roles[0])
            && !matches!(case.wrong_member, Expect::NeedsClaim)
        {
            asked.push((case.rpc, case.roles[0], case.request));
        }
    }
    vault::fill(&fleet, home).await?;
    home.member(ERASED_LATER).chat(&["a word before leaving"]).await?;
    // A restored trail grows with each wait for it, so it is counted here.
    let mut backed_up = HashMap::new();
    for table in fleet.tenants_tables().await?.into_iter().filter(|table| table.starts_with("audit.")) {
        backed_up.insert(table.clone(), count(&fleet, &table).await?);
    }
    fleet.run(&["backup", folder.join("backup").to_str().unwrap()]).await?;
    vault::keep(&fleet, home, folder).await?;
    home.erase(order::subject(ERASED_LATER)).await?;
    let verifier_key = keep_ledger_and_trail(&fleet, home, folder).await?;

    let tenant = home.name.clone();
    let api = api(folder)?;
    let mut reads = Vec::new();
    let mut tables = Vec::new();
    let fleets = [restored(folder, &tenant).await?, restored(folder, &tenant).await?];
    for table in fleet.tenants_tables().await? {
        if !PERISHABLE.iter().any(|name| table.ends_with(&format!(".{name}"))) {
            let rows = backed_up.get(&table).copied().unwrap_or(count_kept(&fleets[0], &table).await?);
            tables.push((table, rows));
        }
    }
    assert_eq!(Vec::from_iter(tables.iter().filter(|(_, rows)| *rows == 0)), [] as [&(String, u64); 0]);
    for (rpc, role, request) in asked {
        let rpc = path(named(rpc));
        let role = role.into();
        let request = BASE64_STANDARD.encode(request);
        let mut read = Read { rpc, role, request, responses: Vec::new(), unsettled: Default::default() };
        let one = ask(&fleets[0], &api, &tenant, &read).await?;
        let other = ask(&fleets[1], &api, &tenant, &read).await?;
        read.responses = one.iter().map(|response| BASE64_STANDARD.encode(response.encode_to_vec())).collect();
        read.unsettled = compare::differences(&one, &other);
        reads.push(read);
    }
    let answers = Answers { tenant, tables, verifier_key, reads };
    Ok(fs::write(folder.join("answers.json"), serde_json::to_string_pretty(&answers)?)?)
}

/// Saves the ledger and the trail's export, which no backup has. Returns the key that signed the trail.
async fn keep_ledger_and_trail(fleet: &Fleet, tenant: &Tenant, folder: &Path) -> Result<String> {
    copy_ledger(&fleet.dir().join("ledger"), folder)?;
    let mut signed = tenant.governance().get_checkpoint().await?;
    let lines = fleet.run(&["audit", "export", "--operator", "--tenant", &tenant.name]).await?;
    fs::write(folder.join("trail.jsonl"), String::from_iter(lines.iter().map(|line| format!("{line}\n"))))?;
    fs::write(folder.join("checkpoint"), signed.checkpoint)?;
    Ok(signed.verifier_keys.remove(0))
}
