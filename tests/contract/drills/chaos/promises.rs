//! The checker: what the fleet holds at the end, against the history.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use custody_client::snapshot::{RestoreOptions, Which};
use custody_proto::audit::v1::{Action, Outcome};
use custody_tests::{
    memory::{Notes, State},
    *,
};
use futures::TryStreamExt;

use super::{
    forks,
    history::History,
    rig::{Rig, SECRET},
    state,
    workload::{CONTENT, files, label},
};

#[derive(Clone, Copy, Debug)]
pub enum Promise {
    WritesAreThereOnceAndInOrder,
    EveryStateWriteIsThere,
    AForkHasExactlyItsBranch,
    NoReadFollowsARevocation,
    EachChangeHasOneEvent,
    TheTreeVerifies,
    TheIndexEqualsARebuild,
    EverySnapshotRestores,
    NoOutsideWriteIsSentTwice,
    NoCanaryLeaks,
}

impl Promise {
    pub const ALL: [Self; 10] = [
        Self::WritesAreThereOnceAndInOrder,
        Self::EveryStateWriteIsThere,
        Self::AForkHasExactlyItsBranch,
        Self::NoReadFollowsARevocation,
        Self::EachChangeHasOneEvent,
        Self::TheTreeVerifies,
        Self::TheIndexEqualsARebuild,
        Self::EverySnapshotRestores,
        Self::NoOutsideWriteIsSentTwice,
        Self::NoCanaryLeaks,
    ];

    pub async fn breaches(self, rig: &Rig, history: &History) -> Result<Vec<String>> {
        match self {
            Self::WritesAreThereOnceAndInOrder => writes(rig, history).await,
            Self::EveryStateWriteIsThere => state::breaches(rig, history).await,
            Self::AForkHasExactlyItsBranch => forks::breaches(rig, history).await,
            Self::NoReadFollowsARevocation => Ok(revocations(history)),
            Self::EachChangeHasOneEvent => events(rig, history).await,
            Self::TheTreeVerifies => tree(rig, history).await,
            Self::TheIndexEqualsARebuild => index(rig).await,
            Self::EverySnapshotRestores => snapshots(rig, history).await,
            Self::NoOutsideWriteIsSentTwice => Ok(outside_writes(rig, history)),
            Self::NoCanaryLeaks => canaries(rig).await,
        }
    }
}

/// Returns the violations: each of `expected` must be in `found` once. Others may be there once if `optional` allows.
pub fn once_each(expected: Vec<String>, found: Vec<String>, optional: impl Fn(&str) -> bool) -> Vec<String> {
    let expected = BTreeSet::from_iter(expected);
    let mut counts = BTreeMap::new();
    found.into_iter().for_each(|one| *counts.entry(one).or_insert(0) += 1);
    let lost = expected.iter().filter(|one| !counts.contains_key(*one)).map(|one| format!("{one} is lost"));
    let repeated = counts.iter().filter(|(_, count)| **count > 1).map(|(one, _)| format!("{one} is repeated"));
    let strange = counts.keys().filter(|one| !expected.contains(*one) && !optional(one));
    lost.chain(repeated).chain(strange.map(|one| format!("{one} should not be there"))).collect()
}

