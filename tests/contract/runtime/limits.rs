//! Each limit that a setting gives, at its value and one over.

use std::{collections::BTreeMap, fs, time::Duration};

use custody_client::snapshot;
use custody_tests::{
    desk::{Desk, bearer},
    entry::*,
    library::Shelves,
    memory::note,
    run::{Kind, Room},
    *,
};
use futures::TryStreamExt;
use prost::Message;

/// The limits that the test lowers, since they are slow to reach. The others have the value that the docs give.
const LOWERED: [(&str, usize); 20] = [
    ("fork_entries", 5),
    ("forks", 3),
    ("cache_items", 3),
    ("cache_bytes", 5000),
    ("member_tasks", 3),
    ("member_preferences", 3),
    ("item_bytes", 200_000),
    ("mount_files", 3),
    ("mount_bytes", 50_000),
    ("run_steps", 30),
    ("quota.snapshot_files", 5),
    ("quota.snapshot_bytes", 100_000),
    ("quota.tenant_sources", 2),
    ("quota.tenant_approvals", 30),
    ("quota.tenant_bindings", 2),
    ("quota.tenant_applications", 2),
    ("quota.member_credentials", 2),
    ("quota.member_waiting_secrets", 2),
    ("reply_bytes", 100_000),
    ("documents.text_bytes", 100_000),
];

/// The limits that count load, time, or bytes that the service packs, so that a caller cannot hit their exact values.
const INEXACT: [&str; 9] = [
    "in_flight",
    "in_flight_bytes",
    "watches",
    "tenant_rate",
    "default_deadline",
    "request_id_lifetime",
    "quota.workspace_bytes",
    "quota.tenant_bytes",
    "unread_bytes",
];

/// The rows of the table of limits, and the quotas. A time is in seconds.
fn documented() -> Result<BTreeMap<String, usize>> {
    let page = fs::read_to_string("../docs/settings.md")?;
    let mut limits = BTreeMap::new();
    let table = page.split("\n## ").find(|section| section.starts_with("Limits")).unwrap();
    for row in table
        .lines()
        .chain(page.lines().filter(|line| line.starts_with("| `quota.")))
        .filter(|line| line.starts_with("| `"))
    {
        let cells = Vec::from_iter(row.split('|').map(|cell| cell.replace('`', "")));
        for (name, value) in cells[1].split(',').zip(cells[2].split(',')) {
            let value = value.split_whitespace().next().unwrap();
            let seconds = || humantime::parse_duration(value).unwrap_or_default().as_secs() as usize;
            limits.insert(name.trim().to_owned(), value.parse().unwrap_or_else(|_| seconds()));
        }
    }
    Ok(limits)
}

