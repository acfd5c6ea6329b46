//! Each RPC gets variants of a request that would succeed. `CUSTODY_VARIANTS` and `CUSTODY_SEED` choose which.

use std::time::Duration;

use custody_proto::sandbox_snapshot::v1::{
    SaveRequest,
    save_request::{Finish, Offer, Step, Upload},
};
use custody_tests::*;
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use prost_reflect::{DynamicMessage, MethodDescriptor, Value};
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use tonic::{Code, transport::Channel};

use super::{
    cases::{Ask, Expect},
    pocket,
    scene::{Scene, path, start},
};

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
/// Prefixes of the RPCs whose success leaves nothing for the next call to act on, so that it needs a new scene.
const USE_UP: [&str; 15] = [
    "Approve",
    "Cancel",
    "Claim",
    "Complete",
    "Copy",
    "Delete",
    "Forget",
    "Invoke",
    "Leave",
    "Merge",
    "Release",
    "Settle",
    "StartTurn",
    "Supersede",
    "UpdateMemory",
];

#[tokio::test]
async fn no_malformed_or_boundary_request_panics_hangs_or_gets_internal() -> Result<()> {
    let seed = knob("CUSTODY_SEED", 1)?;
    let most = knob("CUSTODY_VARIANTS", 12)?;
    let (fleet, other, methods) = start().await?;
    let pool = methods[0].parent_pool().clone();

    let trials = stream::iter(methods).map(|method| trial(&fleet, method, seed, most as usize));
    let mut tallies: Vec<_> = trials.buffer_unordered(2).try_collect().await?;
    let common = pool.services().filter(|service| service.package_name() == "custody.common.v1");
    for method in common.flat_map(|service| Vec::from_iter(service.methods())) {
        tallies.push(trial_of_common(&fleet, method, &other.name).await?);
    }

    let (sent, accepted) =
        tallies.iter().fold((0, 0), |(sent, accepted), one| (sent + one.sent, accepted + one.accepted));
    println!("{sent} requests to {} RPCs, of which {accepted} were accepted", tallies.len());
    let faults = Vec::from_iter(tallies.into_iter().flat_map(|tally| tally.faults));
    assert!(faults.is_empty(), "with seed {seed}:\n{}", faults.join("\n"));
    assert!(accepted > sent / 20 && accepted < sent, "the variants should pass some checks, and fail others");
    // What was accepted must not trip a job later.
    for service in Service::ALL {
        let log = fleet.log(Process::Service(service, 0))?;
        assert_eq!(Vec::from_iter(log.lines().filter(|line| line.contains(r#""ERROR""#)).take(20)), [""; 0]);
    }
    Ok(())
}

#[derive(Default)]
struct Tally {
    sent: usize,
    accepted: usize,
    faults: Vec<String>,
}

/// The messages of one call, under a name that tells how they depart from a good call's.
type Variant = (String, Vec<Vec<u8>>);

impl Tally {
    /// Sends one variant of a request, and returns whether it was accepted.
    async fn send(
        &mut self,
        channel: Channel,
        method: &MethodDescriptor,
        ask: &Ask,
        (name, mut requests): Variant,
    ) -> bool {
        let call = async {
            if protos::is_marked(&method.options(), "is_watch") {
                return raw::call(channel, &path(method), &ask.metadata(), requests.remove(0)).await.map(drop);
            }
            raw::call_all(channel, &path(method), &ask.metadata(), requests).await.map(drop)
        };
        let answer =
            tokio::time::timeout(PATIENCE, call).await.map(|answer| answer.map_err(custody_client::Error::from));
        self.sent += 1;
        match &answer {
            Ok(Ok(())) => self.accepted += 1,
            Ok(Err(error))
                if error.reason().is_some() && ![Code::Internal, Code::DeadlineExceeded].contains(&error.code()) => {}
            Ok(Err(error)) => self.faults.push(format!("{} with {name}: {:?}: {error}", method.name(), error.code())),
            Err(_) => self.faults.push(format!("{} with {name} hangs", method.name())),
        }
        matches!(answer, Ok(Ok(())))
    }
}

async fn trial(fleet: &Fleet, method: MethodDescriptor, seed: u64, most: usize) -> Result<Tally> {
    let uses_up = method.name() == "Save" || USE_UP.iter().any(|verb| method.name().starts_with(verb));
    let mut tally = Tally::default();
    'scenes: loop {
        let scene = Scene::new(fleet, method.clone()).await?;
        let case = scene.case(&scene.right);
        let is_workers = case.roles[0] == "worker" || matches!(case.wrong_member, Expect::NeedsClaim);
        let token = is_workers
            .then(|| if scene.right.claim.is_empty() { "needless".into() } else { scene.right.claim.clone() });
        let ask = Ask { token, ..scene.right.clone() };
        let channel = scene.channel(if is_workers { "worker" } else { case.roles[0] })?;
        let mut variants = Vec::new();
        for good in good_calls(&method, &ask, scene.case(&ask).request) {
            variants.extend(self::variants(&method, &good)?);
        }
        variants.shuffle(&mut StdRng::seed_from_u64(seed));
        for variant in variants.into_iter().take(most).skip(tally.sent) {
            if tally.send(channel.clone(), &method, &ask, variant).await && uses_up {
                continue 'scenes;
            }
        }
        return Ok(tally);
    }
}

/// Sends the malformed variants of an RPC that every service has, to each service.
async fn trial_of_common(fleet: &Fleet, method: MethodDescriptor, tenant: &str) -> Result<Tally> {
    let ask = Ask { tenant: tenant.into(), subject: "admin".into(), ..Default::default() };
    let mut tally = Tally::default();
    let mut good = DynamicMessage::new(method.input());
    _ = good.try_set_field_by_name("tenant", Value::String(tenant.into()));
    let role = if method.name() == "ExportOwnData" { "gateway" } else { "operator" };
    for service in Service::ALL {
        let channel = fleet.config(role).channel(&fleet.url(service, 0)?)?;
        for variant in variants(&method, &[good.encode_to_vec()])? {
            tally.send(channel.clone(), &method, &ask, variant).await;
        }
    }
    Ok(tally)
}

/// Returns valid calls, each as its messages. Where a request is one of several kinds, there is a call for each.
fn good_calls(method: &MethodDescriptor, ask: &Ask, usual: Vec<u8>) -> Vec<Vec<Vec<u8>>> {
    match method.name() {
        "AppendEntries" => {
            let file = pb::FilePart { uri: "https://example.com/a.png".into(), ..Default::default() };
            let data = pb::DataPart { r#type: "chart".into(), json: "[1]".into() };
            let parts =
                pocket::answer([pocket::text("a"), pb::part::Content::File(file), pb::part::Content::Data(data)]);
            let others = [
                entry::call("c", "{}"),
                entry::result("c", "a"),
                entry::summary("a", 1, 1),
                entry::retraction(1),
                parts,
            ];
            let others = others.map(|one| entry::append(&ask.chat, [one]).encode_to_vec());
            others.into_iter().chain([usual]).map(|request| vec![request]).collect()
        }
        "StreamAnswer" => {
            vec![vec![usual, pb::StreamAnswerRequest { text: " more".into(), ..Default::default() }.encode_to_vec()]]
        }
        "Save" => {
            let chunks = vec![save::chunk(b"new")];
            let entries = vec![save::file("file", b"new")];
            let steps = [
                Step::Offer(Offer { hashes: vec![chunks[0].hash.clone()] }),
                Step::Upload(Upload { chunks, entries: vec![save::folder("")] }),
                Step::Upload(Upload { chunks: Vec::new(), entries }),
                Step::Finish(Finish {}),
            ];
            let steps = steps.map(|step| SaveRequest { step: Some(step) }.encode_to_vec());
            vec![[&[usual][..], &steps].concat()]
        }
        _ => vec![vec![usual]],
    }
}

fn variants(method: &MethodDescriptor, good: &[Vec<u8>]) -> Result<Vec<Variant>> {
    let mut all = Vec::new();
    for (at, request) in good.iter().enumerate() {
        for (name, changed) in mutate::variants(&DynamicMessage::decode(method.input(), &**request)?) {
            all.push((format!("{name}, in message {at}"), [&good[..at], &[changed], &good[at + 1..]].concat()));
        }
    }
    Ok(all)
}