async fn writes(rig: &Rig, history: &History) -> Result<Vec<String>> {
    let stored = rig.owner.own_memories().texts(State::Active).await?;
    let mut breaches = once_each(history.memories.borrow().clone(), stored, |_| false);
    let chats = BTreeSet::from_iter(history.appends.borrow().iter().map(|append| append.chat.clone()));
    for chat in chats {
        let entries = rig.owner.read(&chat).await?;
        let labels = Vec::from_iter(entries.iter().map(label));
        let all = history.appends.borrow();
        let appends = Vec::from_iter(all.iter().filter(|append| append.chat == chat));
        let mut acknowledged =
            Vec::from_iter(appends.iter().filter_map(|append| Some((append.acknowledged?, *append))));
        let expected = acknowledged.iter().map(|(_, append)| append.label.clone()).collect();
        breaches
            .extend(once_each(expected, labels.clone(), |label| appends.iter().any(|append| append.label == label)));
        if entry::sequences(&entries) != Vec::from_iter(1..=entries.len() as i64) {
            breaches.push(format!("{chat} has a gap"));
        }
        // None may follow an entry whose append began only after its own was acknowledged.
        acknowledged.sort_by_key(|((_, sequence), _)| *sequence);
        let mut latest_start = None;
        for ((time, sequence), append) in acknowledged {
            if labels.get(sequence as usize - 1) != Some(&append.label) || latest_start > Some(time) {
                breaches.push(format!("{} is out of order", append.label));
            }
            latest_start = latest_start.max(Some(append.began));
        }
        if history.watched.borrow().get(&chat).is_some_and(|watched| !labels.starts_with(watched)) {
            breaches.push(format!("a watch of {chat} delivered other entries"));
        }
        if history.watched.borrow().contains_key(&chat) && history.watch_is_behind(&chat) {
            breaches.push(format!("a watch of {chat} fell silent"));
        }
    }
    Ok(breaches)
}

fn revocations(history: &History) -> Vec<String> {
    let revoked = BTreeMap::from_iter(history.shared.borrow().clone());
    let reads = history.reads.borrow();
    let late = reads.iter().filter(|read| read.succeeded && revoked[&read.chat].is_some_and(|time| time < read.began));
    late.map(|read| format!("{} was read after its revocation", read.chat)).collect()
}

async fn events(rig: &Rig, history: &History) -> Result<Vec<String>> {
    let waiting = Service::ALL.map(|one| format!("SELECT id FROM {}.outbox WHERE consumer = 'audit'", one.schema()));
    let waiting = waiting.join(" UNION ALL ");
    eventually("the outboxes are empty", async || Ok(rig.fleet.select(&waiting).await?.is_empty().then_some(())))
        .await?;
    let mut events = rig.tenant.events(Default::default(), 1).await?;
    events.retain(|event| event.outcome() == Outcome::Done);

    // A receipt leaves RESERVED and NOT_SENT, and gets its event, in one transaction before its call is sent.
    let sendings =
        rig.fleet.select("SELECT id FROM credential_broker.receipts WHERE status NOT IN (1, 5)").await?.len();

    let audited = history.audited.borrow();
    let named = |action: Action, id: &str| format!("{action:?} of {id}");
    let expected = audited.iter().map(|(action, id)| named(*action, id)).collect();
    let about = events.iter().filter(|event| audited.iter().any(|(_, id)| *id == event.resource_id));
    let mut breaches =
        once_each(expected, about.map(|event| named(event.action(), &event.resource_id)).collect(), |_| false);
    let sendings = sendings.max(rig.api.seen().len());
    for (action, count) in [
        (Action::MemoryDelete, history.deleted_memories.get()),
        (Action::CallSend, sendings),
        (Action::ConversationFork, history.forks.borrow().made.len()),
    ] {
        let found = events.iter().filter(|event| event.action() == action).count();
        breaches.extend((found != count).then(|| format!("{action:?} has {found} events, and not {count}")));
    }
    Ok(breaches)
}

/// Checks that the whole trail is signed, and agrees with the checkpoint from halfway.
async fn tree(rig: &Rig, history: &History) -> Result<Vec<String>> {
    let of_tenant = format!("WHERE tenant_id = '{}'", rig.tenant.id);
    let count = rig.fleet.select(&format!("SELECT count(*) FROM audit.events {of_tenant}")).await?.remove(0);
    let signed = format!("SELECT size FROM audit.trees {of_tenant} AND checkpoint_size >= {count}");
    eventually("a checkpoint covers every event", async || Ok(rig.fleet.select(&signed).await?.pop())).await?;
    let pinned = rig.fleet.dir().join("pinned-checkpoint");
    fs::write(&pinned, &*history.checkpoint.borrow())?;
    let verify =
        ["audit", "verify", "--operator", "--tenant", &rig.tenant.name, "--checkpoint", pinned.to_str().unwrap()];
    Ok(Vec::from_iter(rig.fleet.run(&verify).await.err().map(|error| format!("the tree does not verify: {error}"))))
}