#[tokio::test]
async fn each_limit_takes_its_value_and_refuses_one_more() -> Result<()> {
    let fleet = Fleet::with(|options| {
        options.vault = true;
        for (name, value) in LOWERED {
            let own = |service| vec![(service, format!("service.{name} = {value}").parse().unwrap())];
            match name {
                "documents.text_bytes" => options.overrides.extend(own(Service::Retrieval)),
                _ if name.starts_with("quota.snapshot") => options.overrides.extend(own(Service::SandboxSnapshot)),
                _ if name.starts_with("quota.") || name == "reply_bytes" => {
                    options.overrides.extend(own(Service::CredentialBroker))
                }
                _ => override_all(options, &format!("limits.{name} = {value}")),
            }
        }
    });
    let fleet = fleet.await?;
    let mut limits = documented()?;
    limits.extend(LOWERED.map(|(name, value)| (name.to_owned(), value)));
    limits.extend(
        [("subject", 255), ("tenant", 63), ("request_id", 128), ("call_id", 128), ("import_key", 128)]
            .map(|(name, value)| (name.to_owned(), value)),
    );
    limits.retain(|name, _| !INEXACT.contains(&name.as_str()));

    let mut faults = Vec::new();
    for (name, value) in limits {
        faults.extend(reach(&fleet, &name, value).await.err().map(|error| format!("{name} at {value}: {error:#}")));
        match reach(&fleet, &name, value + 1).await {
            Err(error)
                if format!("{error:#}").contains(if name == "tenant" { "name must be 1 to 63" } else { &name }) => {}
            outcome => faults.push(format!("{name} over {value}: {outcome:?}")),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

/// Builds a message with just enough text to be `bytes` long when it is encoded.
pub fn sized<M: Message>(bytes: usize, make: impl Fn(String) -> M) -> M {
    let mut sizes = (bytes - 100..bytes).rev().map(|size| make("x".repeat(size)));
    sizes.find(|message| message.encoded_len() == bytes).expect("a size that fits")
}

/// In a new tenant, uses `size` of the limit. The error names the limit, also where the excess is left out and not refused.
async fn reach(fleet: &Fleet, name: &str, size: usize) -> Result<()> {
    let room = Room::new(fleet).await?;
    let Room { tenant, owner, chat, .. } = &room;
    let text = "x".repeat(size.min(10 << 20));
    let got = |count: usize| if count == size { Ok(()) } else { Err(anyhow::anyhow!("{name} gave {count}")) };
    let project = async || anyhow::Ok(owner.work_on(&owner.create_project("Launch").await?.id).in_conversation(chat));
    let lifetime = Duration::from_secs(size as u64);
    match name {
        "subject" => _ = owner.share_conversation(chat, &text, Role::Viewer).await?,
        "tenant" => _ = fleet.tenant_named(&text).await?,
        "request_id" => {
            _ = owner
                .append_entries(pb::AppendEntriesRequest { request_id: text, ..append(chat, [message("a")]) })
                .await?
        }
        "call_id" => _ = owner.append(chat, [call(&text, "{}")]).await?,
        "import_key" => _ = owner.append(chat, [pb::Entry { import_key: text, ..message("a") }]).await?,
        "request_bytes" => {
            let full = vec![message(&"x".repeat(1 << 20)); 7];
            let request = sized(size - append(chat, full.clone()).encoded_len(), |text| append("", [message(&text)]));
            owner.entries().append_entries(append(chat, [full, request.entries].concat())).await?;
        }
        "request_items" => {
            let citations = vec![pb::Citation::default(); size - 2];
            let cited = pb::Message { role: pb::MessageRole::Assistant.into(), citations, ..Default::default() };
            let outcome = owner.append(chat, [of(pb::entry::Content::Message(cited))]).await;
            // So many citations are refused too, but only once they are decoded.
            outcome
                .err()
                .filter(|error| error.metadata("limit") == Some("limits.request_items"))
                .map_or(Ok(()), Err)?;
        }
        "entry_bytes" => _ = owner.append(chat, [sized(size, |text| message(&text))]).await?,
        "thinking_bytes" => {
            let answer = Some(pb::Answer { visible_thinking: text, ..Default::default() });
            let answer = pb::Message { role: pb::MessageRole::Assistant.into(), answer, ..Default::default() };
            owner.append(chat, [of(pb::entry::Content::Message(answer))]).await?;
        }
        "batch_entries" => _ = owner.append(chat, vec![message(""); size]).await?,
        "fork_entries" => {
            let chat = owner.chat(&vec!["a"; size]).await?;
            got(owner.fork_conversation(super::pocket::fork(&chat)).await?.head as usize)?;
        }
        "forks" => {
            let mut chat = owner.chat(&["a"]).await?;
            for _ in 0..size {
                chat = owner.fork_conversation(super::pocket::fork(&chat)).await?.id;
            }
        }
        "answer_bytes" => owner.stream_answer(chat, "", futures::stream::iter([text[1..].into(), "x".into()])).await?,
        "json_depth" => _ = owner.append(chat, [call("c", &("[".repeat(size) + &"]".repeat(size)))]).await?,
        "name_bytes" => _ = owner.rename_conversation(chat, &text).await?,
        "page_items" => {
            owner.append(chat, vec![message(""); size - 1]).await?;
            let page =
                pb::ListEntriesRequest { conversation_id: chat.clone(), page_size: size as i32, ..Default::default() };
            got(owner.entries().list_entries(page).await?.get_ref().entries.len())?;
        }
        "page_bytes" => {
            // Each entry counts as 200 bytes more than its body.
            let bodies = [1 << 20, size - (1 << 20) - 400];
            let chat = owner.chat(&[]).await?;
            owner.append(&chat, bodies.map(|bytes| sized(bytes, |text| message(&text)))).await?;
            let page = pb::ListEntriesRequest { conversation_id: chat, ..Default::default() };
            got(size * (owner.entries().list_entries(page).await?.get_ref().entries.len() - 1))?;
        }
        "memory_text_bytes" => _ = owner.own_memories().save(note(&text)).await?,
        "event_bytes" => _ = project().await?.log(vec![work::event(work::Kind::Decision, &text)]).await?,
        "cache_items" | "cache_bytes" => {
            let work = project().await?;
            let sizes = if name == "cache_items" { vec![1; size] } else { vec![1000, size - 1000] };
            for (at, bytes) in sizes.into_iter().enumerate() {
                work.cache(work::file(&at.to_string(), &"x".repeat(bytes))).await?;
            }
            got(size * work.fetch(work::by_path("0")).await?.len())?;
        }
        "query_bytes" => _ = owner.find(&text).await?,
        "search_hits" => {
            _ = owner.search(memory::rpb::SearchRequest { limit: size as i32, ..library::query("a") }).await?
        }
        "instruction_bytes" => _ = owner.create_task(pb::Task { instructions: text, ..run::task(chat) }).await?,
        "notification_bytes" => {
            let request = pb::CompleteRunRequest { notification_text: text, ..Default::default() };
            room.run_task(run::task(chat)).await?.complete(request).await?;
        }
        "grant_resources" => {
            let more = (1..size).map(|_| run::allow(Kind::ModelBinding, &run::new_id(), &[run::Invoke]));
            owner.start_turn(run::turn(chat, &Vec::from_iter(more))).await?;
        }
        "run_steps" => _ = room.turn(&[]).await?.record_steps(vec![run::step([]); size]).await?,
        "member_tasks" => each(size, async |_| owner.create_task(run::task(chat)).await).await?,
        "item_bytes" => _ = owner.artifact("a", text).await?,
        "mount_files" | "mount_bytes" => {
            let mut files = Vec::new();
            let folder = tempfile::tempdir()?;
            for (at, bytes) in
                if name == "mount_files" { vec![1; size] } else { vec![1, size - 1] }.into_iter().enumerate()
            {
                files.push(owner.artifact(&at.to_string(), "x".repeat(bytes)).await?);
                owner.attach(chat, &files[at]).await?;
            }
            let mut allowances =
                Vec::from_iter(files.iter().map(|file| run::allow(Kind::Artifact, &file.id, &[run::Read])));
            allowances.push(run::allow(Kind::Workspace, chat, &[run::Read, run::Write]));
            let workspace = room.turn(&allowances).await?.member().workspace(chat);
            workspace.mount(folder.path(), files.iter().map(library::choice).collect()).await?;
        }
        "member_preferences" => {
            each(size, async |at| owner.set_preference(&format!("key{at}"), Some("a")).await).await?
        }
        "preference_bytes" => owner.set_preference("key", Some(&text)).await?,
        "usage_days" => {
            let viewer =
                pb::UpdateMemberRequest { subject: "admin".into(), usage_viewer: Some(true), ..Default::default() };
            tenant.admin().update_member(viewer).await?;
            let [first_day, last_day] = [size as u64 - 1, 0]
                .map(|back| (chrono::Utc::now().date_naive() - chrono::Days::new(back)).to_string());
            tenant.admin().list_usage(&first_day, &last_day).try_next().await?;
        }
        "lease" => _ = owner.claim_run(&owner.start_turn(run::turn(chat, &[])).await?.id, lifetime).await?,
        "run_lifetime" => {
            let grant = Some(pb::Grant { lifetime: Some(lifetime.try_into()?), ..run::grant(chat, &[]).unwrap() });
            owner.start_turn(pb::StartTurnRequest { grant, ..run::turn(chat, &[]) }).await?;
        }
        "documents.text_bytes" => {
            let state = library::version(
                &owner.document("a.html", format!("<p>{}", "&nvlt;".repeat(size / 4) + &"x".repeat(size % 4))).await?,
            )
            .index_state();
            got(size * usize::from(state == pb::IndexState::Indexed))?;
        }
        "quota.snapshot_files" | "quota.snapshot_bytes" => {
            let folder = tempfile::tempdir()?;
            let sizes = if name == "quota.snapshot_files" { vec![1; size] } else { vec![size] };
            sizes
                .into_iter()
                .enumerate()
                .try_for_each(|(at, bytes)| fs::write(folder.path().join(at.to_string()), "x".repeat(bytes)))?;
            owner.workspace(chat).save(folder.path(), snapshot::SaveOptions::new(snapshot::Parent::None)).await?;
        }
        _ => reach_in_the_broker(fleet, name, size).await?,
    }
    Ok(())
}

async fn reach_in_the_broker(fleet: &Fleet, name: &str, size: usize) -> Result<()> {
    let desk = Desk::new(fleet).await?;
    let Desk { tenant, api, .. } = &desk;
    match name {
        "quota.tenant_sources" => {
            let source =
                |at| desk::bpb::Source { document_url: format!("{}/openapi.json?{at}", api.url), ..api.source() };
            each(size - 1, async |at| tenant.admin().register_source(source(at)).await).await
        }
        "quota.tenant_approvals" => {
            let other = api::Api::start(fleet).await?;
            let mut document = api::document();
            let path = |at| (format!("/{at}"), serde_json::json!({ "get": { "operationId": format!("get{at}") } }));
            document["paths"] = serde_json::Map::from_iter((desk.operations.len()..size).map(path)).into();
            other.publish(document);
            desk::approve_all(tenant, other.source()).await.map(drop)
        }
        "quota.tenant_bindings" => {
            each(size, async |at| {
                tenant.operator.put_binding(&tenant.name, api.binding(&format!("model{at}")), None).await
            })
            .await
        }
        "quota.tenant_applications" => {
            let issuer = api::issuer::Issuer::start(fleet).await?;
            each(size, async |_| issuer.register(&tenant.admin(), &api.url).await).await
        }
        "quota.member_credentials" => each(size, async |_| desk.remember(bearer("a token")).await).await,
        "quota.member_waiting_secrets" => each(size, async |_| desk.enter("getItem", bearer("a token")).await).await,
        "reply_bytes" => {
            api.answer(move |_| "x".repeat(size));
            Ok(desk.call("getItem", desk::ITEM).await.map(drop)?)
        }
        _ => panic!("the docs have a limit, {name}, that is not tried"),
    }
}

pub async fn each<T>(count: usize, call: impl AsyncFn(usize) -> custody_client::Result<T>) -> Result<()> {
    for at in 0..count {
        call(at).await?;
    }
    Ok(())
}