/// Compares the index with a rebuild of it. A rebuild renumbers memories, so passages are matched by scope and text.
async fn index(rig: &Rig) -> Result<Vec<String>> {
    let current = async || {
        // A long drill leaves more to embed than one wait allows for, so it waits for as long as the work moves.
        let mut before = None;
        while let Err(error) = rig.tenant.indexed().await {
            let now = Some(rig.tenant.operator.get_index_status(&rig.tenant.name).await?);
            anyhow::ensure!(now != before, "{error}: {now:?}");
            before = now;
        }
        describe_index(rig).await
    };
    let kept = current().await?;
    let orphans = Vec::from_iter(kept.iter().filter(|line| line.ends_with("has no passage")).cloned());
    rig.tenant.operator.rebuild_index(&rig.tenant.name).await?;
    Ok([orphans, once_each(current().await?, kept, |_| false)].concat())
}

/// Returns a line for each passage, with all that the segments hold of it, and one for each scope.
async fn describe_index(rig: &Rig) -> Result<Vec<String>> {
    let mut packed = rig.fleet.packed("true").await?;
    let mut lines =
        rig.fleet.select("SELECT (id, passage_count) FROM retrieval.scopes WHERE passage_count > 0").await?;
    let passages = "SELECT json_build_array(scope_id, sequence, part, (encode(text, 'escape'), entry_id)::text) FROM retrieval.passages";
    for row in rig.fleet.select(passages).await? {
        let (scope, sequence, part, text): (String, i64, i32, String) = serde_json::from_str(&row)?;
        let Packed { words, vector } = packed.remove(&(scope.clone(), sequence, part)).unwrap_or_default();
        let held = (words.map(|one| (one.terms, one.said)), vector.map(|(model, one)| (model, one.vector, one.words)));
        lines.push(format!("{scope} {text} {}", blake3::hash(format!("{held:?}").as_bytes())));
    }
    lines.extend(packed.into_keys().map(|key| format!("{key:?} has no passage")));
    Ok(lines)
}

async fn snapshots(rig: &Rig, history: &History) -> Result<Vec<String>> {
    let workspace = rig.owner.workspace(&history.workspace.borrow());
    let published: Vec<_> = workspace.list_snapshots().map_ok(|snapshot| snapshot.id).try_collect().await?;
    let rounds = BTreeMap::from_iter(history.snapshots.borrow().clone());
    let mut breaches = once_each(rounds.keys().cloned().collect(), published.clone(), |_| true);
    for id in published {
        let restore = async {
            let folder = tempfile::tempdir()?;
            workspace.restore(Which::Id(id.clone()), folder.path(), RestoreOptions::default()).await?;
            let read = |name| fs::read(folder.path().join(name)).unwrap_or_default();
            let round = rounds.get(&id).copied().unwrap_or(String::from_utf8(read("round"))?.parse()?);
            anyhow::ensure!(files(round).into_iter().all(|(name, bytes)| read(name) == bytes), "its files differ");
            Ok(())
        };
        breaches.extend(restore.await.err().map(|error| format!("{id} does not restore: {error}")));
    }
    Ok(breaches)
}

fn outside_writes(rig: &Rig, history: &History) -> Vec<String> {
    let name = |seen: &api::Seen| Some(seen.body.parse::<serde_json::Value>().ok()?["name"].as_str()?.to_owned());
    once_each(history.sent.borrow().clone(), rig.api.seen().iter().filter_map(name).collect(), |_| true)
}

/// Looks for canaries in the fleet's folder, which has PostgreSQL's files and its WAL, the bucket, and every process's
/// log.
async fn canaries(rig: &Rig) -> Result<Vec<String>> {
    rig.fleet.sql("CHECKPOINT").await?;
    let logs = rig.fleet.log_path(JOURNAL).with_file_name("");
    let holders =
        [tree::holders(rig.fleet.dir(), &[SECRET.into(), fake_key()]), tree::holders(&logs, &[CONTENT.into()])];
    Ok(holders.concat().into_iter().map(|path| format!("{path} holds a canary")).collect())
}
